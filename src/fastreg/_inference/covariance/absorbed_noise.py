"""Rows and groups whose noise leaves no trace in the residuals.

A sandwich measures noise by the residuals. Where a row, or a group, has a parameter to itself, the
fit absorbs its noise, and the sandwich would call that parameter exact. What moves with such noise
gets no standard error.
"""

import numpy as np
import scipy.linalg

from ..._data.labels import listed
from ..._data.products import reweighted
from ..._kernels import Array, Codes, Mask
from ..report import Options, Report
from ..uncertainty import tile_height
from .whitened import Whitened

# A leverage this near 1 is 1: the residual is rounding, and says nothing of the row's variance.
LEVERAGE_TOL = 1e-9
# A row counts in an estimate if the cosine between them, in z, is above this.
_ORTHOGONAL = 1e-8
# A variance below this share of the usual one is worth a pass for the leverages.
_SUSPECT = 1e-6


def is_singular(meat: Array, whitened: Whitened, derivatives: Array) -> bool:
    """Whether the sandwich's meat is nearly singular, as absorbed noise always leaves it."""
    design, values = whitened.design, np.linalg.eigvalsh(meat)
    usual = design.weights.times(derivatives) @ derivatives / design.weights.total / design.n
    return bool(len(values) and values[0] <= _SUSPECT * max(values[-1], usual))


def mark_rows(
    report: Report, whitened: Whitened, options: Options, inliers: Mask | None = None
) -> None:
    """Mark what depends on a row of leverage 1, among any `inliers` that a robust fit kept."""
    inner, rows = whitened, np.arange(whitened.design.n)
    if inliers is not None and inliers.any() and not inliers.all():
        design, rows = reweighted(whitened.design, inliers.astype(np.float64))
        inner = Whitened(design)
    if not len(alone := np.flatnonzero(inner.leverages() > 1 - LEVERAGE_TOL)):
        return
    numbers = (rows[alone] if options.kept is None else options.kept[rows[alone]]).tolist()
    # Only the classical errors of least squares take a row's noise from the other rows.
    other = ", or pass cov='classical'" * (inliers is None)
    causes = [
        f"Row {number} has leverage 1, as the only row of a level does, so {options.cov} cannot "
        f"measure its noise: drop such rows, or merge such levels with others{other}"
        for number in numbers
    ]
    _mark(report, inner, inner.scores_of(alone), causes)
    which = f"Row {numbers[0]} has" if len(numbers) == 1 else f"Rows {listed(numbers)} have"
    report.notes.append(
        f"{which} leverage 1: the fit passes through such a row whatever its noise, so what "
        f"depends on it has no {options.cov} standard error."
    )


def mark_groups(report: Report, whitened: Whitened, groups: Codes) -> None:
    """Mark the directions in which one group's block of the hat matrix has the eigenvalue 1."""
    roots, height = whitened.design.weights.root_shares(), tile_height(whitened.design)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    found = []
    for group in np.flatnonzero(np.bincount(groups, whitened.leverages()) > 1 - LEVERAGE_TOL):
        block = np.empty((0, whitened.size))
        for start in range(0, len(members[group]), height):
            rows = members[group][start : start + height]
            block = np.vstack([block, whitened.scores_of(rows) * roots[rows, None]])
            block = scipy.linalg.qr(block, mode="r")[0][: whitened.size]
        _, values, directions = scipy.linalg.svd(block, full_matrices=False)
        if (own := values**2 > 1 - LEVERAGE_TOL).any():
            found.append(directions[own])
    if found:
        cause = (
            "One group has a parameter to itself, which absorbs that group's noise: test only "
            "what varies in several groups, or choose other groups"
        )
        _mark(report, whitened, np.vstack(found), [cause] * sum(map(len, found)))
        report.notes.append(
            f"The fit has a parameter, such as a dummy, for {len(found):,} of the groups alone. It "
            "absorbs that group's noise, so what depends on it has no cluster standard error."
        )


def _mark(report: Report, whitened: Whitened, directions: Array, causes: list[str]) -> None:
    """Mark as non-estimable whatever moves along these directions of z, with a cause for each."""
    assert report.uncertainty is not None
    # The offset is at the report's centre, which is not `whitened`'s if rows were rejected.
    to_parameters = whitened.to_parameters.copy()
    to_parameters[0] += (report.uncertainty.centre - whitened.centre) @ to_parameters[1:]
    moves = to_parameters @ directions.T
    sizes = (np.linalg.norm(matrix, axis=1) for matrix in (to_parameters, directions))
    slack = _ORTHOGONAL * np.outer(*sizes)
    moves[np.abs(moves) <= slack] = 0
    report.uncertainty.add_non_estimable(moves, np.where(moves != 0, slack, 0.0), causes)
