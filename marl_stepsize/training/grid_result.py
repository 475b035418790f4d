"""What the results of sweeps and tournaments share."""

from typing import Any

import pandas as pd

from marl_agents.parts.text import label
from marl_stepsize import checks
from marl_stepsize.training.result import Result


class GridResult(Result):
    """A result whose arrays have dimensions before the seed. It holds no agents."""

    @property
    def axes(self) -> list[str]:
        """The dimensions before the seed."""
        return list(map(str, self.dataset["error"].dims))

    @property
    def failures(self) -> "pd.Series[Any]":
        """The error of each setting that failed, whose returns are NaN."""
        errors = self.dataset["error"].to_series()
        return errors[errors != ""]

    def sel(self, **labels: Any) -> Result:
        """Return one setting as a plain result, for plots and comparisons."""
        checks.known_options("this result", labels, self.axes)
        if missing := [
            axis for axis in self.axes if axis not in labels and self.dataset.sizes[axis] > 1
        ]:
            raise ValueError(f"sel needs a label for each dimension, and has none for {missing}")
        positions = dict.fromkeys(self.axes, 0)
        for axis, value in labels.items():
            known = self.dataset[axis].values.tolist()
            value = value if value in known else label(value)
            positions[axis] = known.index(checks.one_of(axis, value, known))
        kept = [name for name in ("returns", "lengths", "endings") if name in self.dataset]
        one = self.dataset[kept].isel(positions, drop=True)
        return Result(one.assign_attrs(kind=Result.kind))

    def to_dataframe(self, last: int | None = None, *, by_episode: bool = False) -> pd.DataFrame:
        """Return a tidy table: a row for each setting, seed, player and, if asked, episode."""
        values = self.returns.drop_vars("block_size") if by_episode else self.scores(last)
        return values.to_dataframe().reset_index()

    def _tables(self) -> dict[str, pd.DataFrame]:
        failed = {} if self.failures.empty else {"Failed:": self.failures.to_frame()}
        return super()._tables() | failed
