"""Checks on what `reset` and `step` are given."""

from typing import Any

import numpy as np

from marl_stepsize import checks

_INTEGERS = frozenset({int, np.int64, np.int32})


def checked_choice(name: str, action: Any, count: int) -> int:
    """Return a discrete action as an int, or raise if it is not one of `count`."""
    if type(action) in _INTEGERS and 0 <= (number := int(action)) < count:
        return number
    value = action.item() if getattr(action, "shape", None) in ((), (1,)) else action
    if not (isinstance(value, int | float) and 0 <= value < count and value == int(value)):
        raise ValueError(f"{name} must be an integer from 0 to {count - 1}, got {action!r}")
    return int(value)


def checked_seed(seed: Any) -> int | None:
    """Return a seed, which may be a NumPy integer, as an int."""
    return None if seed is None else checks.whole("seed", seed, 0, 2**128)


def not_running() -> RuntimeError:
    """Return the error for a step outside an episode."""
    return RuntimeError("no episode is running: call reset() before step(), and after each end")
