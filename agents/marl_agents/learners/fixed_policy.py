"""Players who don't learn."""

from typing import Annotated, Any, ClassVar

import numpy as np

from marl_agents.learner import Learner
from marl_agents.masks import any_action, even_policy
from marl_agents.parts import Floats, inlined, new_array
from marl_agents.seat import Seat


def _probabilities(name: str, value: Any) -> tuple[Any, ...] | None:
    if value is None:
        return None
    try:
        table = np.array(value, dtype=float)
    except (TypeError, ValueError):
        table = np.empty(0)
    is_valid = table.ndim in (1, 2) and table.size and table.min() >= 0
    if not (is_valid and np.allclose(table.sum(axis=-1), 1)):
        raise ValueError(
            f"{name} must be chances that sum to 1, for each action or for each [state, action]"
        )
    return tuple(table.tolist()) if table.ndim == 1 else tuple(map(tuple, table.tolist()))


class FixedPolicy(Learner):
    """Draws each action from a given policy. Where a mask forbids the draw, it plays at random.

    Args:
        probabilities: Each action's chance, or a table [state, action]. By default all are even.

    >>> always_defect = FixedPolicy([0, 1])
    """

    is_fixed: ClassVar[bool] = True

    probabilities: Annotated[Any, _probabilities] = None

    def allocate(self, seat: Seat) -> dict[str, Any]:
        given = np.asarray(self.probabilities or np.full(seat.actions, 1 / seat.actions))
        shape = (seat.states, seat.actions)
        if given.shape not in (shape, shape[1:]):
            raise ValueError(f"probabilities must have shape {shape[1:]} or {shape}: {given.shape}")
        # Under the setting's own name, so that compiled code gets an array and not a long tuple.
        return {"probabilities": new_array(shape, given)}

    @inlined
    def act(self, state: int) -> int:
        action = self.random.choice(self.probabilities[state])
        return action if self.legal[state, action] else any_action(self.legal[state], self.random)

    def readouts(self) -> dict[str, Floats]:
        forbidden = (self.probabilities * ~self.legal).sum(axis=1, keepdims=True)
        return {"policy": self.legal * self.probabilities + forbidden * even_policy(self.legal)}


class RandomPlayer(Learner):
    """Plays each legal action equally often."""

    is_fixed: ClassVar[bool] = True

    @inlined
    def act(self, state: int) -> int:
        return any_action(self.legal[state], self.random)

    def readouts(self) -> dict[str, Floats]:
        return {"policy": even_policy(self.legal)}
