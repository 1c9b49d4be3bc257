"""Errors about a frame name the argument that the user passed it as."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Text in quotes, which is the user's own; or else the name X.
_NAME = re.compile(r"""(?<!\w)'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w(])(X)\b(?![\w)])""")


def renamed(message: str, argument: str) -> str:
    return _NAME.sub(lambda match: argument if match[1] else match[0], message)


@contextmanager
def called(argument: str) -> Iterator[None]:
    """The code that reads frames calls each X, as `fit` does. Here it is this argument."""
    try:
        yield
    except (ValueError, TypeError, MemoryError) as error:
        if type(error) in (ValueError, TypeError, MemoryError):
            error.args = (renamed(str(error), argument),)
        raise
