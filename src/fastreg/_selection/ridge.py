"""Score a ridge path for one or many targets, as scikit-learn's `RidgeCV` does.

Alphas are on Ridge's scale: each fit divides them by the total weight of its own rows. With many
targets no path of coefficients is formed: the scores come from the spectrum of X, and each target
is then fitted at its chosen alpha alone.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._certify.certificate import Certificates
from .._data.build import Data
from .._data.design import Design
from .._data.memory import fits_in_memory
from .._factor.spectrum import spectrum
from .._kernels import Array, Index
from .._kernels.left_out import error_sums
from .._problem.model import TOL, Model
from .._problem.problem import Problem
from .._solvers import costs
from .._solvers.driver import pose
from .._solvers.least_squares.ridge_path import ridge_fits
from .._solvers.monitor import Monitor
from .._solvers.plan import plan
from .._solvers.targets import TargetFits, fit_targets
from .curve import Curve, unit_of
from .folds import Fold, Folds
from .held_out import ridge_errors, squared_errors
from .leave_one_out import LeaveOneOut
from .target_paths import PathRecipe

# From coefficients (targets, p), intercepts (targets,), alpha and held-out rows, to a score: one
# for each target, or one for them all.
Scorer = Callable[[Array, Array, float, Index], Any]

# Where a fold is fitted by iteration, this leaves its score good to about 1e-9.
_FOLD_TOL = 1e-6


class Chosen(NamedTuple):
    """The fit of each target at its alpha."""

    coefs: Array
    intercepts: Array
    certificates: Certificates


class RidgeSearch:
    def __init__(self, data: Data, model: Model, alphas: Array, monitor: Monitor) -> None:
        self.data, self.model, self.alphas, self.monitor = data, model, alphas, monitor
        self.fits: TargetFits | None = None
        """The fits on all rows at every alpha, once `path_fits` has been asked for them."""
        self._whole: Problem | None = None

    def _posed(self, design: Design) -> Problem:
        return pose(self.model, design, n_alphas=len(self.alphas))

    @property
    def whole(self) -> Problem:
        """The problem on all rows."""
        self._whole = self._whole or self._posed(self.data.design)
        return self._whole

    def _fits(self, problem: Problem, decomposed: bool = False) -> TargetFits:
        alphas = np.outer(self.alphas / problem.design.weights.mass, np.ones(self.data.targets))
        return fit_targets(problem, alphas, None, self.monitor.record, decomposed)

    def path_fits(self, decomposed: bool = False) -> TargetFits:
        self.fits = self.fits or self._fits(self.whole, decomposed)
        return self.fits

    def _is_spectral(self, problem: Problem) -> bool:
        """Whether there are many targets, and a spectrum of X gives all their fits."""
        design, regularizer = problem.design, problem.separable
        plain = regularizer.l2.all() and not regularizer.is_bounded and self.alphas.all()
        has_memory = fits_in_memory(design.storage, 4 * min(design.n, design.p), design.p)
        return bool(costs.suits_spectrum(design) and plain and has_memory)

    def _skips_path(self) -> bool:
        """Whether the fits at every alpha would take more memory than their `PathRecipe`."""
        design, targets = self.data.design, self.data.targets
        recipe = min(design.n, design.p) * (design.p + targets)
        large = targets * len(self.alphas) * design.p > max(2 * recipe, costs.LARGE_PATH)
        return large and self._is_spectral(self.whole)

    def recipe(self) -> PathRecipe:
        return PathRecipe.of(self.whole, self.alphas)

    def chosen(self, places: Index) -> Chosen:
        """The fit of each target at its own alpha, whose index in `alphas` is in `places`."""
        if self.fits is not None:
            own = np.arange(len(places)), places
            fits = self.fits
            return Chosen(
                fits.thetas[own][:, :-1].copy(), fits.intercepts[own], fits.certificates[own]
            )
        design, alphas = self.whole.design, self.alphas / self.whole.design.weights.mass
        axes = spectrum(design, self.whole.regularizer.quadratic, float(alphas.min()))
        (found,) = ridge_fits(self.whole, alphas[places][None], axes)
        chosen = Chosen(found.thetas[:, :-1].copy(), found.intercepts(design), found.certificates)
        if len(bad := np.flatnonzero(~found.certificates.converged)):
            part = design.target(bad if len(bad) > 1 else int(bad[0]))
            fits = fit_targets(self.whole.on(part), alphas[places[bad]][None])
            chosen.coefs[bad] = fits.thetas[:, 0, :-1]
            chosen.intercepts[bad] = fits.intercepts[:, 0]
            chosen.certificates.records[bad] = fits.certificates.records[:, 0]
        self.monitor.seen.append(chosen.certificates)
        self.monitor.skip(len(places) * len(alphas))
        return chosen

    def left_out_residuals(self) -> Iterator[tuple[Index, slice, Array]]:
        """`LeaveOneOut.residuals`, whose rows are numbered among those of positive weight."""
        method = LeaveOneOut(self.model, self.whole, self.alphas, self.monitor)
        if not self._skips_path():
            self.path_fits(method.decomposes)
        return method.residuals()

    def over_folds(self, splits: list[Any], scorer: Scorer | str, per_target: bool) -> Curve:
        """The curve of minus the held-out score. `scorer` may be "r2" or "mse"."""
        probe = self.model.problem(self.data.design)
        n_fits = max(len(self.alphas), min(len(splits), costs.SPECTRAL_ALPHAS))
        folds = Folds(self.data, splits, plan(probe, n_fits, self.data.targets).needs_gram)

        def on_all_rows() -> None:
            if not self._skips_path():
                self.path_fits()

        def on_fold(fold: Fold) -> Array:
            problem = self._posed(fold.train)
            problem.tol = max(problem.tol, _FOLD_TOL) if problem.tol >= TOL else problem.tol
            if not isinstance(scorer, str):
                return -self._scores(scorer, self._fits(problem), fold.test_rows).T
            errors = self._errors(problem, fold.test)
            scores = errors if scorer == "mse" else -_r_squared(fold.test, errors)
            return scores if per_target else scores.mean(axis=0)

        return Curve.over(folds.run(on_fold, on_all_rows), folds.independent_count())

    def _errors(self, problem: Problem, test: Design) -> Array:
        """The held-out mean squared errors, with a row for each target."""
        if self._is_spectral(problem):
            errors = ridge_errors(problem, test, self.alphas / problem.design.weights.mass)
            self.monitor.skip(errors.size)
            return errors
        thetas = self._fits(problem).thetas
        batches = thetas if test.y.ndim == 1 else thetas.swapaxes(0, 1)
        errors = squared_errors((test, test.coordinates.rebase(t, problem.design)) for t in batches)
        return errors.reshape(-1, len(thetas)).T

    def _scores(self, scorer: Scorer, fits: TargetFits, rows: Index) -> Array:
        rows = rows if self.data.kept is None else self.data.kept[rows]
        by_alpha = fits.thetas[..., :-1].swapaxes(0, 1), fits.intercepts.T, self.alphas.tolist()
        return np.array([scorer(*fit, rows) for fit in zip(*by_alpha, strict=True)])


def _r_squared(test: Design, errors: Array) -> Array:
    """R² on the held-out rows, from mean squared errors with a row for each target."""
    if test.n < 2:
        raise ValueError(
            "cv holds out a single row, on which R² is not defined: use cv=None for leave-one-out, "
            "or scoring='neg_mean_squared_error'"
        )
    shifted = np.atleast_2d((test.y - test.y[0]).T)
    shifted -= test.weights.average(shifted)[:, None]
    variance = test.weights.average(shifted**2)[:, None]
    return 1 - np.divide(errors, variance, out=1.0 * (errors != 0), where=variance > 0)


class SquaredErrorSums:
    """Adds up leave-one-out squared errors, for each target and for their mean (the last row)."""

    def __init__(self, design: Design, count: int) -> None:
        self.design, self.shares = design, design.weights.root_shares() ** 2
        variances = np.atleast_1d(design.moments.y_variance)
        self._means: Array | None = None
        self.sums = np.zeros((3, len(variances) + 1, count))
        # Fourth powers of y would leave the range of float64.
        self.units = unit_of(np.append(variances, variances.max()))

    def add(self, rows: Index, targets: slice, residuals: Array) -> None:
        """The blocks of targets for the same rows come one after another."""
        count, shares, units = len(self.units) - 1, self.shares[rows], self.units[:-1][targets]
        if not targets.start:
            self._means = np.zeros(residuals.shape[1:]) if count > 1 else None
        parts, residuals = units / self.units[-1] / count, np.ascontiguousarray(residuals)
        self.sums[:, :-1][:, targets] += error_sums(residuals, shares, units, parts, self._means)
        if self._means is not None and targets.stop in (None, count):
            roots, ones = np.sqrt(self._means)[None], np.ones(1)
            self.sums[:, -1:] += error_sums(roots, shares, ones, ones, None)

    def curve(self, per_target: bool) -> Curve:
        means, linear, squares = self.sums
        scatter = squares - 2 * means * linear + means**2 * (self.shares @ self.shares)
        stderr = np.sqrt(np.maximum(scatter, 0) * self.design.n / (self.design.n - 1))
        rows = 0 if len(means) == 2 else slice(-1) if per_target else -1
        return Curve((means * self.units[:, None])[rows], (stderr * self.units[:, None])[rows])
