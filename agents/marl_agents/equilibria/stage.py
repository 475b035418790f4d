"""What a solver is, and solving a game in which some actions are illegal."""

from typing import ClassVar

import numpy as np

from marl_agents.masks import count_legal
from marl_agents.parts import Bools, Floats, Part, compiled, disjoint, inlined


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


@disjoint
def marginals(joint: Floats, x: Floats, y: Floats) -> None:
    """Write each player's own chances under a joint policy."""
    for column in range(len(y)):
        y[column] = 0.0
    for row in range(len(x)):
        total = 0.0
        for column in range(len(y)):
            total += joint[row, column]
            y[column] += joint[row, column]
        x[row] = total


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
def copy(source: Floats, target: Floats) -> None:
    """Copy a matrix into another of its shape."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@inlined
def solve_legal(
    solver: StageSolver,
    a: Floats,
    b: Floats,
    rows: Bools,
    columns: Bools,
    joint: Floats,
    masked: bool | None,
) -> None:
    """Solve the game that is left when only the legal rows and columns may be played.

    Where all always are, `masked` may be None: numba then drops a branch, and compiles sooner.
    """
    clear(joint)
    if masked is not None and count_legal(rows) + count_legal(columns) < len(rows) + len(columns):
        _solve_smaller(solver, a, b, rows, columns, joint)
    else:
        solver.solve(a, b, joint)


@compiled
def _solve_smaller(
    solver: StageSolver, a: Floats, b: Floats, rows: Bools, columns: Bools, joint: Floats
) -> None:
    shape = count_legal(rows), count_legal(columns)
    small_a, small_b, small_joint = np.empty(shape), np.empty(shape), np.empty(shape)
    cells, count = np.empty(a.size, np.int64), 0
    for row in range(len(rows)):
        for column in range(len(columns)):
            if rows[row] and columns[column]:
                cells[count] = row * len(columns) + column
                small_a.flat[count], small_b.flat[count] = a[row, column], b[row, column]
                count += 1
    clear(small_joint)
    solver.solve(small_a, small_b, small_joint)
    for index in range(count):
        joint.flat[cells[index]] = small_joint.flat[index]
