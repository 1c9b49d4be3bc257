"""Exact leave-one-out residuals of ridge fits, without refitting.

Leaving a row out divides its residual by 1 − leverage. In the coordinates of spectrum.py both are
one matrix product for all alphas. The few rows for which that would lose digits are refitted.
Alphas here are on Ridge's scale, on which a fit without a row keeps the same alpha.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.design import Design
from .._data.first_pass import centred_targets
from .._data.memory import require_memory
from .._data.products import centred_response, standardizing_units, with_intercept
from .._factor.column_space import penalised_space
from .._factor.path_products import PathProducts
from .._factor.quadratic_form import QuadraticForm
from .._factor.resolvent import thin_factors
from .._factor.spectrum import ColumnSpectrum, RowSpectrum, spectrum
from .._factor.tridiagonal import ColumnTridiagonal, RowTridiagonal, decomposition
from .._kernels import EPS, Array, Index, Mask
from .._kernels.left_out import TallResiduals
from .._numerics import linalg
from .._numerics.threads import in_order
from .._problem.model import Model
from .._problem.problem import Problem
from .._solvers.columns_in_use import columns_in_use
from .._solvers.costs import is_huge, suits_spectrum
from .._solvers.driver import pose
from .._solvers.monitor import Monitor
from .._solvers.targets import fit_targets


class _Piece(NamedTuple):
    rows: slice
    residuals: Array
    """Of shape (targets, rows, alphas)."""
    inexact: Mask
    """The rows that must be refitted."""
    targets: slice = slice(None)


# Closer than this to a leverage of 1, the division would cost more than four digits.
_LEAST_DIVISOR = 1e-4
# For wide X, the least 1 − leverage as a share of its mean over the rows.
_LEAST_SHARE = 1e-5
# A part this small in the dependence among rows is rounding; it is cleared, down to this divisor.
_APART, _LEAST_CLEARED_DIVISOR = 1e-13, 1e-10
# A row that changes a column's variance by more than this share would iterate slowly.
_MOST_CHANGE = 0.25
# More multiply-adds than this in refits would take many minutes; a fit has some overhead too.
_MOST_WORK, _FIT_OVERHEAD = 5e12, 1e7
_FEW_REFITS = 200
_PIECE_ENTRIES = 1 << 20


class LeaveOneOut:
    def __init__(self, model: Model, problem: Problem, alphas: Array, monitor: Monitor) -> None:
        self.model, self.design, self.alphas, self.monitor = model, problem.design, alphas, monitor
        if self.design.n < 2:
            raise ValueError("leave-one-out needs 2 or more rows, but X has 1 sample")
        used = columns_in_use(problem)
        self.in_use = problem if used is None else used.part_of(problem)
        design = self.in_use.design
        if is_huge(design):
            side = min(design.n, design.p)
            require_memory(design.storage, 4 * side, side, "pass cv=5 or another number of folds")
        wide = design.n <= design.p + 1
        self.refits_all = self.in_use.regularizer.is_bounded or (model.standardize and wide)
        self.decomposes = not (self.refits_all or model.standardize)
        """Whether it needs a decomposition of X, which the fits on all rows can share."""
        if self.refits_all:
            self._require_time(design.n)

    def _require_time(self, refits: int) -> None:
        n, p, k = self.design.n, self.design.p, len(self.alphas)
        if refits * (n * p * (min(n, p) + k) + k * _FIT_OVERHEAD) > _MOST_WORK:
            raise ValueError(
                f"leave-one-out would take {refits:,} refits of X ({n:,} × {p:,}), since there "
                "is no shortcut with bounds, with standardize where single rows sway a column's "
                "variance, or for rows with a leverage of nearly 1: pass cv=5 or another number "
                "of folds"
            )

    def residuals(self) -> Iterator[tuple[Index, slice, Array]]:
        """Rows, a slice of the targets, and their residuals of shape (targets, rows, alphas)."""
        everything = np.arange(self.design.n)
        to_refit = [everything] if self.refits_all else []
        for place, residuals, inexact, targets in () if self.refits_all else self._pieces():
            rows = everything[place]
            if inexact.any():
                to_refit += [] if targets.start else [rows[inexact]]
                rows, residuals = rows[~inexact], residuals[:, ~inexact]
            yield rows, targets, residuals
        if to_refit:
            rows = np.concatenate(to_refit)
            if self.model.standardize or len(rows) > _FEW_REFITS:
                self._require_time(len(rows))
            yield rows, slice(None), np.stack(list(in_order(self._refit, rows.tolist())), axis=1)

    def _pieces(self) -> Iterator[_Piece]:
        design, form = self.in_use.design, self.in_use.regularizer.quadratic
        alphas, many = self.alphas / design.weights.mass, suits_spectrum(design)
        if self.model.standardize:
            return _restandardized(design, np.atleast_2d(centred_response(design)), form, alphas)
        least = float(alphas.min())
        axes = (spectrum if many else decomposition)(design, form, least)
        if isinstance(axes, RowTridiagonal):
            return iter([_from_duals(design, axes, alphas)])
        if isinstance(axes, ColumnTridiagonal):
            return _from_tridiagonal(design, axes, alphas)
        if isinstance(axes, RowSpectrum):
            return _wide(design, axes, alphas)
        assert isinstance(axes, ColumnSpectrum)
        return (_tall_targets if many else _tall)(design, axes, alphas)

    def _refit(self, row: int) -> Array:
        """The row's residuals, of shape (targets, alphas), from fits to the other rows."""
        train = self.design.take(np.delete(np.arange(self.design.n), row))
        test, targets = self.design.take(np.array([row])), self.design.y.size // self.design.n
        alphas = np.outer(self.alphas / train.weights.mass, np.ones(targets))
        fits = fit_targets(pose(self.model, train, n_alphas=len(alphas)), alphas)
        self.monitor.seen.append(fits.certificates)
        thetas = test.coordinates.rebase(fits.thetas.swapaxes(0, 1), train)
        residuals: Array = (test.y[0] - test.y_shift) - thetas @ test.rows(np.array([0]))[0]
        return residuals.T


def _divisors(design: Design, place: slice, leverages: Array) -> tuple[Array, Mask]:
    """One minus the leverages, which are given per unit of weight, and the rows too near zero."""
    given = design.weights.of(place)
    shares = (1 if given is None else given[:, None]) / design.weights.total
    divisors = 1 - shares * (design.fit_intercept + leverages)
    inexact = divisors[:, -1] < _LEAST_DIVISOR
    divisors[inexact] = 1
    return divisors, inexact


def _in_blocks(
    products: PathProducts, tiles: Iterator[tuple[slice, Array, Array, Mask]], design: Design | None
) -> Iterator[_Piece]:
    """The residuals of each tile (its rows, scores, divisors and inexact rows), by blocks of
    targets. The `products` are fitted values of the `design`'s y, or without one, residuals."""

    def piece(
        place: slice, scores: list[Array], divisors: Array, inexact: Mask, targets: slice
    ) -> _Piece:
        y = None
        if design is not None:
            shift, mean = design.moments.y_shift[targets], design.moments.y_mean[targets]
            y = centred_targets(design.y[place, targets], shift, mean)
        residuals = products.of(scores, targets, y)
        residuals *= 1 / divisors
        return _Piece(place, residuals, inexact, targets)

    for place, scores, divisors, inexact in tiles:
        of_block = partial(piece, place, products.prepared(scores), divisors, inexact)
        yield from in_order(of_block, products.blocks)


def _tall_targets(design: Design, axes: ColumnSpectrum, alphas: Array) -> Iterator[_Piece]:
    """The residuals of a tall X with many targets, by large matrix products."""
    gram, penalty = axes.gram_eigenvalues, axes.penalty_eigenvalues
    fitted_shares = gram[:, None] / (gram[:, None] + penalty[:, None] * alphas)
    directions, projections = (axes.directions * axes.whitening).T, axes.projections(design)
    projections *= axes.whitening
    products = PathProducts(gram, penalty, alphas, projections)
    times, centre = design.storage.multiplier(directions), directions @ design.moments.mean

    def tile(place: slice) -> tuple[slice, Array, Array, Mask]:
        scores = times(place.start, place.stop).T - centre
        return place, scores, *_divisors(design, place, scores**2 @ fitted_shares)

    return _in_blocks(products, in_order(tile, products.tiles(design.n)), design)


def _from_tridiagonal(design: Design, axes: ColumnTridiagonal, alphas: Array) -> Iterator[_Piece]:
    """The residuals of a tall X with a few targets and many columns."""
    projections = np.atleast_2d(axes.projections(design))
    y = np.atleast_2d(centred_response(design))
    coordinates = np.array([axes.shrunk(own, alphas).T for own in projections])
    times = design.storage.multiplier(axes.directions.T)
    centre = design.moments.mean @ axes.directions

    def piece(span: tuple[int, int]) -> _Piece:
        place, scores = slice(*span), times(*span).T - centre
        divisors, inexact = _divisors(design, place, axes.form.inverse_forms(alphas, scores))
        return _Piece(place, (y[:, place, None] - scores @ coordinates) / divisors, inexact)

    return in_order(piece, design.storage.tile_spans(design.p))


def _tall(design: Design, axes: ColumnSpectrum, alphas: Array) -> Iterator[_Piece]:
    """The residuals of a tall X with a few targets, in one compiled pass."""
    responses = np.atleast_2d(centred_response(design))
    gram, penalty = axes.gram_eigenvalues, axes.penalty_eigenvalues
    factors = thin_factors(gram, penalty, alphas, design.n)
    inverse, right = factors or (1 / (gram[:, None] + penalty[:, None] * alphas), None)
    projections = np.atleast_2d(axes.projections(design))
    coordinates = np.einsum("tj,jk->jtk", projections, inverse, order="C")
    coordinates = coordinates.reshape(len(inverse), len(responses) * inverse.shape[1])
    residuals = TallResiduals(
        design.storage.rows, np.ascontiguousarray(design.moments.mean),
        np.ascontiguousarray(responses), design.weights.root_shares() ** 2, design.fit_intercept,
        _LEAST_DIVISOR, linalg.product(axes.directions, coordinates), axes.directions, inverse,
        right,
    )  # fmt: skip
    height = _PIECE_ENTRIES // 8 // max(len(responses) * len(alphas), design.p // 4)
    height = min(max(height, 64), 8192)

    def piece(start: int) -> _Piece:
        stop = min(start + height, design.n)
        return _Piece(slice(start, stop), *residuals.of(start, stop))

    return in_order(piece, range(0, design.n, height))


def _from_duals(design: Design, axes: RowTridiagonal, alphas: Array) -> _Piece:
    """Each row's dual, over its entry on the diagonal of (XXᵀ + alpha I)⁻¹: see `_wide`."""
    projections = np.atleast_2d(axes.projections(design))
    duals = axes.shrunk(np.tile(projections, (len(alphas), 1)), np.repeat(alphas, len(projections)))
    divisor = axes.form.inverse_forms(alphas, axes.basis)
    inexact = (divisor < _LEAST_SHARE * divisor.mean(axis=0)).any(axis=1)
    inexact |= np.einsum("ij,ij->i", axes.basis, axes.basis) < _LEAST_DIVISOR**2
    divisor *= axes.side.roots[:, None]
    divisor[inexact] = 1
    by_target = duals.reshape(len(alphas), len(projections), -1).transpose(1, 2, 0)
    return _Piece(slice(None), np.divide(by_target, divisor, order="C"), inexact)


def _wide(design: Design, axes: RowSpectrum, alphas: Array) -> Iterator[_Piece]:
    """The residuals of a wide X, where a leverage may be near 1.

    Residual and 1 − leverage are both sums of what is not fitted, so neither cancels. But their
    rounding is the same for all rows, and swamps those with a far smaller 1 − leverage than usual.
    """
    left, roots = axes.basis, axes.side.roots
    unfitted = alphas / (axes.values[:, None] + alphas)
    projections = np.atleast_2d(centred_response(design) * roots) @ left
    products = PathProducts(axes.values, np.ones(len(unfitted)), alphas, projections, True)
    least, null = _LEAST_SHARE * unfitted.sum(axis=0) / len(left), axes.values == 0
    # Dependent rows have a large 1 − leverage at any alpha, which need not swamp the other rows.
    least_apart = _LEAST_SHARE * unfitted[~null].sum(axis=0) / len(left)
    least_apart = np.minimum(np.maximum(least_apart, _LEAST_CLEARED_DIVISOR), least)

    def tile(place: slice) -> tuple[slice, Array, Array, Mask]:
        part = left[place].copy(order="K")
        apart = np.linalg.norm(part[:, null], axis=1) < _APART
        part[np.ix_(apart, null)] = 0
        squares = part**2
        one_minus_leverage = squares @ unfitted
        inexact = (one_minus_leverage < np.where(apart[:, None], least_apart, least)).any(axis=1)
        inexact |= squares.sum(axis=1) < _LEAST_DIVISOR**2
        one_minus_leverage *= roots[place, None]
        one_minus_leverage[inexact] = 1
        return place, part, one_minus_leverage, inexact

    return _in_blocks(products, in_order(tile, products.tiles(len(left))), None)


def _restandardized(
    design: Design, responses: Array, form: QuadraticForm, alphas: Array
) -> Iterator[_Piece]:
    """The residuals when each fit standardises the columns on its own rows.

    Without a row, each variance, and so each penalty weight, changes by a small share δ. With H the
    penalised Gram matrix, P the penalty's diagonal and c the row's effective share, the
    coefficients move by the d that solves (H − c·xxᵀ) d = −c·r·x − P·δ·(coef + d). Iterating on the
    right-hand side contracts by the largest |δ|.
    """
    shares, cross = design.weights.root_shares() ** 2, np.atleast_2d(design.moments.cross)
    centred = with_intercept(design)
    offset = (design.coordinates.centre - centred.moments.shift) - centred.moments.mean
    varies, variance = centred.column_std > 0, standardizing_units(design) ** 2
    solvers: list[tuple[Array, Array, Array]] = []
    require_memory(design.storage, len(alphas) * design.p, design.p, "pass cv=5, or fewer alphas")
    for alpha in alphas.tolist():
        whitener = penalised_space(design, form, alpha).whitener()
        coefs = cross @ whitener @ whitener.T
        solvers.append((whitener @ whitener.T, coefs, alpha * form.diagonal))

    def piece(place: slice, tile: Array) -> _Piece:
        share = shares[place, None]
        rest = np.maximum(1 - share, EPS)
        change = varies * share / rest * (1 - (tile + offset) ** 2 / variance / rest)
        inexact = np.abs(change).max(axis=1) > _MOST_CHANGE
        change[inexact] = 0
        rest = rest if design.fit_intercept else np.ones_like(rest)
        residuals = np.empty((len(responses), len(tile), len(alphas)))
        for k, (inverse, coefs, penalty) in enumerate(solvers):
            solved = tile @ inverse
            one_minus_leverage = rest - share * (solved * tile).sum(axis=1, keepdims=True)
            inexact |= one_minus_leverage[:, 0] < _LEAST_DIVISOR
            gain = np.zeros_like(one_minus_leverage)
            np.divide(share, one_minus_leverage, out=gain, where=~inexact[:, None])
            solve = _without_row(inverse, solved, gain)
            for out, y, coef in zip(residuals, responses, coefs, strict=True):
                residual = y[place, None] - tile @ coef[:, None]
                first = -gain * residual * solved
                move = _fixed_point(solve, first, penalty * change, coef, variance)
                out[:, k] = (residual[:, 0] - (tile * move).sum(axis=1)) / rest[:, 0]
        return _Piece(place, residuals, inexact)

    return design.tiles(piece)


def _without_row(inverse: Array, solved: Array, gain: Array) -> Callable[[Array], Array]:
    """A function that applies each row's own (H − c·xxᵀ)⁻¹, by the Sherman–Morrison formula."""
    return lambda right: right @ inverse + gain * (solved * right).sum(1, keepdims=True) * solved


def _fixed_point(
    solve: Callable[[Array], Array], first: Array, extra: Array, coef: Array, variance: Array
) -> Array:
    move, step, size = first.copy(), coef + first, float(coef**2 @ variance)
    while (step := -solve(extra * step)).any():
        move += step
        if not (step**2 @ variance).max() > (1e3 * EPS) ** 2 * size:
            break
    return move
