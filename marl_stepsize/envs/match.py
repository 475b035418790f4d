"""A game in play, which the PettingZoo and Gymnasium faces both step."""

import functools
import itertools
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marl_stepsize.envs.draws import Draws
from marl_stepsize.envs.memo import Memo
from marl_stepsize.games.game import Game, Packed
from marl_stepsize.games.sampling import draw_index, regime_at

Masks = Iterator[NDArray[np.int8]]
Infos = list[tuple[str, dict[str, Any]]]
"""Each player's name and info. They are shared, so a face hands out copies."""


class Match:
    """A game's position, clocks and random numbers.

    Attributes:
        joint: The number of the last joint action, if this episode has had one.
        cycles: The number of steps in this episode.
        indices, features: [state] → by player, what it sees there. These are shared too.
        masks: [state] → by player, an endless supply of new action masks. It is None if all
            actions are legal.
    """

    def __init__(self, game: Game, players: list[str]) -> None:
        self.game, self.players, self.max_cycles = game, players, game.max_cycles
        self.state, self.regime, self.cycles = int(game.start.argmax()), 0, 0
        self.joint: int | None = None
        self.rng: Any = None
        self.draws: Any = None
        self._time = 0

        packed = game.packed
        _, states, self._joint_actions, outcomes = packed.chances.shape
        self._regime_size, self._effect_count = states * self._joint_actions, len(packed.endings)
        self._outcomes = packed.outcomes if outcomes == 1 else None
        self._starts = packed.start_states.tolist(), packed.start_chances.tolist()
        self._switch_times, self._noise_std = packed.switch_times.tolist(), game.noise_std
        self._switches_by_step = game.regimes > 1 and game.switch_unit == "step"
        self._first_infos = Memo(functools.partial(_infos, dict.fromkeys(players, 0.0), 0))
        self._regimes = Memo(functools.partial(regime_at, switch_times=self._switch_times))
        self._forks = Memo(functools.partial(_fork, packed))
        self._effects = Memo(functools.partial(_effect, packed, players))
        self.indices = Memo(functools.partial(_indices, players))
        self.features = Memo(functools.partial(_features, game, players))
        self.masks = (
            None
            if game.legal is None
            else Memo(functools.partial(_masks, game.legal, players, Memo(_copies)))
        )

    def restart(self, rng: np.random.Generator) -> None:
        """Take a new generator, and start the schedule of regimes again."""
        # Drawing both kinds ahead would change their order, which the compiled loop must share.
        draws_both = self._noise_std and self.game.packed.has_chance
        self.rng, self.draws = rng, rng if draws_both else Draws(rng)
        self._time = 0

    def begin(self) -> Infos:
        """Start an episode."""
        if len(self._switch_times) > 1:
            self.regime = regime_at(self._time, self._switch_times)
            self._time += not self._switches_by_step
        states, chances = self._starts
        self.state, self.cycles, self.joint = states[draw_index(chances, self.draws)], 0, None
        return self._first_infos[self.regime]

    def move(self, joint: int) -> tuple[dict[str, float], Infos, int]:
        """Play a joint action. Return the rewards, the infos, and the ending or 0."""
        self.joint = joint
        self.cycles += 1
        if self._switches_by_step:
            self.regime = self._regimes[self._time % self._switch_times[-1]]
            self._time += 1
        place = self.regime * self._regime_size + self.state * self._joint_actions + joint
        if (certain := self._outcomes) is not None:
            self.state, effect = certain.item(2 * place), certain.item(2 * place + 1)
        else:
            chances, outcomes = self._forks[place]
            # This is `draw_index`, whose search in Python would take a fifth of the step.
            drawn = 0 if chances[0] == 1 else bisect_right(chances, self.draws.random())
            self.state, effect = outcomes[drawn]
        payoffs, infos, ending = self._effects[self.regime * self._effect_count + effect]
        rewards = payoffs.copy()
        if self._noise_std:
            for name in payoffs:
                rewards[name] += self._noise_std * self.draws.standard_normal()
        return rewards, infos, ending


def _fork(packed: Packed, place: int) -> tuple[list[float], list[list[int]]]:
    outcomes = packed.chances.shape[-1]
    chances = packed.chances.reshape(-1, outcomes)[place]
    return chances.tolist(), packed.outcomes.reshape(-1, outcomes, 2)[place].tolist()


def _effect(packed: Packed, players: list[str], key: int) -> tuple[dict[str, float], Infos, int]:
    regime, effect = divmod(key, len(packed.endings))
    payoffs = dict(zip(players, packed.rewards[effect].tolist(), strict=True))
    ending = packed.endings.item(effect)
    return payoffs, _infos(payoffs, ending, regime), ending


def _infos(payoffs: dict[str, float], ending: int, regime: int) -> Infos:
    return [
        (name, {"regime": regime, "payoff": payoffs[name], "ending": ending}) for name in payoffs
    ]


def _indices(players: list[str], state: int) -> dict[str, np.int64]:
    return dict.fromkeys(players, np.int64(state))


def _features(game: Game, players: list[str], state: int) -> dict[str, NDArray[np.float32]]:
    return {name: game.features(seat, state) for seat, name in enumerate(players)}


def _masks(
    legal: tuple[Any, ...], players: list[str], copies: Memo[bytes, Masks], state: int
) -> dict[str, Masks]:
    tables = zip(players, legal, strict=True)
    return {name: copies[table[state].tobytes()] for name, table in tables}


def _copies(mask: bytes) -> Masks:
    """Copy many rows at a time, which halves the cost of each."""
    rows = np.tile(np.frombuffer(mask, np.int8), (32, 1))
    return itertools.chain.from_iterable(map(np.ndarray.copy, itertools.repeat(rows)))
