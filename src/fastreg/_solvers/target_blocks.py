"""Work on many targets a block at a time, which bounds the memory and shares it among threads."""

from collections.abc import Callable

import numpy as np

from .._certify.certificate import Certificates
from .._certify.fits import Fits
from .._numerics.blocks import target_blocks
from .._numerics.threads import in_order
from .._problem.problem import Problem


def in_target_blocks(problem: Problem, fit: Callable[[Problem, slice], Fits]) -> Fits:
    """The fits of all targets, given what fits the problem of a slice of them."""
    design, count = problem.design, problem.design.y.shape[1]
    if len(spans := target_blocks(count, design.p)) == 1:
        return fit(problem, spans[0])
    whole = Fits(np.empty((count, design.p + 1)), np.empty(count), Certificates.blank(count))

    def fill(span: slice) -> None:
        part = fit(problem.on(design.target(span)), span)
        whole.thetas[span], whole.objectives[span] = part.thetas, part.objectives
        whole.certificates.records[span] = part.certificates.records

    list(in_order(fill, spans))
    return whole
