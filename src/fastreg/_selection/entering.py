"""The order in which columns enter a path."""

import numpy as np

from .._certify.certificate import Certificates
from .._data.design import Design
from .._data.products import standardizing_units
from .._kernels import Index
from .._problem.model import Model
from .._solvers.driver import fit_path, pose
from .._solvers.grid import alpha_grid

_ALPHAS, _RATIO = 100, 1e-3
# Where one column or one effect dwarfs the others, the path goes on, to so many times its length.
_MOST_LENGTHS = 3


def first_to_enter(model: Model, design: Design, count: int) -> tuple[Index, Certificates]:
    """The first `count` columns to enter, or all that do; and the certificates of the fits."""
    problem, chosen, seen = pose(model, design), dict[int, None](), []
    alphas = alpha_grid(problem, _ALPHAS, _RATIO)
    most_entering = min(design.n - design.offsets, int(np.count_nonzero(design.column_std)))
    lengths = (k for k in range(_MOST_LENGTHS) if not k or len(chosen) < most_entering)
    units = standardizing_units(design) if model.standardize else 1.0
    for fits in (own for k in lengths for own in fit_path(problem, alphas * _RATIO**k)):
        for k, theta in enumerate(fits.full_thetas(design.p)):
            used = np.flatnonzero(sizes := np.abs(theta[:-1]) * units)
            chosen |= dict.fromkeys(used[np.argsort(-sizes[used], kind="stable")].tolist())
            seen.append(fits.certificates[k])
            if len(chosen) >= count:
                break
        if len(chosen) >= count:
            break
    return np.array(list(chosen)[:count], dtype=np.intp), Certificates.joined(seen)
