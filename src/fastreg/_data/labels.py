"""Line up a parameter that has pandas labels with the columns of X."""

from typing import Any

from .frames import is_pandas


def listed(items: list[Any], most: int = 12) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def axis_labels(values: Any) -> list[list[Any]]:
    """The labels along each axis of a pandas series or frame; nothing for any other value."""
    return [list(axis) for axis in values.axes] if is_pandas(values) else []


def by_label(values: Any, columns: Any, argument: str, axes: tuple[int, ...] = (0, 1)) -> Any:
    """A pandas series or frame with these axes in the order of `columns`, if those are known.

    An axis that is only numbered 0, 1, ... is left as it is, unless `columns` are those numbers.
    """
    if columns is None:
        return values
    wanted = [str(name) for name in columns]
    for axis, labels in enumerate(axis_labels(values)):
        own = [str(label) for label in labels]
        if axis not in axes or own == wanted:
            continue
        places = {label: place for place, label in enumerate(own)}
        if len(places) == len(own) and sorted(own) == sorted(wanted):
            values = values.take([places[name] for name in wanted], axis=axis)
        elif labels != list(range(len(labels))):
            raise ValueError(
                f"{argument} is labelled {listed(own)}, but needs one entry for each of "
                f"{listed(wanted)}: relabel it, or pass an array"
            )
    return values
