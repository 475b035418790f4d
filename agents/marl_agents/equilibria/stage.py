"""What a solver is, and solving a game in which some actions are illegal."""

from typing import ClassVar

import numpy as np

from marl_agents.masks import count_legal
from marl_agents.parts import Bools, Floats, Part, compiled, inlined


class StageSolver(Part, base=True):
    """Picks a joint policy in a game whose matrices are indexed [row action, column action].

    The same solver serves a joint-action learner's compiled loop and `solve` from Python.
    """

    most_actions: ClassVar[int] = 256
    """The limit on each player's number of actions."""

    def solve(self, a: Floats, b: Floats, joint: Floats) -> None:
        """Write each joint action's probability to `joint`, which comes filled with zeros."""
        raise NotImplementedError

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a game that would take too long."""
        if rows > self.most_actions or columns > self.most_actions:
            raise ValueError(
                f"{type(self).__name__} takes at most {self.most_actions} actions for each "
                f"player, and the game is {rows} × {columns}"
            )


@inlined
def mix(x: Floats, y: Floats, joint: Floats) -> None:
    """Write the joint policy of two players who draw independently."""
    for row in range(len(x)):
        for column in range(len(y)):
            joint[row, column] = x[row] * y[column]


@inlined
def marginals(joint: Floats, x: Floats, y: Floats) -> None:
    """Write each player's own chances under a joint policy."""
    for column in range(len(y)):
        y[column] = 0.0
    for row in range(len(x)):
        x[row] = 0.0
        for column in range(len(y)):
            x[row] += joint[row, column]
            y[column] += joint[row, column]


@inlined
def expectation(payoffs: Floats, joint: Floats) -> float:
    """Return the mean payoff under a joint policy."""
    total = 0.0
    for row in range(joint.shape[0]):
        subtotal = 0.0
        for column in range(joint.shape[1]):
            subtotal += joint[row, column] * payoffs[row, column]
        total += subtotal
    return total


@inlined
def clear(matrix: Floats) -> None:
    """Fill a matrix with zeros."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0.0


@inlined
def solve_legal(
    solver: StageSolver, a: Floats, b: Floats, rows: Bools, columns: Bools, joint: Floats
) -> None:
    """Solve the game that is left when only the legal rows and columns may be played."""
    clear(joint)
    if count_legal(rows) == len(rows) and count_legal(columns) == len(columns):
        solver.solve(a, b, joint)
    else:
        _solve_smaller(solver, a, b, rows, columns, joint)


@compiled
def _solve_smaller(
    solver: StageSolver, a: Floats, b: Floats, rows: Bools, columns: Bools, joint: Floats
) -> None:
    width = count_legal(columns)
    small = np.empty((3, count_legal(rows), width))
    for is_solved in range(2):
        index = 0
        for row in range(len(rows)):
            for column in range(len(columns)):
                if rows[row] and columns[column]:
                    i, j = index // width, index % width
                    joint[row, column] = small[2, i, j] if is_solved else 0.0
                    small[0, i, j], small[1, i, j] = a[row, column], b[row, column]
                    index += 1
        if not is_solved:
            clear(small[2])
            solver.solve(small[0], small[1], small[2])
