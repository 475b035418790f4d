"""Run a job's seeds in this process."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import gymnasium

from marl_agents import Agent, Predictor
from marl_stepsize import checks
from marl_stepsize.envs.bandit import DriftingBanditEnv
from marl_stepsize.envs.random_walk import RandomWalkEnv, WalkEnv
from marl_stepsize.training import compiled_loop, step_loop
from marl_stepsize.training.control import Control, Stopped
from marl_stepsize.training.entrants import Guest, Maker, maker_for
from marl_stepsize.training.record import TRACES, Layout, Record
from marl_stepsize.training.rig import ReusableRig, Rig
from marl_stepsize.training.sources import game_of, make_env, players_of
from marl_stepsize.training.walk_loop import play_walk
from marl_stepsize.training.worlds import bare, world_of

if TYPE_CHECKING:
    from marl_stepsize.training.job import Job

_last = threading.local()
"""The rig that a thread used last, and whose it is."""


@dataclass(frozen=True)
class Outcome:
    """What some seeds of a job gave: a record, and for each seed the agents, if they are kept."""

    record: Record
    agents: list[list[Any]]


class Runner:
    """Runs a job's seeds, by the compiled loop if it can and by the step API if not.

    Attributes:
        game: The environment's `Game`, if it has one.
        agent_bytes: The memory that one seed's zoo agents take.
    """

    def __init__(self, job: "Job", env: Any) -> None:
        self.job, self.env = job, env
        is_single = isinstance(env, gymnasium.Env)
        self.players = players_of(env, len(job.agents))
        pairs = zip(job.agents, self.players, strict=True)
        self._makers: list[Maker] = [maker_for(entrant, env, player) for entrant, player in pairs]
        sample = self._new_agents(env, 0)
        zoo = [agent for agent in sample if isinstance(agent, Agent)]
        self.agent_bytes = sum(agent.nbytes for agent in zoo)
        self._reuses_rigs = ReusableRig.suits(zoo)
        self.game = game_of(env)

        self._is_walk = type(bare(env)) is RandomWalkEnv and isinstance(sample[0], Predictor)
        can_compile = self._is_walk or (len(zoo) == len(sample) and world_of(env) is not None)
        if job.path == "compiled" and not can_compile:
            raise ValueError(
                "path='compiled' needs one of our environments, unwrapped and with index "
                "observations, and learners from the zoo in every seat"
            )
        self.path = "compiled" if can_compile and job.path != "step" else "step"
        self._step_loop = step_loop.play_gymnasium if is_single else step_loop.play_parallel
        self._kernel: Callable[..., None] | None = None

        traces = _trace_names(job.trace, job.trace_steps)
        self.layout = Layout(
            episodes=job.episodes,
            block=job.block,
            players=("player_0",) if is_single else tuple(map(str, self.players)),
            endings=self.game.ending_names if self.game else (),
            traces=traces,
            steps=self._traced_steps() if traces else 0,
            choices=max((agent.seat.actions for agent in zoo), default=1),
        )

    @property
    def known_length(self) -> int | None:
        """The number of steps in an episode of one of our continuing environments."""
        if self.game is not None:
            return None if self.game.ending.any() else self.game.max_cycles
        base = getattr(self.env, "unwrapped", None)
        return base.max_steps if isinstance(base, WalkEnv | DriftingBanditEnv) else None

    def compile(self) -> None:
        """Compile now, in the calling thread, where Ctrl-C can interrupt it."""
        if self.path == "compiled" and self._kernel is None and not self._is_walk:
            record = dataclasses.replace(self.layout, episodes=1, steps=1).allocate(1).of_seed(0)
            arguments = self._new_rig(Rig).arguments(record, Control.new())
            self._kernel = compiled_loop.play.entry_point(*arguments)

    def run(self, seeds: Sequence[int], control: Control, record: Record | None = None) -> Outcome:
        """Play these seeds, one after another, into this record or a new one."""
        self.compile()
        record, kept = record or self.layout.allocate(len(seeds)), []
        for position, seed in enumerate(seeds):
            part = record.of_seed(position)
            part.clear()
            agents = self._play(seed, part, control)
            if control.stop[0]:
                raise Stopped
            if self.job.keep_agents:
                kept.append(
                    [agent.agent if isinstance(agent, Guest) else agent for agent in agents]
                )
        return Outcome(record, kept)

    def _play(self, seed: int, record: Record, control: Control) -> list[Any]:
        job = self.job
        if self._kernel is not None:
            rig = self._rig()
            rig.start(seed)
            arguments = rig.arguments(record, control)
            # A user's part may build other flags or shapes each time, and those are compiled in.
            kernel = (
                self._kernel if self._reuses_rigs else compiled_loop.play.entry_point(*arguments)
            )
            kernel(arguments)
            return rig.trained() if job.keep_agents else []
        course = seed, job.episodes, job.block, record, control
        if self.path == "compiled":
            agents = self._new_agents(self.env, seed)
            play_walk(bare(self.env), agents[0], *course)
            return agents
        env = make_env(job.env, job.env_options)
        try:
            agents = self._new_agents(env, seed)
            self._step_loop(env, agents, *course)
        finally:
            env.close()
        return agents

    def _rig(self) -> Rig:
        """Return the rig that this thread used last, if it can serve again, or else a new one."""
        if not self._reuses_rigs:
            return self._new_rig(Rig)
        if getattr(_last, "runner", None) is not self:
            _last.rig, _last.runner = self._new_rig(ReusableRig), self
        return cast(Rig, _last.rig)

    def _new_rig(self, kind: type[Rig]) -> Rig:
        agents = self._new_agents(self.env, 0)
        return kind(world_of(self.env), agents, self.job.episodes, self.job.block)

    def _new_agents(self, env: Any, seed: int) -> list[Any]:
        return [make(env, seed) for make in self._makers]

    def _traced_steps(self) -> int:
        if self.job.trace_steps is not None:
            return checks.whole("trace_steps", self.job.trace_steps)
        if self.known_length is not None:
            return self.job.episodes * self.known_length
        raise ValueError(
            "trace needs a continuing game, whose number of steps is known; "
            "on this env, give trace_steps=N to trace the first N steps"
        )


def _trace_names(trace: Any, steps: int | None) -> tuple[str, ...]:
    if isinstance(trace, bool):
        return TRACES if trace or steps is not None else ()
    names = [trace] if isinstance(trace, str) else trace
    if not isinstance(names, list | tuple):
        raise TypeError(f"trace must be True, False or some of {TRACES}, got {trace!r}")
    return tuple(checks.one_of("trace", name, TRACES) for name in names)
