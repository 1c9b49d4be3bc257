"""The de-sparsified lasso (Zhang and Zhang, 2014; van de Geer and others, 2014).

Each coefficient is corrected by the residuals' slope on z, which is what a lasso on the other
columns leaves of its own. All those lassos are on one matrix of correlations.
"""

import math

import numpy as np

from ..._data.memory import require_square
from ..._data.products import centred_correlation, gram_root
from ..._factor.column_space import column_space
from ..._kernels import Array
from ..._kernels.active_set import ActiveSet
from ..._kernels.aligned import on_cache_lines
from ..._numerics import linalg
from ..._numerics.blocks import blocks
from ..._numerics.threads import check_cancelled, in_order
from ..._problem.loss import SQUARED
from ..._problem.regularizer import Separable
from ..report import FittedProblem, Report
from ..uncertainty import Uncertainty

# The nodewise lassos' alpha, as a share of √(2 log p / n), which keeps chance correlations out.
# Less of it leaves less bias, and makes intervals wider.
_SHARE = 0.25
_MOST_ROUNDS = 10_000
_NOTE = (
    "These are the debiased coefficients, and not the lasso's own. Their intervals cover less than "
    "they claim if the true effects are many, or correlated."
)


def require_lasso(solved: FittedProblem) -> None:
    problem = solved.problem
    regularizer = problem.regularizer
    is_lasso = isinstance(regularizer, Separable) and regularizer.has_l1 and problem.alpha
    if problem.loss != SQUARED or not is_lasso or regularizer.is_bounded:
        raise ValueError(
            "cov='debiased' is for a lasso or an elastic net, with the squared loss, an alpha "
            "above 0, and no bounds or infinite weights"
        )
    require_square(solved.design.p, "X's columns, for cov='debiased',")


def add_debiased(reports: list[Report], problems: list[FittedProblem]) -> None:
    """Replace each report's coefficients, and give it their covariance. All have the same X."""
    design, n = problems[0].design, problems[0].n
    varies = design.column_std > 0
    inverse_std = varies / np.where(varies, design.column_std, 1.0)
    columns = np.ascontiguousarray((gram_root(design) * inverse_std).T)
    linalg.extend_gram(columns, 0, correlations := np.empty((design.p, design.p)))
    mixtures = _nodewise(correlations, _SHARE * math.sqrt(2 * math.log(design.p) / n))
    scores = linalg.product(mixtures, columns)
    scales = inverse_std / np.where(varies, np.einsum("ij,ij->i", scores, columns), 1.0)
    root = np.zeros((design.p + 1, columns.shape[1] + 1))
    root[0, -1], root[1:, :-1] = design.fit_intercept, scores * scales[:, None]
    null = _evident_null(correlations, inverse_std)
    if n > design.p + design.offsets:
        null = column_space(design).null_basis()
    null = np.vstack([np.zeros(null.shape[1]), null])
    for report, solved in zip(reports, problems, strict=True):
        used = int(np.count_nonzero(solved.coef))
        if (df := n - used - design.offsets) < 1:
            raise ValueError(
                f"the lasso keeps {used:,} columns for {n:,} rows, which leaves none to measure "
                "the noise: raise alpha"
            )
        slopes = centred_correlation(design, solved.residuals) * inverse_std
        report.coef = solved.coef + mixtures @ slopes * scales
        centre = design.coordinates.users_centre
        if report.intercept is not None:
            report.intercept -= float(centre @ (report.coef - solved.coef))
        noise = math.sqrt(design.weights.average(solved.residuals**2) / df)
        report.uncertainty = Uncertainty(
            centre, noise * root, null, 1e-9 * abs(null), null.shape[1]
        )
        report.method, report.df = "debiased", df
        report.statistics["residual_stderr"] = noise * math.sqrt(design.weights.mass)
        report.notes.append(_NOTE)


def _evident_null(correlations: Array, inverse_std: Array) -> Array:
    """The directions that no sparsity can settle: constant columns, and copies of another."""
    twins = (np.abs(correlations) > 1 - 1e-12).argmax(axis=1)
    columns = np.flatnonzero((twins < np.arange(len(twins))) | (inverse_std == 0))
    null, places, twins = np.zeros((len(twins), len(columns))), range(len(columns)), twins[columns]
    null[twins, places] = -correlations[columns, twins] * inverse_std[twins]
    null[columns, places] = np.where(inverse_std[columns] > 0, inverse_std[columns], 1.0)
    return null


def _nodewise(correlations: Array, alpha: float) -> Array:
    """A row for each column: 1 on itself, less its lasso's coefficients on the others."""
    p = len(correlations)
    out, alphas = np.empty((p, p)), np.array([alpha])
    ones, zeros = np.ones(p), np.zeros(p)

    def solve(span: tuple[int, int]) -> None:
        workspace, rounds = on_cache_lines(p, p), np.empty(1, np.intp)
        for j in range(*span):
            limits = np.full(p, np.inf)
            limits[j] = 0
            own = correlations[j], ones, zeros, -limits, limits, zeros, workspace
            solver = ActiveSet(correlations, *own)
            while not solver.follow(alphas, _MOST_ROUNDS, out[j : j + 1], rounds):
                check_cancelled()

    list(in_order(solve, blocks(p, 200 * p * p)))
    np.negative(out, out=out)
    np.fill_diagonal(out, 1.0)
    return out
