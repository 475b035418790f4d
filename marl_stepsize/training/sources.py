"""From an id, a game, an environment or a function to a fresh environment."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec, load_env_creator
from pettingzoo.utils import aec_to_parallel

from marl_stepsize import checks
from marl_stepsize.envs import AECGameEnv, GameEnv
from marl_stepsize.envs.one_seat import OneSeatEnv
from marl_stepsize.envs.registry import full_id
from marl_stepsize.games import Game


def make_env(source: Any, options: Mapping[str, Any]) -> Any:
    """Return a Gymnasium or parallel environment that nothing else is using."""
    source = portable(source)
    if isinstance(source, Game):
        env = GameEnv(source, **options)
    elif is_instance(source):
        if options:
            raise ValueError("env_options needs env to be an id, a Game or a function")
        env = _copied(source)
    elif callable(source):
        env = source(**options)
    else:
        env = source
    if isinstance(env, Game):
        return GameEnv(env)
    if not is_instance(env):
        raise TypeError(
            "env must be an id, a Game, a Gymnasium or PettingZoo environment, or a function "
            f"that makes one, got {env!r}"
        )
    if type(env) is AECGameEnv:
        return env.env
    return aec_to_parallel(env) if isinstance(env, pettingzoo.AECEnv) else env


def players_of(env: Any, agents: int | None = None) -> list[Any]:
    """Return a parallel env's players, or [None] for a Gymnasium one; `agents` must be as many."""
    players = [None] if isinstance(env, gymnasium.Env) else list(env.possible_agents)
    if agents not in (None, len(players)):
        raise ValueError(
            f"agents must hold one agent for each of the env's {len(players)} player(s), "
            f"got {agents}"
        )
    return players


def is_function(source: Any) -> bool:
    """Tell whether this is a function that makes an environment."""
    return callable(source) and not is_instance(source)


def game_of(env: Any) -> Game | None:
    """Return the game inside an environment, with the environment's time limit, if there is one."""
    base = getattr(env, "unwrapped", env)
    if not isinstance(base, GameEnv | OneSeatEnv):
        return None
    is_same = base.max_cycles == base.game.max_cycles
    return base.game if is_same else dataclasses.replace(base.game, max_cycles=base.max_cycles)


def is_instance(source: Any) -> bool:
    """Tell whether this is an environment, and not a way to make one."""
    return isinstance(source, gymnasium.Env | pettingzoo.ParallelEnv | pettingzoo.AECEnv)


def portable(source: Any) -> Any:
    """Return a source that works in another process, where a user's id is not registered."""
    return _maker(full_id(source)) if isinstance(source, str) else source


def _maker(env_id: str) -> Callable[..., Any]:
    for kind, registry in (
        ("parallel", pettingzoo.parallel_registry),
        ("aec", pettingzoo.aec_registry),
    ):
        if env_id in registry:
            return functools.partial(pettingzoo.make, kind, registry[env_id])
    return functools.partial(_from_spec, gymnasium.spec(env_id))


def _from_spec(spec: EnvSpec, /, **options: Any) -> Any:
    try:
        return gymnasium.make(spec, **options)
    except TypeError:
        if isinstance(spec.entry_point, str):
            valid = checks.options_of(load_env_creator(spec.entry_point))
            checks.known_options(spec.id, options, [*valid, "max_episode_steps"])
        raise


def _copied(env: Any) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise TypeError(
            f"each seed needs its own env, and this one can't be copied ({error}); "
            "pass a function that makes it"
        ) from error
