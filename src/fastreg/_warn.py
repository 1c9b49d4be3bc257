"""Warn at the user's own line, however deep in a fit the cause is found."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The packages that stand between the user's call and ours.
_PASSED_OVER = ("fastreg", "sklearn", "joblib", "functools", "contextlib")

Caught = list[tuple[str, type[Warning]]]
_caught: ContextVar[Caught | None] = ContextVar("caught", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if (caught := _caught.get()) is not None:
        caught.append((message, category))
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_OVER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_back() -> Iterator[Caught]:
    """List this thread's calls of `warn`, and issue none. `catch_warnings` is not thread-safe."""
    caught: Caught = []
    token = _caught.set(caught)
    try:
        yield caught
    finally:
        _caught.reset(token)
