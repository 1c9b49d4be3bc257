"""The covariance of refits to resampled rows, groups of rows, or runs of rows.

A resample is the same X with its weights times how often each row was drawn, so nothing is copied.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from tqdm.auto import tqdm

from ..._certify.certificate import Certificates
from ..._certify.warning import warn_unless_converged
from ..._data.design import Design
from ..._data.products import offset_rounding, resolution, reweighted
from ..._factor.column_space import column_space
from ..._kernels import Array, Index
from ..._numerics.threads import in_order
from ..report import USUAL_RESAMPLES, FittedProblem, Options, Report
from .whitened import Whitened, null_directions

# From a design, its rows among the original's, and a source of randomness: a row of intercept and
# coefficients for each fit, and the certificates.
Refit = Callable[[Design, Index, np.random.Generator], tuple[Array, Certificates]]

# Below this size a refit's time is spent in Python, and threads would only queue for it.
_THREADED_ENTRIES = 50_000
# Leaving out more of the resamples than this would bias what is left.
_MOST_DROPPED = 0.1
# Refits differ by rounding alone up to this many times the resolution of a residual.
_ROUNDING = 10

_MISSED = (
    "Many resamples miss every row that this needs, as with a rare level: merge that level with "
    "another, or choose a cov other than 'bootstrap'"
)
_AGREED = (
    "The resamples agree to rounding on some {}, as when y has many ties or the fit is exact. "
    "The bootstrap cannot measure their error, so their intervals and tests are NaN."
)


@dataclass
class _Replicate:
    parameters: Array
    certificates: Certificates
    lost: tuple[Array, Array] | None
    """The null directions of a resample of lower rank than the data, and their slack."""


def _counts(n: int, options: Options, rng: np.random.Generator) -> Array:
    """How often each row is drawn."""
    if options.clusters:
        count = options.n_groups
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)[options.clusters[0]]
    else:
        # Runs wrap around, so that the rows at either end are drawn as often as the rest.
        block = options.block or 1
        rows = rng.integers(n, size=(-(-n // block), 1)) + np.arange(block)
        drawn = np.bincount(rows.ravel()[:n] % n, minlength=n)
    return drawn.astype(np.float64)


def add_covariances(
    reports: list[Report],
    problems: list[FittedProblem],
    whitened: Whitened,
    options: Options,
    refit: Refit,
) -> None:
    """Give each report its covariance. The roots share their columns, which relates the fits."""
    design, count = whitened.design, options.n_resamples or USUAL_RESAMPLES

    def replicate(rng: np.random.Generator) -> _Replicate:
        part, rows = reweighted(design, _counts(design.n, options, rng))
        space = column_space(part)
        lost = null_directions(part, space, whitened.centre) if space.rank < whitened.rank else None
        parameters, certificates = refit(part, rows, rng)
        parameters[:, 0] += parameters[:, 1:] @ whitened.centre
        return _Replicate(parameters, certificates, lost)

    run = in_order if design.storage.entries >= _THREADED_ENTRIES else map
    stream = run(replicate, options.rng.spawn(count))
    replicates = list(tqdm(stream, total=count, unit="fit") if options.verbose else stream)
    certificates = Certificates.joined([one.certificates for one in replicates])
    warn_unless_converged(certificates, problems[0].problem.tol, problems[0].problem.max_iter)

    lost, note = [one.lost for one in replicates if one.lost], ""
    if lost:
        note = f"{len(lost):,} of {count:,} resamples missed every row that some coefficient needs"
        if len(lost) <= _MOST_DROPPED * count:
            replicates, lost = [one for one in replicates if not one.lost], []
            note += ", and were left out."
        else:
            note += "; such a coefficient has no standard error."

    draws = np.array([one.parameters for one in replicates])
    roots = (draws - draws.mean(axis=0)).reshape(len(draws), -1) / np.sqrt(len(draws) - 1)
    roots = scipy.linalg.qr(roots, mode="raw")[1].T.reshape(len(reports), design.p + 1, -1)
    units, scheme = _units(design.n, options)
    most = min(units, len(draws)) - 1
    floors = np.array([_rounding(solved) for solved in problems])
    for report, root, floor in zip(reports, roots, floors, strict=True):
        floor = floor * whitened.to_parameters
        report.uncertainty = replace(whitened.about(root), floor=floor, most_tested=most)
        if lost:
            directions, slack = _distinct(lost)
            report.uncertainty.add_non_estimable(directions, slack, [_MISSED] * len(directions.T))
        report.notes += [note] if note else []
        report.method = f"bootstrap, {count:,} resamples of {scheme}"
        report.df = units - 1 if options.clusters else min(report.df, units - 1)
    _note_agreement(reports, roots / floors[:, None, None], whitened, most)


def _units(n: int, options: Options) -> tuple[int, str]:
    """How many independent pieces a resample draws, and their description."""
    if options.clusters:
        return options.n_groups, f"{options.n_groups:,} groups"
    if options.block is not None:
        return -(-n // options.block), f"runs of {options.block:,} rows"
    return n, "rows"


def _rounding(solved: FittedProblem) -> float:
    """How far apart rounding may put the fitted values of two refits."""
    design, theta = solved.design, solved.theta
    return max(_ROUNDING * resolution(design, theta) + offset_rounding(design, theta), 1e-100)


def _note_agreement(reports: list[Report], roots: Array, whitened: Whitened, most: int) -> None:
    """Note where refits vary in fewer directions than the `most` that they could.

    `roots` are those of the reports' covariances, each in units of its fit's rounding.
    """
    in_z = scipy.linalg.block_diag(1, whitened.space.full_factor()) @ roots
    ranks = np.linalg.matrix_rank(in_z, 1.0)
    together = np.linalg.matrix_rank(np.concatenate(in_z), 1.0)
    for report, rank in zip(reports, ranks, strict=True):
        uncertainty = report.uncertainty
        assert uncertainty is not None
        if uncertainty.is_below_floor().any() or rank < min(whitened.size, most):
            report.notes.append(_AGREED.format("coefficients, or combinations of them"))
        elif together < min(ranks.sum(), most):
            report.notes.append(_AGREED.format("differences between this fit and the others"))


def _distinct(lost: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """One direction for each set of columns, since many resamples lose the same ones."""
    found = {
        (direction[1:] != 0).tobytes(): (direction, slack)
        for directions, slacks in lost
        for direction, slack in zip(directions.T, slacks.T, strict=True)
    }
    directions, slacks = zip(*found.values(), strict=True)
    return np.column_stack(directions), np.column_stack(slacks)
