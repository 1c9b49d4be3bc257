"""Follow the optimum of a quantile loss, with any L1 penalty, as a few rows come and go.

The last optimum is nearly the next, so only the rows near it go to the simplex method, and the
others collapse into a linear term. Nothing is set up afresh. Where that does not clearly end at the
one optimum, the caller fits as usual.
"""

import numpy as np

from ..._certify.certificate import Certificate, Figures, judge
from ..._kernels import Array
from ..._numerics import linalg
from ..._problem.loss import HingeLoss
from .program import KINK_ROUNDING, NOISE, NUDGE, HingeProgram
from .vertex import solve_program

# The first round keeps this multiple of the rows that recent fits needed, a count that fades by
# this factor with each fit, and this many more for each parameter.
_SPARE, _FADE, _ROWS_EACH = 1.4, 0.96, 3
# Each later round keeps this many times more rows, for at most this many rounds.
_GROWTH, _ROUNDS = 3, 4
# Products with rows this short are quicker by column.
_SHORT_ROWS = 16
# A fit is taken if its figures are this far within the tolerance.
_MARGIN = 0.01


class MovingVertex:
    def __init__(self, X: Array, y: Array, fit_intercept: bool, first: slice) -> None:
        """X is copied. Only the `first` rows choose its units, so later rows change no digit."""
        self.p, self.fit_intercept = X.shape[1], fit_intercept
        self.shift = X[first].mean(axis=0, dtype=np.float64) * fit_intercept
        self.y_shift = float(np.median(y[first])) * fit_intercept
        shape, self.y = (len(X), self.p + fit_intercept), y - self.y_shift
        self.rows = np.ones(shape, order="F") if self.p <= _SHORT_ROWS else np.ones(shape)
        np.subtract(X, self.shift, out=self.rows[:, : self.p])
        self.units = np.ldexp(1.0, -np.frexp(np.abs(self.rows[first]).mean(axis=0))[1])
        self.rows *= self.units
        gram = self.rows[first].T @ self.rows[first]
        inverse = np.linalg.inv(linalg.plus_diagonal(gram, 1e-6 * gram.trace() + 1e-3))
        self.mobility = np.sqrt(np.einsum("ij,ij->i", self.rows @ inverse, self.rows)) + 1e-30
        self.tilt = (2 + np.tanh(linalg.generic_vector(len(gram)))) * self.units
        self.rows_needed: dict[HingeLoss, float] = {}

    def refit(
        self,
        span: slice,
        weights: Array | None,
        loss: HingeLoss,
        alpha: float,
        tol: float,
        last: Array,
    ) -> tuple[Array, Certificate] | None:
        """The coefficients and then the intercept on a span of rows, from the `last` ones."""
        rows, y, p, order = self.rows[span], self.y[span], self.p, len(self.units)
        weights = None if weights is None else weights / weights.mean()

        def slopes_at(residuals: Array) -> Array:
            unweighted = (residuals > 0) * loss.dual_range + loss.slope_left
            return unweighted if weights is None else unweighted * weights

        start = np.append(last[:p], last[p] + last[:p] @ self.shift - self.y_shift)
        start = start[:order] / self.units
        held = np.arange(p if alpha else 0)
        limits, size = len(y) * alpha * self.units[held], float(np.abs(start).sum())
        residuals = y - rows @ start
        slopes, scores, most = slopes_at(residuals), np.abs(residuals) / self.mobility[span], len(y)
        if weights is not None:
            scores[weights == 0], most = np.inf, int(np.count_nonzero(weights))
        gradient = slopes @ rows
        rows_needed = _FADE * self.rows_needed.get(loss, 200 + 10 * order)
        first = int(_SPARE * rows_needed) + _ROWS_EACH * (order + 20)
        for count in (first * _GROWTH**k for k in range(_ROUNDS)):
            near = np.argpartition(scores, (count := min(count, most)) - 1)[:count]
            own = np.ascontiguousarray(rows[near])
            masses = np.ones(count) if weights is None else weights[near]
            program = HingeProgram(
                rows=own,
                normals=np.append(np.arange(count), count + held),
                y=np.append(residuals[near], -start[held]),
                low=np.append(loss.slope_left * masses, -limits),
                high=np.append(loss.slope_right * masses, limits),
                quadratic=None,
                linear=gradient - slopes[near] @ own,
                noise=np.full(order, NOISE * loss.dual_range * len(y)),
                nudge=NUDGE * size + 1e-300,
                tilt=self.tilt,
                radius=100 * size,
                is_sample=count < most,
            )
            on_kink = np.flatnonzero(np.abs(program.y) <= 4 * KINK_ROUNDING * size)
            vertex = solve_program(program, on_kink[: 4 * order])
            if vertex.ray.any() or len(vertex.basis) < order:
                continue
            x, duals = start + vertex.x, slopes.copy()
            x += np.append(y[near] - own @ x, -x[held])[vertex.basis] @ vertex.edges
            x[vertex.basis[vertex.basis >= count] - count] = 0
            duals[near], final = vertex.duals[:count], y - rows @ x
            objective = slopes_at(final) @ final + limits @ np.abs(x[held])
            slack = objective - duals @ final + vertex.duals[count:] @ x[held]
            if not slack < _MARGIN * tol * objective:
                continue
            left = program.linear + duals[near] @ own
            left[held] += vertex.duals[count:]
            sizes = np.abs(own).mean(axis=0) + 1e-300
            worst, gap = np.abs(left / sizes).max(), abs(slack) + np.abs(left) @ np.abs(x)
            n, dual_rms = len(y), np.sqrt(duals @ duals / len(y))
            figures = Figures(objective / n, worst / n, gap / n, dual_rms, 0.0, 0.0)
            if not (certificate := judge(figures, _MARGIN * tol, "simplex", 1)).converged:
                return None
            changed = np.abs(duals[near] - slopes[near]) > 1e-9 * masses
            farthest = scores[near][changed].max(initial=0)
            self.rows_needed[loss] = max(rows_needed, float(np.sum(scores[near] <= farthest)))
            x = np.append(x * self.units, 0.0)[: p + 1]
            x[p] += self.y_shift - x[:p] @ self.shift
            return x, certificate
        return None
