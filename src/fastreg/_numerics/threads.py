"""The thread pool.

The thread budget is the BLAS limit in force. While a fit runs, BLAS is held to one thread and the
budget goes to our pool, whose blocks are fixed by shape and reduced in order: results do not
depend on the number of threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from .blas_limits import hold, start_worker

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Worker(threading.local):
    cancelled: threading.Event | None = None


_worker = _Worker()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "fastreg", start_worker)


if os.name == "posix":
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _submit(run: Callable[[_Item], _Result], item: _Item) -> Future[_Result]:
    try:
        return _pool(hold.budget - 1).submit(run, item)
    except RuntimeError:  # once the main thread has ended, Python closes every pool
        return Future()  # which never starts, so the caller takes the item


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
    if is_nested():
        return _unless_cancelled(function, items)
    return map(function, items) if len(items) < 2 else _on_pool(function, items)


def _unless_cancelled(
    function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> Iterator[_Result]:
    for item in items:
        check_cancelled()
        yield function(item)


def _on_pool(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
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

    with hold:
        if hold.budget == 1:
            yield from map(run, items)
            return
        try:
            for item in items:
                pending.append((item, _submit(run, item)))
                if len(pending) > 2 * hold.budget:
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            cancelled.set()
