"""A learner built for an environment: checks what comes in, and calls the compiled methods."""

import copy
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

from marl_agents.inputs import BAD_INPUT, as_reward, explain_act, explain_learn, mask_of
from marl_agents.learner import Learner, Step
from marl_agents.learners.fixed_policy import FixedPolicy
from marl_agents.parts import Bools, Kernel
from marl_agents.parts.arrays import distinct_arrays, named_arrays
from marl_agents.seat import Seat
from marl_agents.spaces import MASK_KEY


class Agent:
    """A live agent, made by `Learner.build`.

    On a Gymnasium env, `act` and `learn` take plain values. On a parallel env they take the dicts
    as they are, and the agent picks out what its seat may see. A refused call changes nothing.

    Its arrays are attributes, and each read gives a copy. A Q-learner shows `q`, `step_sizes`,
    `action_values` and `policy` (the greedy one, as probabilities), all indexed by state first;
    `readouts()` gives all that a learner has.

    Attributes:
        learner: The description that it was built from.
        seat: Its place in the environment.
    """

    def __init__(self, learner: Learner, seat: Seat, seed: int | None = None) -> None:
        self.learner = learner
        self.seat = seat
        self.tables = learner.start(seat, seed)

    @classmethod
    def deferred(cls, learner: Learner, seat: Seat, make_tables: Callable[[], Learner]) -> Self:
        """Return an agent whose tables are made only when it is first used."""
        agent = object.__new__(cls)
        vars(agent).update(learner=learner, seat=seat, _make_tables=make_tables)
        return agent

    @cached_property
    def tables(self) -> Learner:
        """The learner bound to its state, as compiled code takes it."""
        tables: Learner = self._make_tables()
        del self._make_tables
        return tables

    def act(self, observation: Any, info: Any = None) -> Any:
        """Choose an action. An action mask in the observation or in `info` is honoured."""
        seat = self.seat
        try:
            own = observation if seat.player is None else observation[seat.player]
            state = seat.observation.index(own)
        except BAD_INPUT:
            explain_act(seat, observation)
            raise
        if info or isinstance(own, dict):
            self._read_masks(state, observation, info, may_be_empty=False)
        return seat.action.member(self._act((self.tables, state)))

    def learn(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any = False,
        info: Any = None,
    ) -> None:
        """Learn from one step. `info` is the one that came with `next_observation`.

        A player who took no action in this step, having left the game, learns nothing.
        """
        seat = self.seat
        player, other = seat.player, seat.other
        other_action, other_reward = -1, 0.0
        try:
            if player is None:
                seen, taken, paid, after = observation, action, reward, next_observation
                ended, cut_off = bool(terminated), bool(truncated)
            elif player not in action and isinstance(action, Mapping):
                return
            else:
                seen, taken, paid = observation[player], action[player], reward[player]
                ended, cut_off = bool(terminated[player]), bool(truncated and truncated[player])
                # An env may give no last observation to a player who leaves.
                after = next_observation.get(player, seen) if ended else next_observation[player]
                if seat.other_action is not None and other in action:
                    other_action = seat.other_action.index(action[other])
                    other_reward = as_reward(reward[other])
            state, next_state = seat.observation.index(seen), seat.observation.index(after)
            own_action, own_reward = seat.action.index(taken), as_reward(paid)
        except (*BAD_INPUT, AttributeError):
            explain_learn(
                seat, observation, action, reward, next_observation, terminated, truncated
            )
            raise
        if not ended and (info or isinstance(after, dict)):
            self._read_masks(next_state, next_observation, info, may_be_empty=True)
        step = state, own_action, own_reward, next_state, ended, cut_off, other_action, other_reward
        self._learn((self.tables, step))

    def inspect(self, observation: Any) -> list[tuple[float, float]]:
        """Return each action's value and step size, for an observation as `act` takes it."""
        seat = self.seat
        state = seat.observation.index(
            observation if seat.player is None else observation[seat.player]
        )
        return [self.tables.inspect(state, action) for action in range(seat.actions)]

    def readouts(self) -> dict[str, Any]:
        """Return copies of all the arrays that this agent shows."""
        return {name: array.copy() for name, array in self.tables.readouts().items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the whole of the agent's state, by name. These are not copies."""
        return named_arrays(self.tables)

    @property
    def nbytes(self) -> int:
        """The memory that the agent's state takes."""
        return sum(array.nbytes for array in distinct_arrays(self.tables))

    def copy(self, seed: int | None = None) -> "Agent":
        """Return an agent with the same tables. A seed gives it new random numbers."""
        twin = copy.copy(self)
        if seed is not None:
            twin.reseed(seed)
        return twin

    def reseed(self, seed: int) -> None:
        """Go on with the random numbers of a new agent that was built with this seed."""
        for name, start in self.learner.streams(self.seat, seed).items():
            getattr(self.tables, name).counter[0] = start

    def frozen(self) -> Learner:
        """Return a player who keeps to this agent's `policy`, and neither explores nor learns."""
        return FixedPolicy(self.policy)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole agent to one file, which `marl_agents.load` reads."""
        from marl_agents.storage import save

        save(self, path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "tables":
            raise AttributeError(name)
        shown = self.tables.readouts()
        if name not in shown:
            kind = type(self.learner).__name__
            raise AttributeError(f"a {kind} agent has no {name!r}; it shows {', '.join(shown)}")
        return shown[name].copy()

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables.readouts()]

    def __repr__(self) -> str:
        where = "" if self.seat.player is None else f" as {self.seat.player}"
        return f"<Agent{where}: {self.learner}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.learner, self.seat, 0), self.arrays()

    def __setstate__(self, saved: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self.arrays().items():
            array[...] = saved[name]

    @cached_property
    def _act(self) -> Callable[..., int]:
        return _act.entry_point(self.tables, 0)

    @cached_property
    def _learn(self) -> Callable[..., None]:
        return _learn.entry_point(self.tables, (0, 0, 0.0, 0, False, False, 0, 0.0))

    def _read_masks(self, state: int, observation: Any, info: Any, may_be_empty: bool) -> None:
        """Keep the masks that came with an observation, once all have passed the checks."""
        seat = self.seat
        own = mask_of(seat.player, seat.action.size, observation, info)
        if own is not None and not (may_be_empty or own.any()):
            raise ValueError(f"{MASK_KEY} must allow at least one action")
        watched = seat.other_action
        others = None if watched is None else mask_of(seat.other, watched.size, observation, info)
        if own is not None:
            self._keep_mask(self.tables.legal, state, own)
        if others is not None:
            self._keep_mask(self.tables.other_legal, state, others)

    def _keep_mask(self, table: Bools, state: int, mask: Bools) -> None:
        if table[state].tobytes() != mask.tobytes() and mask.any():
            table[state] = mask
            _masks_changed(self.tables, state)


@Kernel
def _act(learner: Learner, state: int) -> int:
    return learner.checked_act(state)


@Kernel
def _learn(learner: Learner, step: tuple[Any, ...]) -> None:
    learner.learn(Step(*step))


@Kernel
def _masks_changed(learner: Learner, state: int) -> None:
    learner.masks_changed(state)
