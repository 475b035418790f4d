"""A job's agents and world, set up once for the compiled loop and used for seed after seed."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_agents import Agent
from marl_agents.parts import Part
from marl_agents.parts.arrays import distinct_arrays, with_contents
from marl_agents.parts.fingerprint import is_ours
from marl_stepsize.training import compiled_loop
from marl_stepsize.training.control import Control
from marl_stepsize.training.generator import Borrowed
from marl_stepsize.training.record import Record


class Rig:
    """Plays seeds one at a time. Copying the first tables back is far quicker than building anew.

    Attributes:
        is_reusable: Whether every part is the zoo's. A user's might start differently each time.
    """

    def __init__(self, world: Any, agents: Sequence[Agent], episodes: int, block: int) -> None:
        self.is_reusable = all(_is_all_ours(agent.learner) for agent in agents)
        self._agents = [(agent, distinct_arrays(agent.tables)) for agent in agents]
        self._bits, self._is_random = np.random.PCG64(0), world.is_random
        shared: dict[Any, Any] = {}
        seats = compiled_loop.seated([_with_shortcuts(agent, shared) for agent in agents])
        scratch = compiled_loop.Turn.new(len(agents))
        self._arguments = Borrowed.of(self._bits), world, seats, scratch, episodes, block
        arrays = distinct_arrays(seats) if self.is_reusable else []
        # Bytes copy much faster than NumPy's records, and keep hold of the GIL meanwhile.
        memories = [
            array.reshape(-1).view(np.uint8).data for array in arrays if array.flags.writeable
        ]
        self._first = [(memory, memory.tobytes()) for memory in memories]

    def arguments(self, record: Record, control: Control) -> tuple[Any, ...]:
        """Return what `compiled_loop.play` takes."""
        return *self._arguments, record.traced_steps or None, record, control

    def reset(self, seed: int) -> None:
        """Make everything as it would be if built for this seed."""
        for memory, first in self._first:
            memory[:] = first
        for agent, _ in self._agents:
            agent.reseed(seed)
        if self._is_random:
            self._bits.state = np.random.PCG64(seed).state

    def trained(self) -> list[Agent]:
        """Return the agents as they are now, apart from the rig."""
        if not self.is_reusable:
            return [agent for agent, _ in self._agents]
        team = []
        for agent, arrays in self._agents:
            contents = [array.tobytes() for array in arrays]
            make_tables = functools.partial(with_contents, agent.tables, contents)
            team.append(Agent.deferred(agent.learner, agent.seat, make_tables))
        return team


def _is_all_ours(part: Part) -> bool:
    inner = [value for value in part.settings.values() if isinstance(value, Part)]
    return is_ours(type(part)) and all(map(_is_all_ours, inner))


def _with_shortcuts(agent: Agent, shared: dict[Any, Any]) -> Any:
    tables: Any = agent.tables
    return tables._replace(**tables.shortcuts(shared)) if is_ours(type(agent.learner)) else tables
