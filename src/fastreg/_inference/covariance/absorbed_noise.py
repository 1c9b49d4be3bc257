"""Rows and groups whose noise leaves no trace in the residuals.

A sandwich measures noise by the residuals. Where a row, or a group, has a parameter to itself, the
fit absorbs its noise, and the sandwich would call that parameter exact. What moves with such noise
gets no standard error.
"""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from ..._data.absorbed.factors import level_counts, vector_sums
from ..._data.labels import listed
from ..._data.products import reweighted
from ..._factor.column_space import column_space
from ..._kernels import Array, Codes, Index, Mask
from ..._kernels.passes import all_within
from ..report import Options, Report
from ..uncertainty import LEVERAGE_TOL
from .group_blocks import GroupBlocks
from .whitened import Whitened, null_directions

# A row counts in an estimate if the cosine between them, in z, is above this.
_ORTHOGONAL = 1e-8
# A variance below this share of the usual one is worth a pass for the leverages.
_SUSPECT = 1e-6
# Projecting out absorbed factors spreads a group's own column over other rows, but leaves the group
# at least this share of it, or half the other groups' share of the weight.
_OWN_SHARE = 0.3
# A residual below this share of the usual one may be rounding.
_NO_RESIDUAL = 1e-7

# Moves of the fit's parameters, as columns, and the rounding of each entry.
Moves = tuple[Array, Array]


def is_singular(meat: Array, whitened: Whitened, derivatives: Array) -> bool:
    """Whether the sandwich's meat is nearly singular, as absorbed noise leaves it."""
    weights, values = whitened.design.weights, np.linalg.eigvalsh(meat)
    usual = weights.times(derivatives) @ derivatives / weights.total / whitened.n
    return bool(len(values) and values[0] <= _SUSPECT * max(values[-1], usual))


def is_possible(meat: Array, whitened: Whitened, derivatives: Array) -> bool:
    """Whether the fit may absorb some rows' noise. With absorbed factors the meat can hide it."""
    return whitened.design.absorbed is not None or is_singular(meat, whitened, derivatives)


def _is_light(whitened: Whitened, mass: float) -> bool:
    """Whether rows of this much weight are too few to have a parameter to themselves, whichever
    they are. It takes no pass, and only tells so with absorbed factors."""
    design, share = whitened.design, mass / whitened.design.weights.total
    if design.absorbed is None or not all_within(design.absorbed.x_peaks, 0, math.inf):
        return False
    largest = design.absorbed.x_peaks @ np.abs(whitened.directions)
    return bool(share * (largest @ largest) <= min(_OWN_SHARE, (1 - share) / 2))


def _leverage_bounds(whitened: Whitened) -> Array:
    """At least each row's leverage, from a quicker pass: by its length in standard deviations."""
    design = whitened.design
    if design.absorbed is None or not whitened.rank:
        return whitened.leverages()
    stretch = np.linalg.svdvals(whitened.directions * design.column_std[:, None])[0] ** 2
    metric = np.append(design.coordinates.metric()[:-1], 0) * (stretch / design.weights.total)
    return design.weights.times(design.multiply(metric, squared=True))


def _lost_without(whitened: Whitened, members: Mask) -> Moves | None:
    """What cannot be estimated without some rows, once the effects are refitted, if anything."""
    part, _ = reweighted(whitened.design, (~members).astype(np.float64))
    if (space := column_space(part)).rank == whitened.rank:
        return None
    return null_directions(part, space, whitened.centre)


def _suspect_rows(whitened: Whitened, residuals: Array) -> Index:
    """The rows that may have a parameter to themselves beside the absorbed factors.

    Such a row has much leverage on the columns, unless it is heavy: its levels' effects then take
    more, at most by its weight over the least. Of those rows, only the ones with no residual count.
    """
    weights, fitted = whitened.design.weights.values, np.zeros(0, np.intp)
    if weights is not None:
        squares = weights * residuals**2
        fitted = np.flatnonzero(squares <= _NO_RESIDUAL**2 * squares.mean())
    is_light = _is_light(whitened, 1.0)  # no row weighs more
    if not len(fitted) and (is_light or _leverage_bounds(whitened).max() <= _OWN_SHARE):
        return fitted
    leverages = whitened.leverages()
    if weights is not None:
        fitted = fitted[leverages[fitted] * weights[fitted] > _OWN_SHARE * weights.min()]
        # Each suspect costs a factorisation, and each column has at most one row to itself.
        fitted = fitted[np.argsort(-leverages[fitted])[: 2 * whitened.rank]]
    return np.union1d(np.flatnonzero(leverages > _OWN_SHARE), fitted)


def mark_rows(
    report: Report,
    whitened: Whitened,
    options: Options,
    residuals: Array,
    inliers: Mask | None = None,
) -> None:
    """Mark what depends on a row of leverage 1, among any `inliers` that a robust fit kept."""
    inner, rows = whitened, np.arange(whitened.design.n)
    if inliers is not None and inliers.any() and not inliers.all():
        design, rows = reweighted(whitened.design, inliers.astype(np.float64))
        inner = Whitened(design)
    if inner.design.absorbed is None:
        alone = np.flatnonzero(inner.leverages() > 1 - LEVERAGE_TOL)
        found = {k: along(report, inner, inner.scores_of(np.array([k]))) for k in alone}
    else:
        alone = _suspect_rows(inner, residuals if inner is whitened else residuals[rows])
        found = {k: lost for k in alone if (lost := _lost_without(inner, rows == rows[k]))}
    numbers = rows[list(found)] if options.kept is None else options.kept[rows[list(found)]]
    # Only the classical errors of least squares take a row's noise from the other rows.
    note_rows(report, numbers.tolist(), found.values(), str(options.cov), inliers is None)


def note_rows(
    report: Report, numbers: list[int], moves: Iterable[Moves], cov: str, has_classical: bool = True
) -> None:
    """Mark the moves of the rows of these numbers, which have leverage 1."""
    assert report.uncertainty is not None
    for number, (directions, slack) in zip(numbers, moves, strict=True):
        cause = (
            f"Row {number} has leverage 1, as the only row of a level does, so {cov} cannot "
            "measure its noise: drop such rows, or merge such levels with others"
        ) + ", or pass cov='classical'" * has_classical
        report.uncertainty.add_non_estimable(directions, slack, [cause] * directions.shape[1])
    if numbers:
        which = f"Row {numbers[0]} has" if len(numbers) == 1 else f"Rows {listed(numbers)} have"
        report.notes.append(
            f"{which} leverage 1: the fit passes through such a row whatever its noise, so what "
            f"depends on it has no {cov} standard error."
        )


def mark_groups(report: Report, whitened: Whitened, groups: Codes, kind: str = "group") -> None:
    """Mark the directions in which one group's block of the hat matrix has the eigenvalue 1."""
    design, count = whitened.design, int(groups.max()) + 1
    by_group = partial(vector_sums, codes=groups[None], count=count)
    weights = design.weights.values
    masses = level_counts(groups, count) if weights is None else by_group(weights)
    if _is_light(whitened, masses.max()):
        return
    traces, least = by_group(_leverage_bounds(whitened)), np.full(count, 1 - LEVERAGE_TOL)
    crossed = design.absorbed is not None and design.absorbed.factors.not_nested_in([groups])
    if crossed:
        least = np.minimum(_OWN_SHARE, (1 - masses / design.weights.total) / 2)
    if not (suspects := traces > least).any():
        return
    found = []
    for own, values, roots, _ in GroupBlocks(whitened, design.y, groups).spectra(suspects):
        large = values > least[own, None]
        for k in np.flatnonzero(large.any(axis=1)):
            if not crossed:
                found.append(along(report, whitened, roots[k, large[k]]))
            elif lost := _lost_without(whitened, groups == own[k]):
                found.append(lost)
    note_groups(report, found, kind)


def note_groups(report: Report, moves: list[Moves], kind: str = "group") -> None:
    """Mark the moves of each of some groups that has a parameter to itself."""
    assert report.uncertainty is not None
    cause = (
        f"One {kind} has a parameter to itself, which absorbs that {kind}'s noise: test only "
        f"what varies in several {kind}s, or choose other groups"
    )
    for directions, slack in moves:
        report.uncertainty.add_non_estimable(directions, slack, [cause] * directions.shape[1])
    if moves:
        report.notes.append(
            f"The fit has a parameter, such as a dummy, for {len(moves):,} of the {kind}s alone. "
            f"It absorbs that {kind}'s noise, so what depends on it has no "
            f"{str(report.method).partition(',')[0]} standard error."
        )


def along(report: Report, whitened: Whitened, directions: Array) -> Moves:
    """The moves along these rows of z."""
    assert report.uncertainty is not None
    # The offset is at the report's centre, which is not `whitened`'s if rows were rejected.
    to_parameters = whitened.to_parameters.copy()
    to_parameters[0] += (report.uncertainty.centre - whitened.centre) @ to_parameters[1:]
    moves = to_parameters @ directions.T
    sizes = (np.linalg.norm(matrix, axis=1) for matrix in (to_parameters, directions))
    slack = _ORTHOGONAL * np.outer(*sizes)
    moves[np.abs(moves) <= slack] = 0
    return moves, np.where(moves != 0, slack, 0.0)
