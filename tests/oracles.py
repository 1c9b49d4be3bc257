"""Data, and answers that owe nothing to fastreg's solvers or kernels."""

import re
import warnings

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from fastreg import losses, penalties


def regression(n=60, p=5, seed=0, df=None):
    """Correlated columns with unequal scales and means; half of the coefficients are zero."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    X = (X + rng.uniform(-1, 1, p)) * rng.uniform(0.5, 2, p)
    coef = np.zeros(p)
    coef[: min((p + 1) // 2, 8)] = rng.uniform(1, 2, min((p + 1) // 2, 8))
    noise = rng.standard_normal(n) if df is None else rng.standard_t(df, n)
    return X, 2 + X @ coef + noise


def weights_for(n, seed=0):
    return np.random.default_rng(seed + 100).uniform(0.2, 3, n)


def loss_value(loss, r):
    """The table of losses, written out."""
    match loss:
        case losses.Squared():
            return r**2 / 2
        case losses.Absolute():
            return np.abs(r)
        case losses.Quantile(q):
            return np.maximum(q * r, (q - 1) * r)
        case losses.Huber(delta):
            return np.where(np.abs(r) <= delta, r**2 / 2, delta * (np.abs(r) - delta / 2))
        case losses.EpsilonInsensitive(epsilon):
            return np.maximum(np.abs(r) - epsilon, 0)
        case losses.Expectile(q):
            return np.where(r > 0, q, 1 - q) * r**2
        case losses.StudentT(df):
            return (df + 1) / 2 * np.log1p(r**2 / df)
        case losses.Bisquare(c):
            return c**2 / 6 * (1 - np.maximum(1 - (r / c) ** 2, 0) ** 3)
    raise AssertionError(loss)


def _elastic_parts(penalty, p):
    weights = np.ones(p) if penalty.weights is None else penalty.weights
    share = getattr(penalty, "l1_ratio", float(isinstance(penalty, penalties.L1)))
    return share * weights, (1 - share) * weights


def penalty_value(penalty, coef):
    if penalty is None:
        return 0.0
    if isinstance(penalty, penalties.Quadratic):
        offset = coef - (0 if penalty.center is None else penalty.center)
        return offset @ penalty.matrix @ offset / 2
    if isinstance(penalty, penalties.GroupL1):
        norms = sum(weight * np.linalg.norm(coef[own]) for own, weight in groups_of(penalty))
        return norms + penalty.l1_ratio * np.abs(coef).sum()
    l1, l2 = _elastic_parts(penalty, len(coef))
    return l1 @ np.abs(coef) + l2 @ coef**2 / 2


def groups_of(penalty):
    """Each group's columns, and the factor on its norm."""
    for k, label in enumerate(sorted(set(penalty.groups))):
        own = np.flatnonzero([other == label for other in penalty.groups])
        weight = len(own) ** 0.5 if penalty.weights is None else penalty.weights[k]
        yield own, (1 - penalty.l1_ratio) * weight


def concave_value(penalty, alpha, t):
    """MCP or SCAD at coefficients of these sizes, as Zhang and as Fan and Li write them."""
    gamma = penalty.gamma
    if isinstance(penalty, penalties.MCP):
        return np.where(t <= gamma * alpha, alpha * t - t**2 / (2 * gamma), gamma * alpha**2 / 2)
    middle = (2 * gamma * alpha * t - t**2 - alpha**2) / (2 * (gamma - 1))
    flat = (gamma + 1) * alpha**2 / 2
    return np.select([t <= alpha, t <= gamma * alpha], [alpha * t, middle], flat)


def concave_slope(penalty, alpha, t):
    if isinstance(penalty, penalties.MCP):
        return np.maximum(alpha - t / penalty.gamma, 0)
    falling = np.maximum(penalty.gamma * alpha - t, 0) / (penalty.gamma - 1)
    return np.where(t <= alpha, alpha, falling)


def objective(X, y, coef, intercept, loss, penalty=None, alpha=None, weights=None):
    mean = np.average(loss_value(loss, y - intercept - X @ coef), weights=weights)
    return mean + (alpha or 0) * penalty_value(penalty, coef)


def _conic_loss(loss, r):
    match loss:
        case losses.Squared():
            return cp.square(r) / 2
        case losses.Absolute():
            return cp.abs(r)
        case losses.Quantile(q):
            return cp.maximum(q * r, (q - 1) * r)
        case losses.Huber(delta):
            return cp.huber(r, delta) / 2
        case losses.EpsilonInsensitive(epsilon):
            return cp.pos(cp.abs(r) - epsilon)
        case losses.Expectile(q):
            return q * cp.square(cp.pos(r)) + (1 - q) * cp.square(cp.neg(r))
    raise AssertionError(loss)


def conic_optimum(
    X, y, loss, penalty=None, alpha=None, weights=None, fit_intercept=True, bounds=None
):
    """The objective at Clarabel's solution."""
    n, p = X.shape
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    coef, intercept = cp.Variable(p), cp.Variable()
    cost = shares @ _conic_loss(loss, y - X @ coef - fit_intercept * intercept)
    if isinstance(penalty, penalties.Quadratic):
        values, vectors = np.linalg.eigh(penalty.matrix)
        offset = coef - (0 if penalty.center is None else penalty.center)
        cost += alpha / 2 * cp.sum_squares((vectors * np.sqrt(values.clip(0))).T @ offset)
    elif isinstance(penalty, penalties.GroupL1):
        cost += alpha * sum(weight * cp.norm(coef[own]) for own, weight in groups_of(penalty))
        cost += alpha * penalty.l1_ratio * cp.norm1(coef)
    elif penalty is not None:
        l1, l2 = _elastic_parts(penalty, p)
        cost += alpha * (l1 @ cp.abs(coef) + l2 @ cp.square(coef) / 2)
    lower, upper = (np.broadcast_to(end, p) for end in bounds or (-np.inf, np.inf))
    limits = [coef[j] >= lower[j] for j in np.flatnonzero(np.isfinite(lower))]
    limits += [coef[j] <= upper[j] for j in np.flatnonzero(np.isfinite(upper))]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        cp.Problem(cp.Minimize(cost), limits).solve(
            cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
        )
    found = coef.value.clip(lower, upper)
    return objective(X, y, found, fit_intercept * intercept.value, loss, penalty, alpha, weights)


def quantile_optimum(X, y, q, weights=None, fit_intercept=True, alpha=0.0):
    """The least mean pinball loss plus alpha times the L1 norm: HiGHS on the dual program."""
    n, p = X.shape
    w = np.ones(n) if weights is None else weights
    rows = sparse.hstack([sparse.csr_array(X.T), sparse.eye_array(p)])
    if fit_intercept:
        rows = sparse.vstack([rows, np.append(np.ones(n), np.zeros(p))[None]])
    room = np.full(p, alpha * w.sum())
    bounds = np.column_stack([np.append((q - 1) * w, -room), np.append(q * w, room)])
    result = optimize.linprog(
        -np.append(y, np.zeros(p)), A_eq=rows, b_eq=np.zeros(rows.shape[0]), bounds=bounds,
        method="highs-ipm",
    )  # fmt: skip
    return -result.fun / w.sum()


def minimax_optimum(X, y, fit_intercept=True):
    design = np.column_stack([X, np.full(len(y), float(fit_intercept))])
    ones = np.ones((len(y), 1))
    cost = np.append(np.zeros(design.shape[1]), 1)
    rows = np.block([[design, -ones], [-design, -ones]])
    return optimize.linprog(cost, rows, np.append(y, -y), bounds=(None, None)).fun


def least_norm_fit(X, y, weights=None, fit_intercept=True):
    """By NumPy's pseudo-inverse."""
    w = np.ones(len(y)) if weights is None else weights
    mean, y_mean = (fit_intercept * np.average(a, axis=0, weights=w) for a in (X, y))
    root = np.sqrt(w)
    coef = np.linalg.pinv((X - mean) * root[:, None], rcond=1e-12) @ ((y - y_mean) * root)
    return coef, y_mean - mean @ coef


def lasso_violation(X, y, coef, intercept, alpha, l1_ratio=1.0):
    """The largest violation of the elastic net's optimality conditions, as a share of alpha."""
    r = y - intercept - X @ coef
    pull = r @ X / len(y) - alpha * (1 - l1_ratio) * coef
    l1 = alpha * l1_ratio
    violation = np.where(coef != 0, np.abs(pull - l1 * np.sign(coef)), np.abs(pull) - l1)
    return max(violation.max(), abs(r.mean())) / alpha


def read_nist(folder, name):
    """The columns, the response, and the certified estimates with their standard errors."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [line.split() for line in lines[30:59] if re.match(r"\s*B\d", line)]
    table = np.array([[float(value) for value in row[1:3]] for row in certified])
    data = np.array([line.split() for line in lines[60:] if line.strip()], dtype=float)
    X, slopes = data[:, 1:], len(table) - (certified[0][0] == "B0")
    if X.shape[1] < slopes:
        X = np.column_stack([X[:, 0] ** k for k in range(1, slopes + 1)])
    return X, data[:, 0], table[:, 0], table[:, 1]


def correct_digits(found, certified):
    error = np.abs(found - certified) / np.abs(certified)
    return -np.log10(max(error.max(), 1e-15))
