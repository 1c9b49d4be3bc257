"""The Python peers. Run as a script, it serves one of them in a process of its own.

Each line on standard input is a tolerance. The answer is a line with the seconds that the fit took,
after its result has been written to `result.bin`. peers.R does the same for R.
"""

import os
import sys
import time
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import optimize, sparse

FOLDS, HUBER_DELTA, GROUP_SIZE, MCP_GAMMA = 10, 0.2, 10, 3.0
L1_RATIOS = [0.1, 0.5, 0.7, 0.9, 0.95, 0.99, 1]
# Beyond these a lasso on text is near interpolation, where no peer's score settles.
JUDGED_ALPHAS = 70


def rows_of(model):
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])


def centred_path(solver, X, y):
    """For path functions that fit no intercept; centring is part of the job."""
    mean = X.mean(axis=0)
    coefs = solver(X - mean, y - y.mean())
    return np.column_stack([y.mean() - mean @ coefs, coefs.T])


def scikit_learn(job, X, y, alphas, tol):
    from sklearn import linear_model as lm
    from sklearn.svm import LinearSVR

    tall, most = X.shape[0] > X.shape[1], 10**6
    if job == "ridge-loo":
        model = lm.RidgeCV(alphas, gcv_mode=tol).fit(X, y)
        return -model.best_score_
    if job in ("ridge-kfold", "ridge-5-fold"):
        return 1 - lm.RidgeCV(alphas, cv=FOLDS if job == "ridge-kfold" else 5).fit(X, y).best_score_
    if job == "ridge-targets":
        return -lm.RidgeCV(alphas, alpha_per_target=True).fit(X, y).best_score_
    if job == "median-path":
        return np.vstack([rows_of(lm.QuantileRegressor(alpha=a).fit(X, y)) for a in alphas])
    if job == "lasso-cv":
        model = lm.LassoCV(alphas=alphas, cv=FOLDS, tol=tol, max_iter=most, n_jobs=1 if tall else 2)
        return model.fit(X, y).mse_path_.mean(axis=1)
    if job == "lasso-path" and sparse.issparse(X):
        model = lm.Lasso(tol=tol, max_iter=most, warm_start=True)
        return np.vstack([rows_of(model.set_params(alpha=alpha).fit(X, y)) for alpha in alphas])
    if job == "lasso-path":
        options = {"alphas": alphas, "tol": tol, "max_iter": most}
        return centred_path(lambda X, y: lm.lasso_path(X, y, **options)[1], X, y)
    if job == "quantiles":
        models = (lm.QuantileRegressor(quantile=q, alpha=0, solver="highs-ipm") for q in alphas)
        return np.vstack([rows_of(model.fit(X, y)) for model in models])
    model = {
        "ols": lambda: lm.LinearRegression(),
        "multitask": lambda: lm.MultiTaskLasso(alphas[0], tol=tol, max_iter=most),
        "bayes": lambda: lm.BayesianRidge(),
        "lasso": lambda: lm.Lasso(alphas[0], tol=tol, max_iter=most, precompute=tall),
        "huber": lambda: lm.HuberRegressor(epsilon=1.345, alpha=0, tol=tol, max_iter=most),
        "epsilon": lambda: LinearSVR(epsilon=1, tol=tol, max_iter=most, intercept_scaling=10),
    }[job]()
    return rows_of(model.fit(X, y))


def intelex(job, X, y, alphas, tol):
    from sklearnex.linear_model import LinearRegression

    return rows_of(LinearRegression().fit(X, y))


def himalaya(job, X, y, alphas, tol):
    from himalaya.ridge import RidgeCV

    model = RidgeCV(alphas, fit_intercept=True, cv=5, solver_params={"n_targets_batch": 1000})
    return -model.fit(X, y).cv_scores_


def nnls(job, X, y, alphas, tol):
    basis, triangle = np.linalg.qr(X)
    coefs = np.array([optimize.nnls(triangle, target)[0] for target in y.T @ basis])
    return np.zeros(len(coefs)), coefs


def skglm(job, X, y, alphas, tol):
    from skglm import datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=tol, fit_intercept=True, max_iter=1000)
    problem = datafits.Huber(HUBER_DELTA), penalties.L1(alphas[0])
    if job == "mcp-path":
        problem = datafits.Quadratic(), penalties.MCPenalty(alphas[0], MCP_GAMMA)
    coefs = solver.path(X, y, *problem, alphas)[1]
    return coefs[-1], coefs[:-1].T


def celer(job, X, y, alphas, tol):
    import celer

    if job == "lasso":
        return rows_of(celer.Lasso(alphas[0], tol=tol).fit(X, y))
    options = {"alphas": alphas, "tol": tol, "max_iter": 100, "prune": True}
    if not sparse.issparse(X):
        return centred_path(lambda X, y: celer.celer_path(X, y, "lasso", **options)[1], X, y)
    mean = np.asarray(X.mean(axis=0)).ravel()
    coefs = celer.celer_path(
        X, y - y.mean(), "lasso", X_offset=mean, X_scale=np.ones(len(mean)), **options
    )[1]
    return np.column_stack([y.mean() - mean @ coefs, coefs.T])


def adelie(job, X, y, alphas, tol):
    import adelie as ad

    def path(X, y):
        matrix = ad.matrix.sparse(X, n_threads=2) if sparse.issparse(X) else X
        if X.dtype == np.int8:  # its own format is written once, before the timed fits
            file = ad.io.snp_unphased(os.path.join(sys.argv[4], "snp.dat"))
            if not os.path.exists(os.path.join(sys.argv[4], "snp.dat")):
                file.write(X, impute_method="mean")
            matrix = ad.matrix.snp_unphased(file, n_threads=2)
        state = ad.grpnet(
            matrix, ad.glm.gaussian(y), lmda_path=alphas, tol=tol, early_exit=False,
            progress_bar=False, n_threads=1 if job == "lasso-cv" else 2,
            groups=np.arange(0, X.shape[1], GROUP_SIZE) if job == "group-path" else None,
        )  # fmt: skip
        return state.intercepts, state.betas

    if job != "lasso-cv":
        intercepts, coefs = path(X, y)
        return intercepts, coefs

    def fold(test):
        intercepts, coefs = path(np.asfortranarray(np.delete(X, test, axis=0)), np.delete(y, test))
        return ((y[test] - intercepts[:, None] - coefs @ X[test].T) ** 2).mean(axis=1)

    # Its own cross-validation chooses its own grid and folds. Its solver holds the GIL.
    from joblib import Parallel, delayed

    folds = np.array_split(np.arange(len(y)), FOLDS)
    errors = Parallel(2)(delayed(fold)(test) for test in folds)
    path(X, y)
    return np.mean(errors, axis=0)


def statsmodels(job, X, y, alphas, tol):
    import statsmodels.api as sm

    if job == "hc3":
        return sm.OLS(y, sm.add_constant(X)).fit(tol, cov_type="HC3", use_t=True).bse
    if job == "huber":
        return sm.RLM(y, sm.add_constant(X)).fit(tol=tol, maxiter=1000).params
    return sm.QuantReg(y, sm.add_constant(X)).fit(0.5, p_tol=tol, max_iter=10_000).params


def rehline(job, X, y, alphas, tol):
    from rehline import ReHLine

    # A large constant column leaves the intercept almost unpenalised.
    ones, scale = np.ones(len(y)), 10.0
    model = ReHLine(C=1.0, tol=tol, max_iter=10**6)
    model._U, model._V = np.array([-ones, ones]), np.array([y - 1, -y - 1])
    coef = model.fit(np.column_stack([scale * ones, X])).coef_
    return np.append(scale * coef[0], coef[1:])


def highs(job, X, y, alphas, tol):
    ones = np.ones((len(y), 1))
    cost = np.append(np.zeros(X.shape[1] + 1), 1)
    rows = np.block([[ones, X, -ones], [-ones, -X, -ones]])
    return optimize.linprog(cost, rows, np.append(y, -y), bounds=(None, None), method=tol).x[:-1]


def as_rows(result):
    """Paths may come back as intercepts and coefficients; joining them is not part of the job."""
    if isinstance(result, tuple):
        intercepts, coefs = result
        return np.column_stack([intercepts, coefs.toarray() if sparse.issparse(coefs) else coefs])
    return np.asarray(result, dtype=float)


def answer(fit, distribution, folder):
    """Run the fit at each tolerance that comes in."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some peers print
    warnings.simplefilter("ignore")
    print(version(distribution), file=answers)
    for line in sys.stdin:
        tol = float(line) if line[0].isdigit() else line.strip()
        start = time.perf_counter()
        result = fit(tol)
        seconds = time.perf_counter() - start
        as_rows(result).tofile(folder / "result.bin")
        print(seconds, file=answers)


def serve(function, distribution, job, folder, order):
    n, p, stored, size = np.fromfile(folder / "shape.bin").astype(int)
    X = np.fromfile(folder / "X.bin", {1: np.int8, 4: np.float32, 8: float}[size])
    if stored:
        rows, starts = (np.fromfile(folder / name, np.int32) for name in ("rows.bin", "starts.bin"))
        X = sparse.csc_matrix((X, rows, starts), shape=(n, p))
    else:
        X = np.asarray(X.reshape(p, n).T, order=order)
    y, alphas = np.fromfile(folder / "y.bin"), np.fromfile(folder / "alphas.bin")
    y = y if len(y) == n else y.reshape(n, -1).astype(X.dtype)
    answer(partial(function, job, X, y, alphas), distribution, folder)


if __name__ == "__main__":
    name, distribution, job, folder, order = sys.argv[1:]
    serve(globals()[name], distribution, job, Path(folder), order)
