"""The columns `time` and `unit`, which say how many steps apart two rows are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .._formula.cells import Cells, cells_of
from .._formula.columns import kind_of
from .._formula.frame import Frame
from .._inference.report import Panel
from .._kernels import Codes, Index

# Differences that agree to so many digits are the same step.
_DIGITS = 6


@dataclass
class Timing:
    name: str
    codes: Codes
    """Each row's place among the `moments`, which rise."""
    moments: Any
    """As numbers."""
    labels: Any
    describe: Callable[[float], str]
    """From a difference of moments to words."""
    units: Cells | None

    @classmethod
    def of(cls, frame: Frame, name: str, unit: list[str]) -> Self:
        codes, distinct = frame.column(name).encoded
        moments, describe = _as_numbers(labels := pd.Series(distinct), name)
        order = np.argsort(moments)
        codes = np.argsort(order).astype(np.int32)[codes]
        units = cells_of(frame, unit) if unit else None
        return cls(name, codes, moments[order], labels.take(order), describe, units)

    def panel(self, rows: Index | None, by_time: bool) -> tuple[Panel, str]:
        """The panel of some rows, and a note of its step. `by_time` sums each time's rows."""
        own = slice(None) if rows is None else rows
        occurs = np.bincount(codes := self.codes[own], minlength=len(self.moments)) > 0
        if occurs.sum() < 2:
            raise ValueError(f"time names {self.name!r}, which has only one value, so no lags")
        times = (np.cumsum(occurs, dtype=np.int32) - np.int32(1))[codes]
        order = np.zeros(0, np.intp)
        if by_time:
            gaps = np.diff(self.moments[occurs]).astype(np.float64)
        else:
            units = np.zeros(len(codes), np.int32) if self.units is None else self.units.codes[own]
            order = np.argsort(units * np.int64(len(occurs)) + codes, kind="stable")
            gaps = np.diff(self.moments[codes[order]]).astype(np.float64)
            gaps[np.diff(units[order]) != 0] = np.inf
            if not gaps.all():
                row = order[gaps.argmin()]
                raise ValueError(self._repeated(codes[row], units[row]))
        step = _commonest(gaps[gaps < np.inf], self.name)
        note = f"Time: {self.name}, in steps of {self.describe(step)}."
        return Panel(times, order, gaps / step), note

    def _repeated(self, time: int, unit: int) -> str:
        which = f"the time {self.labels.iloc[time]} of {self.name!r}"
        if self.units is None:
            return f"{which} is repeated: name the column of the units by unit=, or pass cov='DK'"
        label = ", ".join(str(pd.Series(own).iloc[unit]) for own in self.units.labels)
        return f"the unit {label} has {which} twice: keep one row for each unit and time"


def _as_numbers(labels: Any, name: str) -> tuple[Any, Callable[[float], str]]:
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(labels.cat.categories.dtype)
    if (kind := kind_of(labels)) == "periods":
        periods = pd.PeriodIndex(labels)
        return periods.asi8, lambda step: f"{step / periods.freq.n:g} × {periods.freqstr}"
    if kind == "dates":
        has_zone = isinstance(labels.dtype, pd.DatetimeTZDtype)
        dates = pd.DatetimeIndex(labels if has_zone else pd.to_datetime(labels, utc=True))
        clock = dates.tz_localize(None)
        if len(set(clock.time)) == 1:  # then count by the calendar, whose days and months vary
            if len(set(clock.day)) == 1 or clock.is_month_end.all():
                months = np.asarray(12 * clock.year + clock.month, np.int64)
                return months, lambda step: f"{step:g} month{'s' * (step > 1)}"
            dates = clock
        labels = dates - dates.min()
    if kind in ("dates", "durations"):
        spans = pd.TimedeltaIndex(labels)
        return spans.asi8, partial(_duration, spans.unit)
    if kind != "numeric":
        raise ValueError(
            f"time names {name!r}, which is {kind}, so its rows have no distances: convert it to "
            "numbers or dates"
        )
    numbers = pd.to_numeric(labels)
    values = numbers.to_numpy(np.int64 if numbers.dtype.kind == "i" else np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"time names {name!r}, which has an infinity: drop those rows")
    return values, "{:g}".format


def _commonest(gaps: Any, name: str) -> float:
    """The most common gap; of several, the smallest."""
    if not len(gaps):
        raise ValueError(f"no unit has two times in {name!r}, so there are no lags: use cov='HC1'")
    values, counts = np.unique(gaps, return_counts=True)
    starts = np.flatnonzero(np.append(True, np.diff(np.log10(values)) > 10.0**-_DIGITS))
    return float(values[starts[np.add.reduceat(counts, starts).argmax()]])


def _duration(unit: str, ticks: float) -> str:
    return str(pd.Timedelta(int(ticks), unit)).removesuffix(" 00:00:00")
