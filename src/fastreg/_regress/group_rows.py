"""A frame's rows by group, and their predictions.

The `fits` are a `Regression` or None for each group; or, of a batch, a dict with the state of a
`predictor` that reads new rows, and each group's `coefs`, `intercepts` and `probes`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .._data.storage.table import TableStorage
from .._formula.cells import Remembered, places_among
from .._formula.frame import Frame
from .._kernels import Array, Codes, Index
from .._solvers.least_squares.batch import predictions_by_code
from .._stored import from_state
from .predictor import Predictor, nan_for
from .sample import incomplete_rows


def labelled_rows(frame: Frame, by: list[str]) -> tuple[Frame, Index | None]:
    """The rows that are in a group, and their numbers unless that is all of them."""
    if (missing := incomplete_rows(frame, by)[0]) is None:
        return frame, None
    return frame.take(rows := np.flatnonzero(~missing)), rows


def parts_of(
    frame: Frame, names: list[str], codes: Codes, count: int
) -> Iterator[tuple[Index, Any]]:
    """For each group its rows' numbers, and a pandas frame of them with these columns."""
    names = sorted(names, key=frame.places.__getitem__)
    columns = {name: frame.column(name).values for name in names}
    table = pd.DataFrame(columns, pd.RangeIndex(frame.rows), copy=False)
    order = np.argsort(codes, kind="stable")
    for start, stop in pairwise(np.searchsorted(codes[order], np.arange(count + 1))):
        yield order[start:stop], table.take(order[start:stop])


def predict(groups: Remembered, fits: Any, width: int, frame: Frame, cautions: list[str]) -> Array:
    """A column for each of a group's `width` fits. Warnings are added to `cautions`."""
    out, codes = np.full((frame.rows, width), np.nan), np.full(frame.rows, -1, np.int32)
    labelled, places = labelled_rows(frame, list(groups["dtypes"]))
    if labelled.rows:
        codes[slice(None) if places is None else places] = places_among(groups, labelled)[0]
    if isinstance(fits, list):
        has_fit = np.array([fit is not None for fit in fits] + [False])
    else:
        has_fit = np.append(np.isfinite(fits["intercepts"][:, 0]), False)
    codes[~has_fit[codes]] = -1
    if codes.min() < 0:
        cautions.append(nan_for(codes < 0, "their group is missing, or has no fit"))
    if isinstance(fits, list):
        predictors = [fit and fit._predictor for fit in fits]
        used = {name for own in predictors if own for name in own.columns}
        frame.require(sorted(used))
        parts = parts_of(frame, list(used), codes, len(fits))
        for predictor, (rows, part) in zip(predictors, parts, strict=True):
            if len(rows) and (own := predictor.read(Frame(part), cautions)) is not None:
                out[rows[own.numbers]] = predictor.fitted(own)
    elif (new := from_state(Predictor, fits["predictor"]).read(frame, cautions)) is not None:
        values = _batch_predictions(fits, new.table, codes[new.numbers], cautions)
        values[new.unknown] = np.nan
        out[new.numbers] = values
    return out


def _batch_predictions(fits: Any, table: TableStorage, codes: Codes, cautions: list[str]) -> Array:
    values = predictions_by_code(table, codes, fits["coefs"], fits["intercepts"])
    if (probes := fits["probes"]) is not None:
        loose = np.abs(predictions_by_code(table, codes, probes[..., :-1], probes[..., -1])) > 1
        if loose.any():
            cautions.append(nan_for(loose, "their group's rows do not determine them"))
            values[loose[:, 0]] = np.nan
    return values
