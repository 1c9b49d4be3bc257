"""Quantile and Huber fits: from the summary, coordinates; from a sample, a start; then searches.

Several searches, one for each quantile, share every pass.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ..._data import Design
from ..._data.dask.blocks import Blocks
from ..._data.dask.summaries import run_of_blocks
from ..._data.stream.pseudo_rows import Condensed, condense
from ..._data.stream.sufficient_statistics import Summary
from ..._factor.column_space import column_space
from ..._kernels import EPS, Array
from ..._problem.loss import ABSOLUTE, HINGE, Shape
from ..._problem.problem import Fit, Problem, Terms
from ..driver import fit_one, fit_quantiles
from .block_pass import Axes, Query, Survey, merge_surveys, survey_block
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
class Remote(Condensed):
    """Data that has been summarised, and that can be read again."""

    blocks: Blocks


def read_remote(blocks: Blocks, fit_intercept: bool) -> Remote:
    data = condense([run_of_blocks(blocks).weighty()], fit_intercept)
    return Remote(**{one.name: getattr(data, one.name) for one in fields(data)}, blocks=blocks)


def fit_remote(data: Remote, problem: Problem, shapes: list[Shape]) -> tuple[Design, list[Fit]]:
    """A fit for each loss, and the design in whose coordinates they are."""
    summary, fit_intercept = data.summary, data.design.fit_intercept
    order = summary.p + 1
    budget = max(_USUAL_ROWS * order, 2 * math.isqrt(summary.count * order))
    budget = min(budget, max(_MOST_ENTRIES // order, _FEWEST_ROWS * order))
    data.design.require_room(min(budget, summary.count), order)
    if summary.count <= budget:
        design = _all_rows(data)
        whole = problem.with_(design, problem.terms)
        hinges = shapes[0].family == HINGE
        return design, fit_quantiles(whole, shapes) if hinges else [fit_one(whole)]

    terms = problem.terms if problem.alpha else problem.terms.bounds_only()
    axes = _axes(data, terms)
    (first,) = _ask(data.blocks, axes, [Query(shapes[0], budget / summary.count)], 0)
    sample = first.drawn
    if fit_intercept:  # the mean of y may be far from all but its outliers
        axes = replace(axes, y_shift=float(np.median(sample.y)))
        sample.y = sample.y - axes.y_shift
        summary = replace(summary, shift=np.append(axes.shift, axes.y_shift), mean=np.zeros(order))
    design = condense([summary], fit_intercept).design
    if axes.basis is not None:
        summary, terms = _rotated(summary, terms, axes.basis, fit_intercept)
    # A certificate takes the farthest row of its design for a bound on all, so they reach as far.
    reach = math.sqrt(max(sample.census[:, -1].max(), 1))
    problem = problem.with_(condense([summary], fit_intercept, stretch=reach).design, terms)

    pilot = Pilot(sample, budget, math.sqrt(design.margins.y_variance))
    searches = [
        search_quantile(problem.at(problem.alpha, shape), pilot)
        if shape.family == HINGE
        else search_huber(problem, pilot)
        for shape in shapes
    ]
    fits = _together(data.blocks, axes, searches)
    for fit in fits:
        if axes.basis is not None:
            fit.theta = np.append(axes.basis @ fit.theta[:-1], fit.theta[-1])
        if not (terms.has_l1 or terms.curved):
            space = column_space(data.design)
            fit.certificate = replace(fit.certificate, rank=space.rank, condition=space.condition)
    return design, fits


def _all_rows(data: Remote) -> Design:
    """For when they are no more than a sample."""
    p = data.design.p
    axes = Axes(np.zeros(p), 0.0, None, np.zeros((p + 1, 0)))
    drawn = _ask(data.blocks, axes, [Query(ABSOLUTE, 1.0)], 0)[0].drawn
    storage = data.summary.storage_of(drawn.rows[:, :-1])
    return Design(storage, drawn.y, drawn.weights, data.design.fit_intercept)


def _axes(data: Remote, terms: Terms) -> Axes:
    design = data.design
    space = column_space(design, epsilon=EPS if terms.has_l1 or terms.curved else None)
    basis, whitener = None, space.basis()
    if not terms.has_l1 and (space.rank < design.p or space.condition > _CONDITION):
        # Directions of least norm hold the optimum, with a quadratic penalty or with none.
        basis = space.whitener() if space.rank else np.zeros((design.p, 1))
        whitener = np.eye(basis.shape[1])
    whitener = scipy.linalg.block_diag(whitener, float(design.fit_intercept))
    return Axes(data.origin.x[0], 0.0, basis, whitener)


def _rotated(
    summary: Summary, terms: Terms, basis: Array, fit_intercept: bool
) -> tuple[Summary, Terms]:
    """In the coordinates of the basis."""
    both, zeros = scipy.linalg.block_diag(basis, 1.0), np.zeros(basis.shape[1])
    shift, root = (not fit_intercept) * summary.shift @ both, summary.root @ both
    rotated = Terms.ridge(zeros)
    if terms.curved:
        rotated.matrix, rotated.center = (basis.T * terms.l2) @ basis, zeros
    return replace(summary, shift=shift, mean=0 * shift, root=root, single=zeros > 0), rotated


def _ask(blocks: Blocks, axes: Axes, queries: list[Query], passes: int) -> list[Survey]:
    def task_for(number: int) -> Any:
        own = [replace(q, extra=q.extra[number : number + 1]) for q in queries]
        return partial(survey_block, axes, own, (passes, number))

    return blocks.reduce(task_for, merge_surveys)


def _together(blocks: Blocks, axes: Axes, searches: list[Search]) -> list[Fit]:
    queries, passes = dict(enumerate(map(next, searches))), 0
    fits: dict[int, Fit] = {}
    while queries:
        passes += 1
        surveys = _ask(blocks, axes, list(queries.values()), passes)
        for k, survey in zip(list(queries), surveys, strict=True):
            try:
                queries[k] = searches[k].send(survey)
            except StopIteration as end:
                fits[k] = end.value[0]
                del queries[k]
    return [fits[k] for k in range(len(searches))]
