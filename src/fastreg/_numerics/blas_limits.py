"""Hold BLAS to one thread while a fit runs, and hand its limit to fastreg's own pool.

A threaded BLAS gives other last bits on another number of threads. Its limit belongs either to the
whole process (OpenBLAS on pthreads, BLIS) or to each thread (MKL, OpenBLAS on OpenMP), so the first
kind is held once for all running fits, and the second by each thread for itself.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import joblib
from threadpoolctl import OpenBLASController, ThreadpoolController

# Below this many entries BLAS does not thread, and limiting it would cost more than the fit.
_SMALL = 4096

# Libraries, each with a limit.
_Limits = list[tuple[Any, int]]


class _Libraries(NamedTuple):
    process_wide: list[Any]
    per_thread: list[Any]
    openmp: list[Any]


@cache
def _libraries() -> _Libraries:
    controller, found = ThreadpoolController(), _Libraries([], [], [])
    found.openmp.extend(controller.select(user_api="openmp").lib_controllers)
    for library in controller.select(user_api="blas").lib_controllers:
        kind = library.internal_api, library.info().get("threading_layer")
        is_per_thread = kind[0] == "mkl" or kind == ("openblas", "openmp")
        (found.per_thread if is_per_thread else found.process_wide).append(library)
    return found


def blas_libraries() -> list[Any]:
    """threadpoolctl's controller for each BLAS that is loaded."""
    return _libraries().process_wide + _libraries().per_thread


def _read(libraries: Iterable[Any]) -> _Limits:
    return [(library, library.num_threads) for library in libraries]


def _change(limits: _Limits, to_one: bool) -> None:
    """Lower each limit to one, or put it back unless someone else has set another meanwhile."""
    for library, limit in limits:
        if limit > 1 and (to_one or library.num_threads == 1):
            # threadpoolctl lets only the first thread that sets OpenBLAS's limit set it again. Any
            # thread may be the first to fit or the last to finish, and none may keep that right.
            OpenBLASController.clear_controlling_thread(force=True)
            library.set_num_threads(1 if to_one else limit)
            OpenBLASController.clear_controlling_thread()


def _limit_without_blas() -> int:
    """The thread limit for a BLAS that threadpoolctl cannot see, such as Apple's."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(int(asked), 1) if asked.isdigit() else int(joblib.cpu_count())


class _ProcessHold:
    """The limits that all threads share: lowered by the first fit, and put back by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.saved: _Limits = []

    def acquire(self) -> _Limits:
        """Lower the shared limits to one, and return those that bind the calling thread."""
        with self.lock:
            current = _read(_libraries().process_wide)
            _change(current, to_one=True)
            self.holders += 1
            if self.holders == 1:
                self.saved = current
                return current
            # Another fit hides the caller's limit. `threadpool_limits` sets OpenMP's as well, and
            # that one is each thread's own.
            return self.saved + _read(_libraries().openmp)

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                _change(self.saved, to_one=False)


class _Hold(threading.local):
    """A context, which may be nested. Each thread has its own state."""

    depth = 0
    budget = 1
    """The limit that was in force, within the context."""
    saved: _Limits

    def __enter__(self) -> None:
        if not self.depth:
            self.saved = _read(_libraries().per_thread)
            _change(self.saved, to_one=True)
            limits = [limit for _, limit in self.saved + _process.acquire()]
            self.budget = min(limits) if blas_libraries() else _limit_without_blas()
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:
            _process.release()
            _change(self.saved, to_one=False)


_process = _ProcessHold()
hold = _Hold()


def _after_fork() -> None:
    """The other threads' fits do not exist in a child."""
    _process.lock = threading.Lock()
    if _process.holders and not hold.depth:
        _change(_process.saved, to_one=False)
    _process.holders = min(hold.depth, 1)


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


def start_worker() -> None:
    """Make this thread one of the pool, which only ever runs within another thread's hold."""
    _change(_read(_libraries().per_thread), to_one=True)


def own_threads(entries: int) -> AbstractContextManager[None]:
    """The context in which a job on an X of this many entries, stored or not, runs."""
    return hold if entries >= _SMALL else nullcontext()


def budget() -> int:
    """How many threads a fit on this thread may use."""
    with hold:
        return hold.budget
