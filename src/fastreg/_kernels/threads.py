"""The thread pool, and the one place that limits BLAS.

The thread budget is the BLAS limit in force. While a fit runs, BLAS is held to one thread and the
budget goes to our pool, whose blocks are fixed by shape and reduced in order: results do not
depend on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Below this many entries BLAS does not thread, and limiting it would cost more than the fit.
_SMALL = 4096


@cache
def blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Hold:
    """Holds BLAS to one thread. It is counted, since the limit belongs to the whole process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.saved: list[int] = []
        self.budget = 1

    def __enter__(self) -> None:
        with self.lock:
            if not self.count:
                self.saved = [library.num_threads for library in blas_libraries()]
                self.budget = min(self.saved) if self.saved else joblib.cpu_count()
                for library in blas_libraries():
                    library.set_num_threads(1)
            self.count += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.count -= 1
            if not self.count:
                self.restore()

    def restore(self) -> None:
        for library, limit in zip(blas_libraries(), self.saved, strict=True):
            library.set_num_threads(limit)


class _Worker(threading.local):
    cancelled: threading.Event | None = None


_hold = _Hold()
_worker = _Worker()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fastreg")


def _after_fork() -> None:
    global _hold
    if _hold.count:
        _hold.restore()
    _hold = _Hold()
    _pool.cache_clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


def own_threads(entries: int) -> AbstractContextManager[None]:
    """The context in which a job on an X of this many entries, stored or not, runs."""
    return _hold if entries >= _SMALL else nullcontext()


def budget() -> int:
    with _hold:
        return _hold.budget


def is_nested() -> bool:
    """Whether this is one of several items of `in_order`, on any number of threads."""
    return _worker.cancelled is not None


def check_cancelled() -> None:
    """Stop a worker whose caller has been interrupted."""
    if _worker.cancelled is not None and _worker.cancelled.is_set():
        raise CancelledError


def in_order(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """Map on the pool, with few results waiting at a time. Nested maps stay on their thread.

    The caller is one of the workers: waking it after each item would cost as much as a small one.
    """
    if len(items) < 2 or is_nested():
        for item in items:
            check_cancelled()
            yield function(item)
        return

    cancelled = threading.Event()
    pending: deque[tuple[_Item, Future[_Result]]] = deque()

    def run(item: _Item) -> _Result:
        _worker.cancelled = cancelled
        try:
            check_cancelled()
            return function(item)
        finally:
            _worker.cancelled = None

    def oldest() -> _Result:
        for place in range(len(pending)):
            item, future = pending[place]
            if pending[0][1].done():
                break
            if future.cancel():
                own: Future[_Result] = Future()
                pending[place] = item, own
                try:
                    own.set_result(run(item))
                except Exception as error:  # raised in its turn, as on any number of threads
                    own.set_exception(error)
        return pending.popleft()[1].result()

    with _hold:
        if _hold.budget == 1:
            yield from map(run, items)
            return
        try:
            for item in items:
                pending.append((item, _pool(_hold.budget - 1).submit(run, item)))
                if len(pending) > 2 * _hold.budget:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            cancelled.set()
