"""The covariance of refits to resampled rows, groups of rows, or runs of rows.

A resample is the same X with its weights times how often each row was drawn, so nothing is copied.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from tqdm.auto import tqdm

from .._design import Design
from .._kernels import Array, Index
from .._kernels.threads import in_order
from .._model import warn_unless_converged
from .._results import Certificate
from .._solvers.column_space import column_space
from .report import Options, Report, Subject, reweighted
from .whitened import Whitened, null_directions

# From a design, its rows among the original's, and a source of randomness: a row of intercept and
# coefficients for each subject, and the certificates.
Refit = Callable[[Design, Index, np.random.Generator], tuple[Array, list[Certificate]]]

# Below this size a refit's time is spent in Python, and threads would only queue for it.
_THREADED_ENTRIES = 50_000
# Leaving out more of the resamples than this would bias what is left.
_MOST_DROPPED = 0.1


@dataclass
class _Replicate:
    parameters: Array
    certificates: list[Certificate]
    lost: tuple[Array, Array] | None
    """The null directions of a resample of lower rank than the data, and their slack."""


def _counts(n: int, options: Options, rng: np.random.Generator) -> Array:
    """How often each row is drawn."""
    if options.groups is not None:
        count = int(options.groups.max()) + 1
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)[options.groups]
    else:
        # Runs wrap around, so that the rows at either end are drawn as often as the rest.
        block = options.block or 1
        rows = rng.integers(n, size=(-(-n // block), 1)) + np.arange(block)
        drawn = np.bincount(rows.ravel()[:n] % n, minlength=n)
    return drawn.astype(np.float64)


def add_covariances(
    reports: list[Report], first: Subject, whitened: Whitened, options: Options, refit: Refit
) -> None:
    """The roots of the reports share their columns, which gives the covariance between them."""
    design, count = whitened.design, options.n_resamples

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
    certificates = [certificate for one in replicates for certificate in one.certificates]
    warn_unless_converged(certificates, first.problem.tol, stacklevel=6)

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
    for report, root in zip(reports, roots, strict=True):
        report.uncertainty = whitened.about(root)
        if lost:
            report.uncertainty = report.uncertainty.blinded(*_distinct(lost))
        report.notes += [note] if note else []
        report.method = f"bootstrap, {count:,} resamples of "
        if options.groups is not None:
            report.df = int(options.groups.max())
            report.method += f"{report.df + 1:,} groups"
        elif options.block is not None:
            report.df = min(report.df, -(-design.n // options.block) - 1)
            report.method += f"runs of {options.block:,} rows"
        else:
            report.method += "rows"


def _distinct(lost: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """One direction for each set of columns, since many resamples lose the same ones."""
    found = {
        (direction[1:] != 0).tobytes(): (direction, slack)
        for directions, slacks in lost
        for direction, slack in zip(directions.T, slacks.T, strict=True)
    }
    directions, slacks = zip(*found.values(), strict=True)
    return np.column_stack(directions), np.column_stack(slacks)
