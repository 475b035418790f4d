"""Read what an environment hands an agent: its rewards and masks, and what is wrong with it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from marl_agents.parts import Bools
from marl_agents.parts.settings import MAX_MAGNITUDE
from marl_agents.seat import Seat
from marl_agents.spaces import MASK_KEY, Numbering

BAD_INPUT = (LookupError, TypeError, ValueError)


def as_reward(value: Any) -> float:
    """Return a reward as a float, or raise one of `BAD_INPUT`."""
    reward = float(value)
    if isinstance(value, str) or not abs(reward) <= MAX_MAGNITUDE:
        raise ValueError
    return reward


def mask_of(player: Any, actions: int, observation: Any, info: Any) -> Bools | None:
    """Return the action mask in a player's observation, or else in its info, if there is one."""
    for source in (observation, info):
        own = source if player is None or source is None else source.get(player)
        if hasattr(own, "get") and (given := own.get(MASK_KEY)) is not None:
            mask = np.asarray(given, dtype=bool)
            if mask.shape != (actions,):
                raise ValueError(f"{MASK_KEY} must have {actions} entries, got {mask}")
            return mask
    return None


def explain_act(seat: Seat, observation: Any) -> None:
    """Raise an error that says what is wrong with the argument to `act`."""
    _check("observation", observation, seat.player, seat.observation)


def explain_learn(seat: Seat, *arguments: Any) -> None:
    """Raise an error that names the bad argument to `learn`."""
    observation, action, reward, next_observation, terminated, truncated = arguments
    explain_act(seat, observation)
    _check("action", action, seat.player, seat.action)
    _check("reward", reward, seat.player, _REWARD)
    _check("next_observation", next_observation, seat.player, seat.observation)
    _check("terminated", terminated, seat.player, _FLAG)
    if truncated is not False:
        _check("truncated", truncated, seat.player, _FLAG)
    if seat.other_action is not None:
        _check("action", action, seat.other, seat.other_action)
        _check("reward", reward, seat.other, _REWARD)


class _Accepts:
    """Checks a value as a `Numbering` does."""

    def __init__(self, description: str, convert: Callable[[Any], Any]) -> None:
        self.description, self.index = description, convert

    def __str__(self) -> str:
        return self.description


_REWARD = _Accepts(f"a finite number, within ±{MAX_MAGNITUDE:g}", as_reward)
_FLAG = _Accepts("True or False", bool)


def _check(name: str, value: Any, player: Any, accepted: Numbering | _Accepts) -> None:
    if player is not None:
        if not (isinstance(value, Mapping) and player in value):
            _refuse(name, f"the env's dict, with an entry for {player!r}", value)
        name, value = f"{name}[{player!r}]", value[player]
    try:
        accepted.index(value)
    except BAD_INPUT:
        _refuse(name, accepted, value)


def _refuse(name: str, accepted: Any, value: Any) -> NoReturn:
    raise ValueError(f"{name} must be {accepted}, got {value!r}") from None
