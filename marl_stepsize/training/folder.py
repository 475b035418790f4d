"""An experiment's output folder, from which an interrupted run picks up."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from marl_agents.files import PARTIAL_SUFFIX, atomic_file
from marl_stepsize import __version__
from marl_stepsize.training.labelling import FORMAT_VERSION
from marl_stepsize.training.record import Record


class Folder:
    """Holds `experiment.json`, the finished pieces in `pieces/`, and at last `result.nc`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.manifest = self.path / "experiment.json"
        self.result = self.path / "result.nc"
        self.pieces = self.path / "pieces"

    @contextlib.contextmanager
    def claimed(self, identity: str, settings: Any) -> Iterator[None]:
        """Hold the folder for one experiment. Another's, or one in use, is refused untouched."""
        self._check(identity)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # The system drops this lock when the process dies, however that happens.
            lock = filelock.FileLock(self.path / ".lock", blocking=False).acquire()
        except filelock.Timeout:
            raise FileExistsError(f"another process is writing to {self.path}") from None
        except OSError as error:
            raise OSError(f"can't write to {self.path}: {error.strerror}") from None
        with lock:
            self._check(identity)
            if not self.manifest.exists():
                manifest = {
                    "format_version": FORMAT_VERSION,
                    "package_version": __version__,
                    "identity": identity,
                    "settings": settings,
                }
                with atomic_file(self.manifest) as file:
                    file.write(json.dumps(manifest, indent=1).encode())
            for name in (self.manifest.name, self.result.name):
                for leftover in self.path.glob(f".{name}.*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield

    def write(self, name: str, record: Record) -> None:
        """Keep a finished piece."""
        self.pieces.mkdir(exist_ok=True)
        with atomic_file(self.pieces / f"{name}.npz") as file:
            np.savez(file, format_version=FORMAT_VERSION, **record._asdict())

    def read(self, name: str) -> Record | None:
        """Return a finished piece, or None if it is missing or damaged and must be run again."""
        try:
            with (
                (self.pieces / f"{name}.npz").open("rb") as file,
                np.lib.npyio.NpzFile(file) as saved,
            ):
                return Record._make(saved[field] for field in Record._fields)
        except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile):
            return None

    def clear_pieces(self) -> None:
        """Delete the pieces, once the result holds them all."""
        for pattern in ("*-*-*.npz", f".*{PARTIAL_SUFFIX}"):
            for file in self.pieces.glob(pattern):
                file.unlink()
        with contextlib.suppress(OSError):
            self.pieces.rmdir()

    def _check(self, identity: str) -> None:
        elsewhere = "choose another folder"
        if not self.manifest.exists():
            if self.result.exists() or self.pieces.exists():
                raise FileExistsError(f"{self.path} holds results from something else; {elsewhere}")
            return
        try:
            manifest = json.loads(self.manifest.read_bytes())
            is_same, version = manifest["identity"] == identity, manifest["package_version"]
        except (ValueError, LookupError, TypeError):
            raise FileExistsError(
                f"{self.manifest} is not ours, or is damaged; {elsewhere}"
            ) from None
        if not is_same:
            raise FileExistsError(
                f"{self.path} holds another experiment, whose settings or code differ (see "
                f"{self.manifest.name}); {elsewhere}"
            )
        if version != __version__ and self.pieces.exists():
            raise FileExistsError(
                f"{self.path} was begun by marl-stepsize {version}, whose numbers may differ; "
                f"finish it with that release, or {elsewhere}"
            )
