"""Judge a solver's raw figures, and hold the verdicts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._factor.column_space import ColumnSpace
from .._kernels import ROUNDING, TINY, Mask

# An objective below this share of the intercept-only one counts as zero.
NEGLIGIBLE = 1e-6
# A floor above this says that optimality is no guide, and must not excuse a gap too.
_MOST_FLOOR = 1e-6


@dataclass(frozen=True)
class Certificate:
    """The computed evidence that a fit is the optimum.

    Attributes
    ----------
    optimality : float
        The largest violation of the optimality conditions, on a scale that units do not affect.
    gap : float or None
        A bound on how far the objective is above its minimum, relative to the objective (or to
        1e-6 of the intercept-only objective, if that is larger). None where no dual point is
        known, as for a loss that is not convex.
    converged : bool
        Whether both are within `tol`, or at the rounding floor of the data.
    rank, condition : int, float or None
        Of the centred, scaled X, where the solver knows them. The condition is that of the
        independent columns.
    method : str
        The algorithm that ran.
    n_iter : int
        Its outer iterations.
    """

    __module__ = "fastreg"

    optimality: float
    gap: float | None
    converged: bool
    rank: int | None
    condition: float | None
    method: str
    n_iter: int


_RECORD = np.dtype({
    "names": ["optimality", "gap", "converged", "rank", "condition", "method", "n_iter"],
    "formats": [float, float, bool, object, object, object, int],
})  # fmt: skip


class Certificates:
    """The certificates of many fits, as one array of records. A gap of None is NaN there."""

    def __init__(self, records: NDArray[np.void]) -> None:
        self.records = records

    @classmethod
    def of(cls, certificates: Iterable[Certificate]) -> Self:
        return cls(np.array([tuple(vars(one).values()) for one in certificates], _RECORD))

    @classmethod
    def blank(cls, *shape: int) -> Self:
        """Records of this shape to be filled in, none of them converged."""
        return cls(np.zeros(shape, _RECORD))

    @classmethod
    def joined(cls, parts: Sequence["Certificates"]) -> Self:
        return cls(np.concatenate([part.records.ravel() for part in parts], dtype=_RECORD))

    @property
    def converged(self) -> Mask:
        return self.records["converged"]

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Certificate]:
        for optimality, gap, *rest in self.records.tolist():
            yield Certificate(optimality, None if math.isnan(gap) else gap, *rest)

    def __getitem__(self, which: Any) -> "Certificates":
        """The certificates that a NumPy index selects; a single one stays in a batch."""
        return Certificates(np.atleast_1d(self.records[which]))

    def worst(self) -> Certificate:
        """One certificate that is true of them all."""
        records = self.records.ravel()
        record = records[np.lexsort((-records["optimality"], records["converged"]))[:1]]
        for name in ("optimality", "gap", "n_iter"):
            record[name] = records[name].max()
        return next(iter(Certificates(record)))


def _larger(first: Any, second: Any) -> Any:
    """As `np.maximum`, which on two plain numbers would take a tenth of a small fit's time."""
    if isinstance(first, float) and isinstance(second, float):
        return second if second > first or second != second else first
    return np.maximum(first, second)


def dual_unit(dual_rms: Any, null_dual: Any) -> Any:
    """The unit of a KKT violation: the duals' size, floored where a perfect fit has none."""
    return _larger(dual_rms, math.sqrt(NEGLIGIBLE) * null_dual + TINY)


def gap_unit(objective: Any, null_objective: Any) -> Any:
    """The unit of a relative gap: the objective, unless that is negligible."""
    return _larger(objective, NEGLIGIBLE * null_objective + TINY)


@dataclass(slots=True)
class Figures:
    """What a solver has measured of one fit as numbers, or of many as arrays. Nothing is scaled."""

    objective: Any
    violation: Any
    """The largest violation of the optimality conditions, in its column's standard deviations."""
    gap: Any
    """A bound on the objective's excess over its minimum; NaN if none is known."""
    dual_rms: Any
    null_objective: Any
    null_dual: Any
    """The objective, and the size of the duals, of a fit of the intercept alone."""
    violation_rounding: Any = 0.0
    objective_rounding: Any = 0.0
    """How much of the violation, and of the objective, the data's rounding could account for."""
    error: float = 0.0
    """Any other relative error that must be within tol, such as that of an estimated scale."""

    @classmethod
    def of_squares(
        cls, squares: Any, penalty: Any, violation: Any, gap: Any, variance: Any
    ) -> Self:
        """The figures of a squared loss, from the mean squared residual and the variance of y."""
        return cls(squares / 2 + penalty, violation, gap, squares**0.5, variance / 2, variance**0.5)

    def optimality(self) -> tuple[Any, Any]:
        """The scaled violation, and its rounding floor."""
        unit = dual_unit(self.dual_rms, self.null_dual)
        return self.violation / unit, ROUNDING + self.violation_rounding / unit

    def allowed_gap(self, tol: float, floor: Any) -> Any:
        """The largest gap that passes, in the objective's units; `floor` is from `optimality`."""
        share = _larger(tol, -_larger(-floor, -_MOST_FLOOR))
        unit = gap_unit(self.objective, self.null_objective)
        return _larger(share * unit, self.objective_rounding)

    def verdict(self, tol: float) -> tuple[Any, Any, Any]:
        """The optimality, the relative gap, and whether both are small enough."""
        optimality, floor = self.optimality()
        gap = _larger(-_larger(-self.gap, -self.objective), 0.0)  # no objective is below zero
        closed = (gap <= self.allowed_gap(tol, floor)) | (gap != gap)
        converged = (optimality <= _larger(tol, floor)) & closed & (self.error <= tol)
        relative = gap / gap_unit(self.objective, self.null_objective)
        return _larger(optimality, self.error), relative, converged


def judge(
    figures: Figures,
    tol: float,
    method: str,
    n_iter: int,
    rank: int | None = None,
    condition: float | None = None,
) -> Certificate:
    """The certificate of one fit."""
    optimality, gap, converged = figures.verdict(tol)
    gap = None if math.isnan(gap) else float(gap)
    return Certificate(float(optimality), gap, bool(converged), rank, condition, method, n_iter)


def judge_all(
    figures: Figures, tol: float, method: str, n_iter: Any, space: ColumnSpace | None = None
) -> Certificates:
    """The certificates of many fits, whose figures are arrays. `space` gives rank and condition."""
    records = np.empty(len(figures.objective), _RECORD)
    records["optimality"], records["gap"], records["converged"] = figures.verdict(tol)
    records["method"], records["n_iter"] = method, n_iter
    if space is not None:
        records["rank"], records["condition"] = space.rank, space.condition
    return Certificates(records)


def with_rank(certificate: Certificate, rank: int | None, condition: float | None) -> Certificate:
    return replace(certificate, rank=rank, condition=condition)


def with_errors(
    certificate: Certificate, tol: float, error: float, gap: float = 0.0
) -> Certificate:
    """The certificate, weakened by a relative `error` and `gap` that its solver could not see."""
    if error <= tol and not gap:
        return certificate
    return replace(
        certificate,
        optimality=max(certificate.optimality, error * (error > tol)),
        gap=None if certificate.gap is None else certificate.gap + gap,
        converged=certificate.converged and max(error, gap) <= tol,
    )
