"""Tell the user of fits that have not converged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._problem.model import TOL
from .._warn import warn
from .certificate import Certificate, Certificates

_MOST_NAMED = 10


def warn_unless_converged(
    certificates: Certificates | Certificate,
    tol: float,
    max_iter: int | None = None,
    each: tuple[str, Sequence[Any]] | None = None,
) -> None:
    """Issue one `ConvergenceWarning` for all failed fits. `max_iter` is given if the user can
    change it. `each` names the fits: a noun, such as "target", and a label for each."""
    if isinstance(certificates, Certificate):
        if certificates.converged:
            return
        certificates = Certificates.of([certificates])
    if not len(failed := np.flatnonzero(~certificates.converged)):
        return
    worst = certificates[failed].worst()
    which = "The fit has"
    if len(certificates) > 1:
        which = f"{len(failed)} of {len(certificates)} fits have"
    if len(certificates) > 1 and each is not None:
        labels = ", ".join(f"{each[1][k]:g}" for k in failed[:_MOST_NAMED])
        more = " and others" * (len(failed) > _MOST_NAMED)
        which = which.replace(" have", f" ({each[0]}{'s' * (len(failed) > 1)} {labels}{more}) have")
    if max_iter is not None and worst.n_iter >= max_iter:
        advice = f"That is the limit: raise max_iter above {max_iter}"
    elif max(worst.optimality, worst.gap or 0) <= TOL:
        advice = f"Rounding allows no more: raise tol to its default, {TOL:g}"
    else:
        advice = (
            "More iterations would not help. Columns may be nearly collinear, or weights far "
            "apart: drop or centre columns, or strengthen the penalty"
        )
    gap = "" if worst.gap is None else f" and gap {worst.gap:.1e}"
    warn(
        f"{which} not converged: optimality {worst.optimality:.1e}{gap} against tol {tol:.1e}, "
        f"after {worst.n_iter} iterations of {worst.method}. {advice}.",
        ConvergenceWarning,
    )
