"""The table of a squared loss on Dask: from the rows' sufficient statistics, and one more pass.

That pass, for robust or clustered errors, returns each block's part of the sandwich's meat.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.build import Data
from .._data.dask.blocks import Blocks
from .._data.stream.chunks import read_chunk
from .._data.stream.pseudo_rows import PseudoRows
from .._data.validation import check_choice, complete_labels
from .._kernels import Array
from .._numerics.blas_limits import own_threads
from .covariance import absorbed_noise, least_squares, sandwich
from .covariance.whitened import Whitened
from .report import FittedProblem, Options, Report
from .summarise import NO_ERRORS, encoded_labels, note_few_groups
from .summarise import summarise as summarise_in_memory
from .uncertainty import LEVERAGE_TOL, tile_height

_METHODS = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", NO_ERRORS)


@dataclass
class Rows:
    blocks: Blocks
    read: Callable[..., tuple[Data, Any] | None]
    """From a block, its data with an intercept and any labels of its groups; None if it is
    empty."""


def read_arrays(X: Any, y: Any, weights: Any, groups: Any = None) -> tuple[Data, Any] | None:
    if (data := read_chunk(X, y, weights, None)) is None:
        return None
    if groups is not None:
        groups = np.asarray(groups)[slice(None) if data.kept is None else data.kept]
        groups = complete_labels(groups, "groups", data.design.n)
    return data, groups


def check_options(cov: str | None, has_groups: bool, has_others: Any) -> None:
    check_choice(cov or "classical", "cov, on Dask,", _METHODS)
    if has_others:
        raise ValueError("lags, block and influence need the rows in memory: call compute() first")
    if has_groups != (cov == "cluster") and cov != NO_ERRORS:
        raise ValueError(f"cov='cluster' and groups go together; got cov={cov!r}")


class _Fit(NamedTuple):
    """What a worker needs of the fits."""

    centre: Array
    to_parameters: Array
    coefs: Array
    means: Array
    """Of each response."""
    mass: float
    cov: str
    suspects: Any = None
    """The labels of the groups whose blocks of the hat matrix are wanted, in place of scores."""


class _Sums(NamedTuple):
    """What the pass returns for some blocks of rows: by group if it clusters, or else by row."""

    labels: Any
    """Of their groups; or else the numbers of their rows of leverage 1."""
    rows: Array
    """For each group, its leverage and its scores; or else for each such row, its z."""
    meat: Array | float = 0.0
    length: int = 0
    """How many rows the blocks have, those of weight 0 included."""


def summarise(
    problems: list[FittedProblem], data: PseudoRows, options: Options, rows: Rows
) -> list[Report]:
    """A report for each fit to the pseudo-rows of these `rows`."""
    cov, statistics = options.cov, data.statistics
    for solved in problems:
        solved.streamed = statistics
    if cov in (None, "classical", NO_ERRORS):
        return summarise_in_memory(problems, options, _no_refit)[0]
    reports = summarise_in_memory(problems, replace(options, cov=None), _no_refit)[0]
    if reports[0].uncertainty is None:
        raise ValueError(f"cov={cov!r} cannot be given. {reports[0].refusal}")
    whitened = Whitened(data.design, statistics.count)
    coefs = np.array([solved.coef for solved in problems])
    means = (statistics.shift + statistics.mean)[data.design.p :] * data.design.fit_intercept
    fit = _Fit(whitened.centre, whitened.to_parameters, coefs, means, statistics.mass, str(cov))
    sums = _pass(rows, fit)
    note_few_groups(reports, len(sums.labels) * (cov == "cluster"), has_cure=True)
    for k, (report, solved) in enumerate(zip(reports, problems, strict=True)):
        if cov == "cluster":
            _add_clustered(report, solved, whitened, sums, k, partial(_blocks_of, rows, fit))
        else:
            factor = whitened.n / whitened.residual_df if cov == "HC1" else 1
            meat = np.asarray(sums.meat)[k] * factor
            report.method, report.uncertainty = cov, whitened.of_meat(meat)
            moves = [absorbed_noise.along(report, whitened, z[None]) for z in sums.rows]
            absorbed_noise.note_rows(report, sums.labels.tolist(), moves, str(cov))
        for name in ("f_statistic", "f_pvalue"):
            report.statistics.pop(name, None)
        least_squares.note_vanished(report)
        least_squares.add_overall_test(report, solved, whitened)
    return reports


def _no_refit(*_: Any) -> Any:
    raise NotImplementedError  # `check_options` has refused the bootstrap


def _add_clustered(
    report: Report,
    solved: FittedProblem,
    whitened: Whitened,
    sums: _Sums,
    target: int,
    blocks_of: Callable[[Any], Array],
) -> None:
    if (count := len(sums.labels)) < 2:
        raise ValueError("there is only one group, whose variance cannot be estimated")
    scores = sums.rows[:, 1:].reshape(count, -1, whitened.size)[:, target]
    meat = scores.T @ scores * sandwich.small_sample_factor(count, whitened.n, whitened.residual_df)
    report.df, report.method = count - 1, f"cluster, {count:,} groups"
    report.noise = report.statistics["residual_stderr"], report.df
    report.uncertainty = replace(whitened.of_meat(meat), most_tested=count - 1)
    suspects = sums.labels[sums.rows[:, 0] > 1 - LEVERAGE_TOL]
    if len(suspects) and absorbed_noise.is_singular(meat, whitened, solved.residuals):
        values, vectors = np.linalg.eigh(blocks_of(suspects))
        own = [v.T[large] for v, large in zip(vectors, values > 1 - LEVERAGE_TOL, strict=True)]
        moves = [absorbed_noise.along(report, whitened, z) for z in own if len(z)]
        absorbed_noise.note_groups(report, moves)


def _blocks_of(rows: Rows, fit: _Fit, suspects: Any) -> Array:
    """Some groups' blocks of the hat matrix, from one more pass."""
    size = fit.to_parameters.shape[1]
    return _pass(rows, fit._replace(suspects=suspects)).rows.reshape(-1, size, size)


def _pass(rows: Rows, fit: _Fit) -> _Sums:
    task = partial(_block_sums, rows.read, fit)
    return rows.blocks.reduce(lambda _: task, partial(_merged, fit.cov == "cluster"))


def _block_sums(read: Callable[..., Any], fit: _Fit, *block: Any) -> _Sums:
    length = len(block[1])
    if (found := read(*block)) is None:
        return _Sums(np.zeros(0, int), np.zeros((0, 0)), length=length)
    data, labels = found
    design, parts = data.design, []
    given = np.ones(design.n) if design.weights.given is None else design.weights.given
    numbers = np.arange(design.n) if data.kept is None else data.kept
    y, offset = design.y.reshape(design.n, -1), fit.centre - design.storage.shift
    with own_threads(design.n * design.p):
        for start in range(0, design.n, height := 8 * tile_height(design)):
            rows = np.arange(start, min(start + height, design.n))
            tile = design.rows(rows)[:, :-1] - offset
            z, shares = tile @ fit.to_parameters[1:] + fit.to_parameters[0], given[rows] / fit.mass
            residuals = y[rows] - fit.means - tile @ fit.coefs.T
            own = numbers[rows] if labels is None else labels[rows]
            parts.append(_tile_sums(fit, z, shares, residuals, own))
    return _merged(labels is not None, parts)._replace(length=length)


def _tile_sums(fit: _Fit, z: Array, shares: Array, residuals: Array, labels: Any) -> _Sums:
    leverages = shares * np.vecdot(z, z)
    if fit.suspects is not None:
        present = fit.suspects[np.isin(fit.suspects, labels)]
        masks = (labels == label for label in present)
        return _Sums(present, np.array([((z[m].T * shares[m]) @ z[m]).ravel() for m in masks]))
    if fit.cov in ("HC2", "HC3"):
        factors = least_squares.deflated(np.ones(len(z)), leverages.copy(), fit.cov)
        residuals = residuals * factors[:, None]
    scores = (residuals.T * shares)[..., None] * z
    if fit.cov == "cluster":
        return _by_label(labels, np.column_stack([leverages, *scores]), 0)
    alone = leverages > 1 - LEVERAGE_TOL
    return _Sums(labels[alone], z[alone], scores.mT @ scores)


def _by_label(labels: Any, rows: Array, length: int) -> _Sums:
    codes, distinct = encoded_labels(labels)
    sums: Any = np.column_stack([np.bincount(codes, column) for column in rows.T])
    return _Sums(distinct, sums, length=length)


def _merged(by_group: bool, parts: Sequence[_Sums]) -> _Sums:
    starts = np.cumsum([0, *(part.length for part in parts)])
    meat, length = sum(part.meat for part in parts), int(starts[-1])
    some = [(part, start) for part, start in zip(parts, starts, strict=False) if len(part.labels)]
    if not some:
        return parts[0]._replace(meat=meat, length=length)
    labels = np.concatenate(
        [part.labels if by_group else part.labels + start for part, start in some]
    )
    rows = np.vstack([part.rows for part, _ in some])
    return _by_label(labels, rows, length) if by_group else _Sums(labels, rows, meat, length)
