"""Fit a formula to each group of rows: as one compiled batch, or else one group after another."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._certify.certificate import Certificates
from .._certify.warning import warn_unless_converged
from .._data.design import Design
from .._data.storage.table import TableStorage
from .._estimators.base import LinearModel
from .._formula.aliases import restored
from .._formula.cells import Remembered, cells_of, remembered_levels, sorted_levels
from .._formula.columns import some
from .._formula.frame import Frame
from .._formula.materialize import learn_factors
from .._formula.terms import Parsed
from .._inference.summarise import NO_ERRORS
from .._inference.tables.labels import INTERCEPT
from .._kernels import Array, Codes, Index
from .._numerics.blocks import in_slices
from .._numerics.threads import in_order
from .._solvers.least_squares.batch import SANDWICHES, Batch, PlainRidge, predictions_by_code
from .._stored import to_state
from .._warn import held_back, warn
from .columns import Columns, columns_of, responses_of
from .group_rows import labelled_rows, parts_of
from .grouped import GroupedRegression
from .predictor import Predictor
from .regression import Regression
from .request import Request
from .sample import Sample, choose_rows

# With more columns than this, the blocked solvers repay a call for each group.
_MOST_COLUMNS = 200

# `regress` with all its arguments but the data, and any that are to be changed.
Regress = Callable[..., Regression]


def fit_by_group(
    request: Request, frame: Frame, estimator: LinearModel, regress: Regress, cautions: list[str]
) -> GroupedRegression:
    by, used = request.by, list(dict.fromkeys(request.used + request.by))
    frame.read(used, request.factors + by)
    sample = choose_rows(frame, used, request.weights, request.drops_missing, lambda own, _: own)
    notes = sample.dropped.notes(request.weights)
    title = "\n".join([request.formula, f"{type(estimator).__name__}, by {', '.join(by)}", *notes])
    labelled, places = labelled_rows(frame, by)
    groups = remembered_levels(labelled, by, cells := cells_of(labelled, by))
    codes = cells.codes
    if places is not None:
        codes = np.full(frame.rows, -1, np.int32)
        codes[places] = cells.codes
    if (penalty := _batch_penalty(request, estimator)) is not None:
        columns = columns_of(request.formula, request.terms, sample.frame, False, penalty.shrinks)
        if 0 < len(columns.names) <= _MOST_COLUMNS and not _learns(request, columns, sample.frame):
            cautions += columns.cautions
            own = codes if (rows := sample.numbers()) is None else codes[rows]
            return _at_once(title, groups, request, sample, columns, own, penalty, estimator)
    parts = parts_of(frame, request.used, codes, cells.size)
    return _in_turn(title, groups, frame.rows, parts, regress, estimator._shrinks(), cautions)


def _batch_penalty(request: Request, estimator: LinearModel) -> PlainRidge | None:
    """None unless the compiled batch can fit this."""
    penalty = estimator._plain_ridge()
    others = request.absorbed or request.first_stage or request.is_mixed or request.options
    if penalty is None or others or estimator._half_life():
        return None
    known = (None, NO_ERRORS, *(() if penalty.shrinks else ("classical", *SANDWICHES)))
    return penalty if request.cov in known else None


def _learns(request: Request, columns: Columns, frame: Frame) -> bool:
    """Whether an expression depends on other rows, as center(x) does: on its own group's, then."""
    responses = Parsed([(text,) for text in request.responses], False, [])
    states = columns.state, learn_factors(request.formula, responses, frame, {})[0]
    return any(state["unsteady"] or any(state["transforms"].values()) for state in states)


def _at_once(
    title: str,
    groups: Remembered,
    request: Request,
    sample: Sample,
    columns: Columns,
    codes: Codes,
    penalty: PlainRidge,
    estimator: LinearModel,
) -> GroupedRegression:
    y, table = responses_of(request.formula, request.responses, sample.frame), columns.table
    _check_sizes(table, y, columns.names)
    # A group that lacks a factor's reference level takes the next, and so that is tried last.
    order = _first_levels_last(columns)
    has_errors, tol = request.cov != NO_ERRORS and not penalty.shrinks, estimator._model().tol
    own = table.select(order), y, sample.weights, request.has_intercept, penalty, tol
    batch, places = Batch(*own, len(groups["labels"][0]), has_errors), np.argsort(order)
    n_rows, probes = batch.fit_groups(codes, request.cov)
    warn_unless_converged(certificate := batch.certificate, tol)
    coefs, intercepts = batch.coefs.take(places, axis=-1), batch.intercepts
    is_dropped = np.isnan(coefs)
    coefs[is_dropped] = 0
    coef = np.concatenate([intercepts[..., None], coefs], axis=-1)
    if has_errors:
        stderr = batch.errors(n_rows, request.cov).take(np.append(0, places + 1), axis=-1)
    else:
        stderr = np.full(coef.shape, np.nan)
    if is_deficient := bool(is_dropped.any()) and not penalty.shrinks:
        coef[..., 1:][is_dropped] = stderr[..., 1:][is_dropped] = np.nan
    coef[n_rows == 0] = np.nan
    fits = {
        "predictor": to_state(Predictor(columns.state, columns.names, penalty.shrinks, [])),
        "coefs": coefs,
        "intercepts": intercepts,
        "probes": probes[..., np.append(places, -1)] if is_deficient else None,
    }
    first = 1 - request.has_intercept
    labels = (
        [restored(own, sample.frame.names) for own in request.responses] if y.ndim > 1 else None
    )
    names = [INTERCEPT, *columns.names][first:]
    found = certificate, n_rows, coef[..., first:], stderr[..., first:], fits
    result = GroupedRegression(title, groups, (labels, names), *found)
    fitted = predictions_by_code(table, codes, coefs, intercepts).reshape(y.shape)
    residuals = np.empty(y.shape)
    in_slices(len(y), lambda rows: np.subtract(y[rows], fitted[rows], out=residuals[rows]))
    result.fitted, result.residuals = sample.expanded(fitted), sample.expanded(residuals)
    result._df = batch.degrees_of_freedom(n_rows)
    return result


def _check_sizes(table: TableStorage, y: Array, names: list[str]) -> None:
    """Refuse values too large or too small to square, as the first pass of a single fit does."""
    vectors = [*(own.values for own in table.slots if own.values is not None), *np.atleast_2d(y.T)]
    samples = np.array([np.abs(own[:: len(own) // 1000 + 1]).max() for own in vectors])
    if samples.min() < 1e-90 or max(in_order(lambda own: np.vdot(own, own), vectors)) > 1e200:
        Design(table, y, None, False, tuple(names)).measure()


def _first_levels_last(columns: Columns) -> Index:
    """The columns' numbers, reversed within each term of indicators."""
    order, start = np.arange(len(columns.names)), 0
    for names in columns.terms.values():
        if any("[T." in name for name in names):
            order[start : start + len(names)] = order[start : start + len(names)][::-1].copy()
        start += len(names)
    return order


def _in_turn(
    title: str,
    groups: Remembered,
    total: int,
    parts: Iterator[tuple[Index, Any]],
    regress: Regress,
    shrinks: bool,
    cautions: list[str],
) -> GroupedRegression:
    fits: list[Regression | None] = []
    errors, numbers = dict[int, ValueError](), []
    warned = defaultdict[tuple[str, type[Warning]], list[int]](list)
    for code, (rows, part) in enumerate(parts):
        fits.append(None)
        numbers.append(rows)
        for changes in ({}, {"cov": NO_ERRORS}):  # too few rows for errors may do for a fit
            try:
                with held_back() as caught:
                    fits[code] = regress(part, **changes)
                for warning in dict.fromkeys(caught):
                    warned[warning].append(code)
                break
            except ValueError as error:
                errors.setdefault(code, error)
    if len(errors) == len(fits):
        raise errors[0]
    index, order = sorted_levels(groups)
    ranks = np.argsort(order)
    for (message, category), codes in warned.items():
        which = f"group{'s' * (len(codes) > 1)} {some(index[np.sort(ranks[codes])].tolist())}"
        warn(f"In the {which}: {message}", category)
    if errors:
        failed = index[ranks[list(errors)]].tolist()
        cautions.append(
            f"{len(errors):,} of {len(fits):,} groups have NaN for their fit or its errors: "
            f"{some(failed)}. In the first, {next(iter(errors.values()))}"
        )
    found = {code: fit for code, fit in enumerate(fits) if fit is not None}
    widest = sorted(found.values(), key=lambda fit: -len(fit.summary.names))
    names = pd.Index([name for fit in widest for name in fit.summary.names]).unique()
    labels = list(getattr(widest[0].summary, "labels", ())) or None
    table = np.full((3, len(fits), len(labels or [0]), len(names)), np.nan)
    values = np.full((2, total, *widest[0].fitted.shape[1:]), np.nan)
    for code, fit in found.items():
        own, places = fit.summary, names.get_indexer(fit.summary.names)
        table[0, code] = 0 if shrinks else np.nan  # a penalty gives 0 to a level that is absent
        table[:, code][..., places] = np.reshape(
            [own.coef, own.stderr, own.pvalues], (3, -1, len(places))
        )
        values[:, numbers[code]] = fit.fitted, fit.residuals
        fit.fitted = fit.residuals = None
    certificate = Certificates.of(fit.certificate for fit in found.values()).worst()
    n_rows = np.array([0 if fit is None else fit.n_rows for fit in fits])
    described = title, groups, (labels, names.tolist()), certificate, n_rows
    result = GroupedRegression(*described, table[0], table[1], fits)
    result.fitted, result.residuals, result._pvalues = *values, table[2]
    return result
