"""Nash-Q with an opponent model."""

from typing import Any, Literal

from marl_agents.equilibria import PureFirst, StageSolver
from marl_agents.greedy import best_value
from marl_agents.learner import Step
from marl_agents.learners.joint_learner import JointLearner
from marl_agents.masks import restrict
from marl_agents.parts import Floats, Rate, State, inlined, new_array
from marl_agents.seat import Seat
from marl_agents.stepsize.rule import flush


class NashQ(JointLearner):
    """Values joint actions, models the other's policy I, and acts on Q averaged under it.

    Q̄(s, a) = Σ I(b | s) Q(s, a, b) (eq. 2), and I moves towards each action seen at rate θ (eq. 4).

    Args:
        model_rate: θ.
        backup: "nash" backs up the value of a Nash equilibrium of the next stage game (eq. 1):
            the pure one that is best for the team, or a mixed one if none is pure. For that it
            learns the other's Q from the other's rewards. "model" backs up max Q̄ (eq. 3).

    The other settings are those of `ValueLearner`.

    S. Kitahara, Y. Tanigawa and H. Tsuruoka, "Emergence of Cooperative Action in Nash-Q
    Learning", 2007.
    """

    model_rate: Rate = 0.1
    backup: Literal["nash", "model"] = "nash"

    scratch = State[Floats]()

    def stage_solver(self, seat: Seat) -> StageSolver:
        return PureFirst()

    def needs_other_q(self) -> bool:
        return self.backup == "nash"

    def allocate(self, seat: Seat) -> dict[str, Any]:
        members = super().allocate(seat)
        return members | {"scratch": new_array(members["q"].values.shape[1:])}

    @inlined
    def learn(self, step: Step) -> None:
        changed = self.back_up(step)
        model = self.model[step.state]
        rate = self.model_rate if step.other_action >= 0 else 0.0
        for other in range(len(model)):
            seen = 1.0 if other == step.other_action else 0.0
            model[other] = flush(model[other] + rate * (seen - model[other]))
        self.evaluate(step.state, changed)

    @inlined
    def masks_changed(self, state: int) -> None:
        restrict(self.other_legal[state], self.model[state])
        self.evaluate(state, True)

    @inlined
    def evaluate(self, state: int, game_changed: bool) -> None:
        """Work out Q̄ and V for one state."""
        self.average(state)
        if not self.learns_other:
            self.state_values[state, 0] = best_value(self.action_values[state], self.legal[state])
        elif game_changed:
            self.solve(state, self.scratch)
