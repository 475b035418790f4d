"""Results as NetCDF files, which open without this package."""

import io
import json
import os
from pathlib import Path
from typing import Any

import xarray as xr

from marl_agents.files import atomic_file
from marl_stepsize.training.labelling import FORMAT, FORMAT_VERSION
from marl_stepsize.training.result import Result
from marl_stepsize.training.sweep_result import SweepResult
from marl_stepsize.training.tournament_result import TournamentResult

_KINDS = {cls.kind: cls for cls in (Result, SweepResult, TournamentResult)}


def save_dataset(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a file, all or nothing."""
    # By way of memory, because HDF5 does not recover from a write that fails.
    buffer: Any = io.BytesIO()
    # `to_netcdf` would ask any Dask cluster that is about for a lock, and fail if it had gone.
    with xr.backends.H5NetCDFStore.open(buffer, mode="w", lock=False) as store:
        dataset.dump_to_store(store)
    with atomic_file(path) as file:
        file.write(buffer.getbuffer())


def load_result(path: str | os.PathLike[str]) -> Any:
    """Read the file that a result's `save` wrote, or a finished sweep's or tournament's folder."""
    file = Path(path, "result.nc") if Path(path).is_dir() else Path(path)
    with file.open("rb") as stream:
        try:
            dataset = xr.load_dataset(stream, engine="h5netcdf")
            if dataset.attrs["format"] != FORMAT:
                raise ValueError
            if (version := dataset.attrs["format_version"]) <= FORMAT_VERSION:
                json.loads(dataset.attrs["settings"])
                return _KINDS[dataset.attrs["kind"]](dataset)
        except (OSError, LookupError, TypeError, ValueError, RuntimeError):
            raise ValueError(f"{file} is not a saved result, or is cut short or damaged") from None
    raise ValueError(
        f"{file} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
        "upgrade marl-stepsize"
    )
