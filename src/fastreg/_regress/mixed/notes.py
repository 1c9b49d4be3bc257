"""What the table says of random effects and smooths."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from ..._data.bands import Splines
from ..._data.labels import listed
from ..._formula.expressions import compiled
from ..._kernels import Array
from ..._solvers.likelihood.search import Climb
from ..setup import Setup
from .curves import Curve
from .random_factor import RandomFactor
from .smooth import Smooth
from .system import System

# The residuals of so many rows are searched for a pattern that a smooth has missed.
_SAMPLE = 20_000
# A pattern is noted if it is this unlikely by chance, and has this share of their variance.
_UNLIKELY, _SHARE = 1e-4, 0.02
# A column takes part in a dependence if it adds this share of the largest part.
_INVOLVED = 1e-6


def notes_of(system: System, climb: Climb, residuals: Array) -> list[str]:
    setup, weights = system.setup, system.design.weights.values
    found = [note for own, _ in setup.random for note in _random_notes(own)]
    residuals = residuals if weights is None or not setup.smooths else residuals * weights**0.5
    found += [note for own in setup.smooths for note in _smooth_notes(*own, residuals)]
    found += dict.fromkeys(_shared_note(system, *own) for own in system.shared)
    if rigid := [own.name for own in system.curves if not own.can_bend]:
        found.append(
            f"Taken as straight: {listed(rigid)}. The rows are too few to show a bend, or other "
            "terms make up every one."
        )
    if undetermined := _undetermined(system, climb):
        found.append(
            f"The data do not determine the variances of {listed(undetermined)}: other values fit "
            "as well. A term may repeat another, the fixed terms, or the noise."
        )
    return found


def _random_notes(factor: RandomFactor) -> Iterator[str]:
    covariance, names = factor.users_covariance, factor.names
    deviations = np.sqrt(covariance.diagonal())
    each = [f"{name} {own:.5g}" for name, own in zip(names, deviations, strict=True)]
    pairs = [own for block in factor.blocks for own in combinations(range(*block), 2)]
    correlations = [
        f"{names[i]} and {names[j]} {covariance[i, j] / deviations[i] / deviations[j]:.3f}"
        for i, j in pairs
        if deviations[i] and deviations[j]
    ]
    yield (
        f"Random effects of {factor.name} ({len(factor.coef):,} levels). Standard deviation: "
        f"{listed(each)}." + f" Correlation: {listed(correlations)}." * bool(correlations)
    )
    if zero := [name for name, own in zip(names, deviations, strict=True) if not own]:
        yield (
            f"On the boundary: the variance of {listed(zero)} by {factor.name} is 0. Its levels "
            "differ no more than noise would make them."
        )
    if np.count_nonzero(factor.root.any(axis=0)) < np.count_nonzero(deviations):
        yield (
            f"On the boundary: the covariance of {factor.name} is singular, as with a correlation "
            "of ±1. The data support fewer effects than the term has."
        )


def _smooth_notes(smooth: Smooth, band: Splines, residuals: Array) -> Iterator[str]:
    """The `residuals` are weighted by the roots of the weights."""
    edfs = [f"{own:.2f}" for own in smooth.edfs]
    if smooth.by is not None:
        edfs = [f"{own} in {level}" for own, level in zip(edfs, smooth.levels, strict=True)]
    yield f"Smooth {smooth.name}. Effective degrees of freedom: {listed(edfs)}."
    if (share := _pattern(band, residuals)) > _SHARE:
        yield (
            f"k is probably too small in {smooth.name}: {share:.0%} of the residuals' variance "
            f"still follows {' and '.join(smooth.labels)}. Try twice the k."
        )


def _pattern(band: Splines, residuals: Array) -> float:
    """The share of the residuals' variance that is in their means over bins finer than the knots,
    beyond chance; 0 unless that is significant."""
    rows = slice(None, None, -(-len(residuals) // _SAMPLE) | 1)
    residuals = residuals[rows]
    cells = (
        np.zeros(len(residuals), np.intp) if band.codes is None else band.codes[rows].astype(int)
    )
    most = (len(residuals) / (3 * band.levels)) ** (1 / len(band.knots))
    for x, knots in zip(band.variables, band.knots, strict=True):
        bins = max(int(min(8 * knots.intervals / len(band.knots) ** 2, most)), 1)
        places = (x[rows] - knots.low) * (bins / (knots.high - knots.low))
        cells = cells * bins + np.floor(places).astype(np.intp) % bins
    counts, total = np.bincount(cells), residuals @ residuals
    explained = (np.bincount(cells, residuals) ** 2 / np.maximum(counts, 1)).sum()
    used = np.count_nonzero(counts)
    if (df := len(residuals) - used) < 1 or not explained < total:
        return 0.0
    noise = (total - explained) / df
    is_unlikely = fdtrc(used, df, explained / used / noise) < _UNLIKELY
    return float((explained - used * noise) / total) if is_unlikely else 0.0


def _shared_note(system: System, curve: Curve, null: Array) -> str:
    """`null` is coefficients of the dense columns that fit nothing."""
    parts = np.abs(null) * np.sqrt(system.equations.gram.diagonal())
    involved, thetas = parts > _INVOLVED * parts.max(), system.thetas
    columns = np.flatnonzero(thetas[involved[-1 - len(thetas) : -1], :-1].any(axis=0))
    names = [system.setup.columns.names[j] for j in columns]
    names += [own.name for own in system.curves if involved[own.block.span].any()]
    others = [name for name in dict.fromkeys(names) if name != curve.name] or ["a constant"]
    return (
        f"Collinear: a straight part of {curve.name} is shared with {listed(others)}. It is "
        "counted once, and left out of that smooth."
    )


def _undetermined(system: System, climb: Climb) -> list[str]:
    """The random factors along whose variances the likelihood is flat."""
    values, vectors = np.linalg.eigh(climb.derivatives[0])
    shares = (vectors[:, np.abs(values) < 100 * climb.flat] ** 2).sum(axis=1)
    variances, random = climb.point.variances, system.setup.random
    each = np.split(shares, np.cumsum([len(own.tangents) for own in variances]))
    terms = zip(system.order[: len(random)], each, variances, strict=False)
    return [random[j][0].name for j, own, at in terms if own.sum() > 0.01 and at.t.min() > 0.1]


def missing_means(setup: Setup) -> Iterator[str]:
    """A caution for each smooth whose curves are centred, where no other term has their means."""
    fixed = setup.columns.state
    if setup.smooths and not (setup.request.has_intercept or fixed["levels"] or setup.random):
        yield f"{setup.smooths[0][0].name} is centred, so nothing fits the mean: keep the intercept"

    def columns(texts: Sequence[str]) -> set[str]:
        return {name for text in texts for name in compiled(text, tuple(fixed["columns"])).columns}

    present = [columns(term) for term, _ in fixed["layout"]]
    present += [set(own.levels["dtypes"]) for own, _ in setup.random]
    for smooth, _ in setup.smooths:
        if smooth.by is not None and (own := columns([smooth.by])) not in present:
            yield (
                f"{smooth.name} gives each level a centred curve, and no mean of its own: add "
                f"{' and '.join(sorted(own))} to the formula as a term"
            )
