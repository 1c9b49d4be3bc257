"""From public arguments to a solver's problem, and from its fits to public results."""

import math
import mmap
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._certify.certify import gap_unit
from .._data import Design
from .._data.validation import as_floats, check_count, check_flag, check_number, per_column
from .._factor.flat_directions import with_least_norm
from .._kernels import Array, Index
from .._results import Certificate, Path, Solution
from .._solvers.driver import wants_gram
from ..losses import Loss
from ..penalties import Penalty, Quadratic, _Elastic
from .loss import HINGE, SQUARED
from .problem import Fit, Problem, ScaleRule, Terms
from .scale import MedianScale

TOL, MAX_ITER = 1e-9, 1000
# With this many entries for each nonzero, many of a path's pages of memory hold only zeros.
_SPARSE = 200
_MOST_NAMED = 10


@dataclass
class Model:
    """Everything that defines a fit but the data and alpha, checked."""

    loss: Loss
    penalty: Penalty | None = None
    standardize: bool = False
    bounds: Any = None
    scale: Any = None
    tol: float = TOL
    max_iter: int = MAX_ITER
    positive: bool = False
    rule: ScaleRule | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise TypeError(
                f"loss must be one of fastreg.losses, such as Huber(); got {self.loss!r}"
            )
        if not isinstance(self.penalty, Penalty | None):
            raise TypeError(
                "penalty must be None or one of fastreg.penalties, such as L1(); "
                f"got {self.penalty!r}"
            )
        check_flag(self.standardize, "standardize")
        check_flag(self.positive, "positive")
        self.tol = check_number(self.tol, "tol")
        self.max_iter = check_count(self.max_iter, "max_iter")
        self.shape = self.loss._shape()
        if isinstance(self.scale, str):
            if self.scale != "mad":
                raise ValueError(f"scale must be None, 'mad' or a number; got {self.scale!r}")
            if self.shape.family == HINGE and self.shape.has_threshold:
                raise ValueError(
                    f"scale='mad' is not supported with {self.loss!r}: give epsilon in y's units"
                )
            self.rule = MedianScale() if self.shape.has_threshold else None
        elif self.scale is not None:
            self.scale = check_number(self.scale, "scale", ends="()")
            self.shape = self.shape.scaled(self.scale)

    def problem(self, design: Design, alpha: float = 0.0, terms: Terms | None = None) -> Problem:
        terms = terms or self.terms(design)
        return Problem(design, self.shape, terms, alpha, self.tol, self.max_iter, self.rule)

    def raw_terms(self, p: int) -> Terms:
        """The penalty before any standardising, which needs no pass over X."""
        matrix, center, (lower, upper) = None, None, self._bounds(p)
        l1 = l2 = np.zeros(p)
        if isinstance(self.penalty, _Elastic):
            l1, l2 = self.penalty._parts(p)
            for j in self.penalty._left_out().tolist():
                if not lower[j] <= 0 <= upper[j]:
                    raise ValueError(
                        f"column {j} has an infinite penalty weight, but its bounds exclude 0"
                    )
                lower[j] = upper[j] = 0
        elif isinstance(self.penalty, Quadratic):
            center, matrix = self.penalty._center(p), self.penalty.matrix
        elif self.penalty is not None:
            raise TypeError(
                f"penalty is a {type(self.penalty).__name__}, which no solver knows: pass one of "
                "fastreg.penalties, such as L1()"
            )
        return Terms(l1, l2, lower, upper, matrix, center)

    def terms(self, design: Design) -> Terms:
        """The penalty as solvers get it."""
        terms = self.standardized_terms(design)
        return terms if terms.bounded else with_least_norm(design, terms)

    def standardized_terms(self, design: Design) -> Terms:
        """The penalty as the objective has it."""
        terms = self.raw_terms(design.p)
        if self.standardize and self.penalty is not None:
            if self.shape == SQUARED and wants_gram(self.problem(design, terms=terms), 1):
                _ = design.gram  # in the same pass as the variances
            unit = design.standard_deviations()
            terms.l1, terms.l2 = terms.l1 * unit, terms.l2 * unit**2
            if terms.matrix is not None and terms.center is not None:
                terms.matrix = terms.matrix * unit * unit[:, None]
                terms.center = terms.center / unit
        return terms

    def _bounds(self, p: int) -> tuple[Array, Array]:
        if self.bounds is None:
            upper = np.full(p, np.inf)
            return np.zeros(p) if self.positive else -upper, upper
        if not isinstance(self.bounds, Sequence | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper); got {self.bounds!r}")
        lower, upper = (
            per_column(_with_default(end, default), f"bounds[{side}]", p)
            for side, (end, default) in enumerate(zip(self.bounds, (-np.inf, np.inf), strict=True))
        )
        lower = np.maximum(lower, 0) if self.positive else lower
        empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        if empty.any():
            j = int(empty.argmax())
            raise ValueError(
                f"bounds leave no value for column {j}: lower is {lower[j]:g}, upper {upper[j]:g}"
            )
        return lower, upper

    def solution(self, design: Design, fit: Fit, alpha: float) -> Solution:
        numbers = self._numbers(design, fit, alpha)
        return Solution(fit.theta[:-1].copy(), *numbers, fit.certificate, design.names)

    def _numbers(self, design: Design, fit: Fit, alpha: float) -> tuple[float, float, float]:
        """The intercept, the scale and the objective."""
        coef, scale, objective = fit.theta[:-1], fit.scale, fit.objective
        if self.scale == "mad" and self.rule is None:
            scale = MedianScale()(design.residuals(fit.theta), design.weights, 0.0)
        elif self.scale is not None and self.rule is None:
            scale = self.scale
        elif scale == 0:  # the solver's objective is that of the limiting loss
            zeros, terms = np.zeros(design.p), self.terms(design)
            origin = zeros if terms.center is None else terms.center
            objective = alpha * terms.change(origin, coef)
        return fit.intercept(design), scale, objective

    def absolute_gap(
        self, design: Design, objective: float, certificate: Certificate, scale: float = 1.0
    ) -> float:
        """The certificate's gap in the objective's units; NaN if there is none."""
        if certificate.gap is None:
            return math.nan
        shape = self.shape.scaled(scale) if self.rule and scale else self.shape
        return certificate.gap * gap_unit(design, shape, objective)

    def path(self, design: Design, alphas: Array, fits: Iterable[Fit]) -> "PathBuilder":
        builder = PathBuilder(alphas, design)
        for alpha, fit in zip(alphas.tolist(), fits, strict=True):
            builder.add(fit, self._numbers(design, fit, alpha))
        return builder


def _with_default(end: Any, default: float) -> Any:
    if isinstance(end, list | tuple):
        return [default if each is None else each for each in end]
    return default if end is None else end


def _support(fit: Fit) -> Index | None:
    """Columns that hold the nonzero coefficients, if listing them saves room."""
    p = len(fit.theta) - 1
    if fit.columns is None and p > 1000 and 4 * np.count_nonzero(used := fit.theta[:-1] != 0) < p:
        return np.flatnonzero(used)
    return fit.columns


class PathBuilder:
    """Keeps sparse coefficients packed, so that the result need not coexist with the work."""

    def __init__(self, alphas: Array, design: Design) -> None:
        self.alphas, self.p, self.names = alphas, design.p, design.names
        self.packed: list[tuple[int, Index, Array]] = []
        self.numbers: list[tuple[float, float, float]] = []
        self.certificates: list[Certificate] = []
        self._coefs: Array | None = None

    def coefs(self) -> Array:
        if self._coefs is None:
            self._coefs = np.zeros((len(self.alphas), self.p))
        return self._coefs

    def add(self, fit: Fit, numbers: tuple[float, float, float]) -> None:
        if (support := _support(fit)) is None:
            self.coefs()[len(self.numbers)] = fit.theta[:-1]
        else:
            support = support[fit.theta[support] != 0]
            self.packed.append((len(self.numbers), support, fit.theta[support]))
        self.numbers.append(numbers)
        self.certificates.append(fit.certificate)

    def build(self) -> Path:
        shape, nonzeros = (len(self.alphas), self.p), sum(len(row[1]) for row in self.packed)
        if self._coefs is None and _SPARSE * (nonzeros + 1000) < shape[0] * shape[1]:
            # NumPy asks for huge pages, so that one coefficient would bring in megabytes of zeros.
            pages = mmap.mmap(-1, 8 * shape[0] * shape[1], access=mmap.ACCESS_COPY)
            self._coefs = np.frombuffer(pages).reshape(shape)
        coefs = self.coefs()
        for row, support, values in self.packed:
            coefs[row, support] = values
        intercepts, scales, objectives = np.array(self.numbers).T.copy()
        certificates = tuple(self.certificates)
        return Path(self.alphas, coefs, intercepts, scales, objectives, certificates, self.names)


def check_alphas(alphas: Any) -> int | Array:
    """A count, or values, which come back descending."""
    if isinstance(alphas, Integral):
        return check_count(alphas, "alphas")
    values = np.atleast_1d(as_floats(alphas, "alphas"))
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"alphas must be a count, or a 1-D array of finite numbers, 0 or more; got {alphas!r}"
        )
    return -np.sort(-values)


def worst(certificates: Sequence[Certificate]) -> Certificate:
    """One certificate that is true of them all."""
    if len(certificates) == 1:
        return certificates[0]
    gaps = [certificate.gap for certificate in certificates if certificate.gap is not None]
    return replace(
        max(certificates, key=lambda c: (not c.converged, c.optimality)),
        optimality=max(certificate.optimality for certificate in certificates),
        gap=max(gaps) if len(gaps) == len(certificates) else None,
        n_iter=max(certificate.n_iter for certificate in certificates),
    )


def warn_unless_converged(
    certificates: Sequence[Certificate],
    tol: float,
    stacklevel: int = 3,
    max_iter: int | None = None,
    each: tuple[str, Sequence[Any]] | None = None,
) -> None:
    """`max_iter` is given if the user can change it. `each` says what the certificates are of: a
    noun, such as "target", and a label for each."""
    failed = [k for k, certificate in enumerate(certificates) if not certificate.converged]
    if not failed:
        return
    reached = worst([certificates[k] for k in failed])
    which = "The fit has"
    if len(certificates) > 1:
        which = f"{len(failed)} of {len(certificates)} fits have"
    if len(certificates) > 1 and each is not None:
        labels = ", ".join(f"{each[1][k]:g}" for k in failed[:_MOST_NAMED])
        more = " and others" * (len(failed) > _MOST_NAMED)
        which = which.replace(" have", f" ({each[0]}{'s' * (len(failed) > 1)} {labels}{more}) have")
    if max_iter is not None and reached.n_iter >= max_iter:
        advice = f"That is the limit: raise max_iter above {max_iter}"
    elif max(reached.optimality, reached.gap or 0) <= TOL:
        advice = f"Rounding allows no more: raise tol to its default, {TOL:g}"
    else:
        advice = (
            "More iterations would not help. Columns may be nearly collinear, or weights far "
            "apart: drop or centre columns, or strengthen the penalty"
        )
    gap = "" if reached.gap is None else f" and gap {reached.gap:.1e}"
    warnings.warn(
        f"{which} not converged: optimality {reached.optimality:.1e}{gap} against tol {tol:.1e}, "
        f"after {reached.n_iter} iterations of {reached.method}. {advice}.",
        ConvergenceWarning,
        stacklevel=stacklevel,
    )
