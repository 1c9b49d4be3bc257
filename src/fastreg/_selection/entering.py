"""The order in which columns enter a path."""

import numpy as np

from .._certify.certificate import Certificates
from .._data.design import Design
from .._data.products import standardizing_units
from .._kernels import Index
from .._problem.model import Model
from .._solvers.driver import fit_path, pose
from .._solvers.grid import alpha_grid

_ALPHAS = 100


def first_to_enter(model: Model, design: Design, count: int) -> tuple[Index, Certificates]:
    """So many columns, or all that the usual path lets in; and the certificates of its fits."""
    problem, chosen, seen = pose(model, design), dict[int, None](), []
    alphas = alpha_grid(problem, _ALPHAS)
    units = standardizing_units(design) if model.standardize else 1.0
    for fits in fit_path(problem, alphas):
        for k, theta in enumerate(fits.full_thetas(design.p)):
            used = np.flatnonzero(sizes := np.abs(theta[:-1]) * units)
            chosen |= dict.fromkeys(used[np.argsort(-sizes[used], kind="stable")].tolist())
            seen.append(fits.certificates[k])
            if len(chosen) >= count:
                break
        if len(chosen) >= count:
            break
    return np.array(list(chosen)[:count], dtype=np.intp), Certificates.joined(seen)
