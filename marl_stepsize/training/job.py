"""One environment, its agents and a length of training: everything but the seeds."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from marl_stepsize import checks
from marl_stepsize.training.entrants import read_entrant
from marl_stepsize.training.record import MAX_BLOCK
from marl_stepsize.training.runner import Runner
from marl_stepsize.training.sources import make_env, portable

Path = Literal["auto", "compiled", "step"]


@dataclass(frozen=True, eq=False)
class Job:
    """The arguments of `train` that decide its numbers. It can be sent to another process."""

    env: Any
    agents: Sequence[Any]
    episodes: int
    env_options: Mapping[str, Any] = field(default_factory=dict)
    block: int = 1
    trace: bool | Sequence[str] = False
    trace_steps: int | None = None
    keep_agents: bool = True
    path: Path = "auto"

    def __post_init__(self) -> None:
        agents = self.agents if isinstance(self.agents, list | tuple) else [self.agents]
        vars(self).update(
            agents=tuple(map(read_entrant, agents)),
            episodes=checks.whole("episodes", self.episodes),
            block=checks.whole("block", self.block, 1, MAX_BLOCK),
            keep_agents=checks.flag("keep_agents", self.keep_agents),
            path=checks.one_of("path", self.path, ("auto", "compiled", "step")),
        )

    @cached_property
    def runner(self) -> Runner:
        """The job, checked against its environment and ready to run in this process."""
        return Runner(self, make_env(self.env, self.env_options))

    def prepare(self, env: Any) -> Runner:
        """Make the runner on an environment that other jobs share, which it only reads."""
        vars(self)["runner"] = runner = Runner(self, env)
        return runner

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that would make this job again."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self.settings | {"env": portable(self.env)}
