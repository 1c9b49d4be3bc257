"""Keep an expensive result with the object that it was computed from."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

Cache = dict[Callable[..., Any], tuple[Any, Any]]


class _Owner(Protocol):
    cache: Cache


_First = TypeVar("_First", bound=_Owner)
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


def cached(
    compute: Callable[Concatenate[_First, _Rest], _Result],
) -> Callable[Concatenate[_First, _Rest], _Result]:
    """Keep a function's latest result in the cache of its first argument, a design or a problem.

    Only the latest is kept: a path would otherwise hold a factor for each alpha. Designs that
    differ only in y share their cache, so nothing in it may depend on y.
    """

    @wraps(compute)
    def fetch(owner: _First, /, *arguments: _Rest.args, **options: _Rest.kwargs) -> _Result:
        key, known = (*arguments, *options.items()), owner.cache.get(fetch)
        if known is None or known[0] != key:
            known = owner.cache[fetch] = None, None  # the old result goes before the new one comes
            known = owner.cache[fetch] = key, compute(owner, *arguments, **options)
        return known[1]

    return fetch


class unlocked_property(Generic[_Result]):
    """`functools.cached_property`, without the one lock that all instances share in Python 3.11,
    for which threads that each work on an instance of their own would queue."""

    def __init__(self, compute: Callable[[Any], _Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> _Result:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
