"""A smooth: cubic B-splines on even knots, with a penalty on second differences (Eilers and Marx,
1996). For two variables, their products, with a penalty along each."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._data.bands import Banded, Knots, Splines
from ..._formula.aliases import restored
from ..._formula.factors import Factor, Levels
from ..._formula.frame import Frame
from ..._formula.functions import State
from ..._formula.materialize import learn_factors
from ..._formula.penalised import SmoothTerm
from ..._formula.slots import require_finite
from ..._formula.terms import Parsed, Term
from ..._kernels import EPS, Array
from ..._stored import keys
from .random_factor import Evaluate

# The knots reach beyond the data by this share of its range, as mgcv's do.
_MARGIN = 0.001
_SAMPLE = 2048
# Values are crowded if nine in ten of the distinct ones lie in so little of the range, and in so
# few intervals between knots.
_CROWDED_SHARE, _CROWDED_INTERVALS = 1 / 7, 4


@dataclass
class Smooth:
    name: str
    state: State
    variables: list[str]
    by: str | None
    knots: list[tuple[float, float, int, bool]]
    """The fields of each variable's `Knots`."""
    coef: Array = field(default_factory=lambda: np.zeros((0, 0)))
    covariances: Array = field(default_factory=lambda: np.zeros((0, 0, 0)))
    edfs: list[float] = field(default_factory=list)
    """For each level of `by`: the splines' coefficients, their covariance, and its edf."""
    _stored_keys = keys("name state variables by knots coef covariances edfs")

    @classmethod
    def learn(
        cls, formula: str, term: SmoothTerm, frame: Frame, cautions: list[str]
    ) -> tuple[Self, Splines]:
        by = term.by
        if by is not None and (name := restored(by, frame.names)) in frame.places:
            by = f"C({by})" if frame.column(name).dtype["kind"] == "boolean" else by
        terms: list[Term] = [(text,) for text in [*term.variables, *filter(None, [by])]]
        state, factors, found = learn_factors(formula, Parsed(terms, False, []), frame, {})
        state["layout"] = [(own, []) for own in terms]
        cautions += found
        if by is not None and not isinstance(factors[by], Levels):
            label = restored(by, frame.names)
            raise ValueError(
                f"{term.text}: by needs a factor, and {label} is a number: write C(...)"
            )
        smooth = cls(term.text, state, term.variables, by, [])
        values = smooth._values(factors, frame)
        for x, label, k, period in zip(values, smooth.labels, term.ks, term.periods, strict=True):
            smooth.knots.append(tuple(_knots(f"{term.text}: {label}", x, k, period, cautions)))  # type: ignore[arg-type]
        return smooth, smooth._splines(values, factors)

    @property
    def labels(self) -> list[str]:
        return [restored(text, self.state["columns"]) for text in self.variables]

    @property
    def columns(self) -> list[str]:
        """The frame's columns that it uses."""
        return list(self.state["dtypes"])

    @property
    def levels(self) -> list[Any]:
        return [None] if self.by is None else list(self.state["levels"][self.by])

    @property
    def margins(self) -> list[Knots]:
        return [Knots(*own) for own in self.knots]

    def band(self, frame: Frame, evaluate: Evaluate) -> Splines:
        """Its columns on new rows."""
        factors = evaluate(self.state)
        return self._splines(self._values(factors, frame), factors)

    def _values(self, factors: dict[str, Factor], frame: Frame) -> list[Array]:
        found = []
        for text, label in zip(self.variables, self.labels, strict=True):
            if isinstance(own := factors[text], Levels) or len(own.values) != 1:
                raise ValueError(
                    f"{self.name}: {label} is not one column of numbers: for a factor g, write "
                    "s(x, by=g) or (1 | g)"
                )
            require_finite(own.values[0], label, frame)
            found.append(own.values[0])
        return found

    def _splines(self, values: list[Array], factors: dict[str, Factor]) -> Splines:
        if not isinstance(by := factors.get(self.by or ""), Levels):
            return Splines(values, self.margins)
        codes = np.where(by.codes < len(by.levels), by.codes, np.int32(-1))
        return Splines(values, self.margins, codes, len(by.levels))

    def grids(self, points: int) -> list[Array]:
        """Evenly spaced values of each variable, over its range or its period."""
        return [np.linspace(own.low, own.high, points) for own in self.margins]

    def curve(self, values: list[Array], level: int) -> tuple[Array, Array]:
        """Its values and their standard errors, at these of the variables in one level."""
        splines = Banded([Splines(values, self.margins)], len(values[0]))
        rows = sparse.vstack(list(splines.sparse_rows(splines.n)))
        variances = (rows * (rows @ self.covariances[level])).sum(axis=1)
        return rows @ self.coef[level], np.sqrt(np.abs(variances))

    def penalty(self, means: Array) -> tuple[Array, Array]:
        """The axes of the centred curves, and each variable's penalty on each, given the splines'
        means. Axes that are zero fill the square up."""
        bases, eigenvalues = zip(*map(_differences, self.margins), strict=True)
        axes = reduce(np.kron, bases)
        axes -= means @ axes  # the splines add up to 1
        grids = np.meshgrid(*eigenvalues, indexing="ij")
        spare = (0, 0), (0, len(means) - axes.shape[1] + 1)
        return np.pad(axes[:, 1:], spare), np.pad([own.ravel()[1:] for own in grids], spare)


def _knots(subject: str, x: Array, k: int, period: float | None, cautions: list[str]) -> Knots:
    low, high = float(x.min()), float(x.max())
    distinct = _distinct(x[:: -(-len(x) // _SAMPLE)], period)
    if len(distinct) < max(k, 20) and len(x) > _SAMPLE:
        distinct = _distinct(x, period)
    if (count := len(distinct)) < k:
        cure = f"lower k to {count}, or " * (count >= 4) + "make it a plain term or a factor"
        raise ValueError(f"{subject} has {count} distinct values, too few for k={k}: {cure}")
    if period is not None:
        return Knots(0.0, period, k, True)
    inner = distinct[count // 20], distinct[-1 - max(count // 20, 1)]
    share = (inner[1] - inner[0]) / (high - low)
    if share < _CROWDED_SHARE and share * (k - 3) < _CROWDED_INTERVALS:
        cautions.append(
            f"{subject} has the range {low:.4g} to {high:.4g}, but most of its values lie between "
            f"{inner[0]:.4g} and {inner[1]:.4g}, where evenly spaced knots let the curve hardly "
            "bend. Drop the outlying rows, or smooth a logarithm or a rank"
        )
    return Knots(low - _MARGIN * (high - low), high + _MARGIN * (high - low), k - 3, False)


def _distinct(x: Array, period: float | None) -> Array:
    """Sorted, and further apart than rounding."""
    values = np.unique(x if period is None else x % period)
    return values[np.diff(values, prepend=-math.inf) > 8 * EPS * np.abs(values)]


def _differences(knots: Knots) -> tuple[Array, Array]:
    """The eigenvectors and eigenvalues of the penalty on second differences, the constant first."""
    k = knots.intervals if knots.is_cyclic else knots.size
    splines = np.eye(k)[np.arange(knots.size) % k]
    differences = np.diff(splines[: k + 2], 2, axis=0)
    _, singular, vectors = np.linalg.svd(differences)
    free = 1 if knots.is_cyclic else 2
    lines = np.vander(np.linspace(-1, 1, k), free, increasing=True)
    basis = np.column_stack([lines / np.linalg.norm(lines, axis=0), vectors[: k - free][::-1].T])
    return splines @ basis, np.append(np.zeros(free), singular[: k - free][::-1] ** 2)
