"""Pieces that run in another process: one of this machine's, or a Dask worker."""

import contextlib
import functools
import io
import pickle
import pkgutil
import threading
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

import cloudpickle
import loky

from marl_stepsize import __version__
from marl_stepsize.training.job import Job
from marl_stepsize.training.piece import Piece
from marl_stepsize.training.runner import Outcome

Finished = Iterator[tuple[Piece, Outcome | Exception]]

_unpacking = threading.Lock()


def can_be_sent(pieces: Sequence[Piece]) -> bool:
    """Tell whether the pieces' environments and agents can be pickled."""
    try:
        list(_orders(pieces))
    except Exception:
        return False
    return True


def in_processes(pieces: Sequence[Piece], workers: int) -> Finished:
    """Yield each piece as it finishes in a pool of processes."""
    # A new pool each time: one that was kept would go on running a module as it first read it.
    pool = loky.ProcessPoolExecutor(min(workers, len(pieces)), timeout=10)
    try:
        running = {pool.submit(_attempt, *order): piece for piece, order in _orders(pieces)}
        for future in futures.as_completed(running):
            yield running.pop(future), _received(future.result())
    finally:
        pool.shutdown(kill_workers=True)


def on_cluster(pieces: Sequence[Piece], client: Any) -> Finished:
    """Yield each piece as it finishes on a Dask cluster, which reruns a lost worker's pieces."""
    import distributed

    running = {
        client.submit(_attempt, *order, pure=False): piece for piece, order in _orders(pieces)
    }
    try:
        for future in distributed.as_completed(running):
            try:
                outcome = _received(future.result())
            except distributed.KilledWorker as error:
                outcome = error
            except futures.CancelledError:
                raise ConnectionError(
                    "the Dask cluster dropped the job, or can't be reached"
                ) from None
            future.release()
            yield running.pop(future), outcome
    finally:
        for future in running:
            future.release()


@contextlib.contextmanager
def connected(client: Any) -> Iterator[Any]:
    """Give a Dask client as it is, or one for a scheduler's address that lasts as long as this."""
    if not isinstance(client, str):
        if not (client is None or hasattr(client, "scheduler_info")):
            raise TypeError(
                f"client must be a Dask client or a scheduler's address, got {client!r}"
            )
        yield client
        return
    try:
        import distributed
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'a scheduler needs Dask; in the marl-stepsize folder, run: pip install ".[dask]"'
        ) from None
    with distributed.Client(client, timeout=10, set_as_default=False) as made:
        yield made


def _orders(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, tuple[Any, ...]]]:
    pack = functools.cache(cloudpickle.dumps)
    for piece in pieces:
        yield piece, (__version__, pack(piece.job), piece.seeds)


def _attempt(version: str, packed_job: bytes, seeds: Sequence[int]) -> bytes:
    if version != __version__:
        raise ImportError(f"a worker has marl-stepsize {__version__}, and the client has {version}")
    # Unpickling a notebook's class rewrites its methods, which no other thread may be compiling.
    with _unpacking:
        job = _unpack(packed_job)
        with contextlib.suppress(Exception):  # `attempt` meets it again, and reports it.
            job.runner.compile()
    buffer = io.BytesIO()
    _ReplyPickler(buffer).dump(Piece(job, 0, seeds).attempt())
    return buffer.getvalue()


@functools.lru_cache(maxsize=4)
def _unpack(packed_job: bytes) -> Job:
    job: Job = pickle.loads(packed_job)
    return job


def _received(reply: bytes) -> Outcome | Exception:
    outcome: Outcome | Exception = _ReplyUnpickler(io.BytesIO(reply)).load()
    return outcome


class _ReplyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends a notebook's classes home by name.

    Sent by value, they would overwrite the originals' methods with copies that no longer see the
    notebook's variables.
    """

    def persistent_id(self, thing: Any) -> str | None:
        is_top_level = isinstance(thing, type) and "<" not in thing.__qualname__
        return thing.__qualname__ if is_top_level and thing.__module__ == "__main__" else None


class _ReplyUnpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return pkgutil.resolve_name(f"__main__:{name}")
