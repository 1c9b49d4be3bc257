"""The function `stability`: which columns are chosen whatever half of the rows is used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._certify.certificate import Certificates
from .._certify.warning import warn_unless_converged
from .._data.build import build_design
from .._data.products import rows_in_place
from .._data.validation import as_generator, check_count, check_number
from .._kernels import Array, Index
from .._numerics.blas_limits import own_threads
from .._numerics.threads import in_order
from .._problem.model import Model
from .._problem.regularizer import Separable
from .._problem.values import Loss, Penalty
from .._selection.entering import first_to_enter
from ..losses import Squared
from ..penalties import L1

_SQUARED, _L1 = Squared(), L1()
# With fewer entries a path spends its time in Python, and threads would only queue for it.
_THREADED_ENTRIES = 400_000


@dataclass(frozen=True, eq=False)
class Stability:
    """What `stability` returns.

    Attributes
    ----------
    frequencies : ndarray of shape (p,)
        The share of the half-samples that chose each column.
    n_selected : int
    feature_names : tuple or None
        The columns of X, if it was a frame.
    """

    __module__ = "fastreg"

    frequencies: Array
    n_selected: int
    feature_names: tuple[Any, ...] | None = None

    def selected(self, max_false: float = 1) -> Index:
        """The columns whose frequency is at least (1 + n_selected² / (p · max_false)) / 2.

        No more than `max_false` of them are expected to be false, if the false ones are
        exchangeable (Meinshausen and Bühlmann, 2010).
        """
        max_false, p = check_number(max_false, "max_false", ends="()"), len(self.frequencies)
        if (threshold := (1 + self.n_selected**2 / (p * max_false)) / 2) > 1:
            raise ValueError(
                f"max_false={max_false:g} needs a frequency of {threshold:.3g}, which is above 1: "
                f"raise it to {self.n_selected**2 / p:.3g}, or lower n_selected to "
                f"{int((p * max_false) ** 0.5)}"
            )
        return np.flatnonzero(self.frequencies >= threshold - 1e-12)


def stability(
    X: Any,
    y: Any,
    *,
    n_selected: int,
    n_pairs: int = 50,
    loss: Loss = _SQUARED,
    penalty: Penalty = _L1,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    random_state: Any = 0,
) -> Stability:
    """Stability selection, on complementary pairs of half-samples (Shah and Samworth, 2013).

    Each half chooses the first `n_selected` columns ever to enter its path. Those that enter at the
    same alpha go by the size of their coefficients, in the penalty's units.

    Parameters
    ----------
    X, y, loss, penalty, sample_weight, fit_intercept, standardize
        As in `path`. The penalty must set coefficients to zero.
    n_selected : int
    n_pairs : int
        How often the rows are split in two.
    random_state : int, Generator or None

    Returns
    -------
    Stability

    Examples
    --------
    >>> import fastreg as fr, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 200))
    >>> y = 2 * X[:, 3] - 2 * X[:, 7] + rng.normal(size=100)
    >>> fr.stability(X, y, n_selected=8).selected(max_false=1)
    array([3, 7])
    """
    model, count = Model(loss, penalty, standardize), check_count(n_selected, "n_selected")
    pairs, rng = check_count(n_pairs, "n_pairs"), as_generator(random_state)
    design = build_design(X, y, sample_weight, fit_intercept)
    if isinstance(regularizer := model.regularizer(design.p), Separable) and not regularizer.has_l1:
        raise ValueError(f"penalty={penalty!r:.80} drops no column: pass one such as L1()")
    if count > design.p:
        raise ValueError(f"n_selected is {count:,}, but X has only {design.p:,} columns")
    if (half := design.n // 2) < 2:
        raise ValueError(f"X has {design.n} rows of positive weight, and two halves need 4 or more")

    def choices(seed: int) -> list[tuple[Index, Certificates]]:
        order = np.random.default_rng(seed).permutation(design.n)
        halves = np.sort(order[: 2 * half].reshape(2, half))
        return [first_to_enter(model, rows_in_place(design, rows), count) for rows in halves]

    with own_threads(design.n * design.p):
        design.measure()  # which names a bad entry's row as the user numbers it
        run: Any = in_order if design.storage.entries >= _THREADED_ENTRIES else map
        found = [own for pair in run(choices, rng.integers(2**63, size=pairs)) for own in pair]
    warn_unless_converged(Certificates.joined([own for _, own in found]), model.tol)
    times = np.bincount(np.concatenate([chosen for chosen, _ in found]), minlength=design.p)
    return Stability(times / len(found), count, design.names)
