"""Quantile and Huber fits: the driver of the passes over a Dask collection.

The sufficient statistics give the coordinates, and a first sample gives a start. Several searches,
one for each quantile, then share every pass.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ..._certify.certificate import with_rank
from ..._certify.fits import Fit
from ..._data.dask.blocks import Blocks
from ..._data.dask.statistics import run_of_blocks
from ..._data.design import Design
from ..._data.memory import require_memory
from ..._data.stream.pseudo_rows import PseudoRows, pseudo_rows
from ..._data.stream.sufficient_statistics import SufficientStatistics
from ..._factor.column_space import column_space
from ..._factor.quadratic_form import MatrixForm
from ..._kernels import EPS, Array
from ..._problem.loss import ABSOLUTE, HingeLoss, LossKernel
from ..._problem.problem import Problem
from ..._problem.regularizer import Separable
from ..driver import fit_one, fit_quantiles
from .block_pass import Axes, PassResult, Query, answer_block, merge_results
from .huber import search_huber
from .quantile import search_quantile
from .search import Pilot, Search

# Rows drawn in a pass, for each unknown: at least, and however large they are.
_USUAL_ROWS, _FEWEST_ROWS = 400, 40
# Otherwise a pass draws no more numbers than this (64 MiB).
_MOST_ENTRIES = 1 << 23
# Past this condition, the sketches are fitted in orthogonal coordinates.
_CONDITION = 1e4


@dataclass(slots=True)
class Remote(PseudoRows):
    """Data that has been summarised, and that can be read again."""

    blocks: Blocks


def read_remote(blocks: Blocks, fit_intercept: bool) -> Remote:
    data = pseudo_rows([run_of_blocks(blocks).require_statistics()], fit_intercept)
    return Remote(**{one.name: getattr(data, one.name) for one in fields(data)}, blocks=blocks)


def fit_remote(
    data: Remote, problem: Problem, losses: Sequence[LossKernel]
) -> tuple[Design, list[Fit]]:
    """A fit for each loss, and the design in whose coordinates they are."""
    stats, fit_intercept = data.statistics, data.design.fit_intercept
    order = stats.p + 1
    budget = max(_USUAL_ROWS * order, 2 * math.isqrt(stats.count * order))
    budget = min(budget, max(_MOST_ENTRIES // order, _FEWEST_ROWS * order))
    require_memory(data.design.storage, min(budget, stats.count), order)
    if stats.count <= budget:
        design = _all_rows(data)
        whole = problem.on(design)
        hinges = [loss for loss in losses if isinstance(loss, HingeLoss)]
        return design, fit_quantiles(whole, hinges) if hinges else [fit_one(whole)]

    regularizer = problem.separable if problem.alpha else problem.separable.without_penalty()
    axes = _axes(data, regularizer)
    (first,) = _ask(data.blocks, axes, [Query(losses[0], budget / stats.count)], 0)
    sample = first.drawn
    if fit_intercept:  # the mean of y may be far from all but its outliers
        axes = replace(axes, y_shift=float(np.median(sample.y)))
        sample.y = sample.y - axes.y_shift
        stats = replace(stats, shift=np.append(axes.shift, axes.y_shift), mean=np.zeros(order))
    design = pseudo_rows([stats], fit_intercept).design
    if axes.basis is not None:
        stats, regularizer = _rotated(stats, regularizer, axes.basis, fit_intercept)
    # A certificate takes the farthest row of its design for a bound on all, so its rows lie as far.
    stretch = math.sqrt(max(sample.census[:, -1].max(), 1))
    problem = problem.on(pseudo_rows([stats], fit_intercept, stretch=stretch).design, regularizer)

    pilot = Pilot(sample, budget, math.sqrt(design.moments.y_variance))
    searches = [
        search_quantile(problem.at(problem.alpha, loss), pilot)
        if isinstance(loss, HingeLoss)
        else search_huber(problem, pilot)
        for loss in losses
    ]
    fits = _together(data.blocks, axes.sketched(), searches)
    for fit in fits:
        if axes.basis is not None:
            fit.theta = np.append(axes.basis @ fit.theta[:-1], fit.theta[-1])
        if not regularizer.has_penalty:
            space = column_space(data.design)
            fit.certificate = with_rank(fit.certificate, space.rank, space.condition)
    return design, fits


def _all_rows(data: Remote) -> Design:
    """All the rows as a design in memory, for when they are no more than a sample."""
    p = data.design.p
    axes = Axes(np.zeros(p), 0.0, None, np.zeros((p + 1, 0)))
    drawn = _ask(data.blocks, axes, [Query(ABSOLUTE, 1.0)], 0)[0].drawn
    storage = data.statistics.storage_of(drawn.rows[:, :-1])
    return Design(storage, drawn.y, drawn.weights, data.design.fit_intercept)


def _axes(data: Remote, regularizer: Separable) -> Axes:
    design = data.design
    space = column_space(design, epsilon=EPS if regularizer.has_penalty else None)
    basis, whitener = None, space.basis()
    if not regularizer.has_l1 and (space.rank < design.p or space.condition > _CONDITION):
        # Directions of least norm hold the optimum, with a quadratic penalty or with none.
        basis = space.whitener() if space.rank else np.zeros((design.p, 1))
        whitener = np.eye(basis.shape[1])
    whitener = scipy.linalg.block_diag(whitener, float(design.fit_intercept))
    return Axes(data.origin.x[0], 0.0, basis, whitener)


def _rotated(
    stats: SufficientStatistics, regularizer: Separable, basis: Array, fit_intercept: bool
) -> tuple[SufficientStatistics, Separable]:
    """The statistics and the regularizer in the coordinates of the basis."""
    both, zeros = scipy.linalg.block_diag(basis, 1.0), np.zeros(basis.shape[1])
    shift, root = (not fit_intercept) * stats.shift @ both, stats.root @ both
    rotated = Separable.ridge(zeros)
    if regularizer.has_quadratic:
        rotated = Separable.of(zeros, MatrixForm((basis.T * regularizer.l2) @ basis, zeros))
    return replace(stats, shift=shift, mean=0 * shift, root=root, single=zeros > 0), rotated


def _ask(blocks: Blocks, axes: Axes, queries: list[Query], passes: int) -> list[PassResult]:
    def task_for(number: int) -> Any:
        own = [replace(q, extra=q.extra[number : number + 1]) for q in queries]
        return partial(answer_block, axes, own, (passes, number))

    return blocks.reduce(task_for, merge_results)


def _together(blocks: Blocks, axes: Axes, searches: list[Search]) -> list[Fit]:
    """Run the searches to their fits, with one pass for each round of their queries."""
    queries, passes = dict(enumerate(map(next, searches))), 0
    fits: dict[int, Fit] = {}
    while queries:
        passes += 1
        results = _ask(blocks, axes, list(queries.values()), passes)
        for k, result in zip(list(queries), results, strict=True):
            try:
                queries[k] = searches[k].send(result)
            except StopIteration as end:
                fits[k] = end.value[0]
                del queries[k]
    return [fits[k] for k in range(len(searches))]
