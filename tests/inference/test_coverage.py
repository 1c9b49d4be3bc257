"""In simulations, each method's 95% intervals cover 95% under its own assumptions."""

import numpy as np
import pytest
from scipy import signal, stats

import fastreg as fr

pytestmark = pytest.mark.slow


def assert_covers(hits):
    """Within three standard errors of 95%. A trial may give several hits, which may depend."""
    shares = np.array(hits, dtype=float).reshape(len(hits), -1).mean(axis=1)
    error = min(shares.std(), np.sqrt(0.95 * 0.05)) / np.sqrt(len(hits))
    assert abs(shares.mean() - 0.95) <= 3 * error, f"{shares.mean():.4f} ± {error:.4f}"


def inside(intervals, truth):
    return (intervals[..., 0] <= truth) & (truth <= intervals[..., 1])


def gaussian(rng, n):
    return rng.normal(size=(n, 3)), rng.normal(size=n)


def heavy(rng, n):
    return rng.normal(size=(n, 3)), rng.standard_t(3, n)


def fanning(rng, n):
    X = rng.uniform(-1, 1, (n, 3))
    return X, rng.normal(size=n) * (0.1 + X[:, 0] ** 2)


def upper_quartile(rng, n):
    X = rng.uniform(0, 1, (n, 3))
    return X, (rng.normal(size=n) - stats.norm.ppf(0.75)) * (1 + X[:, 0])


def grouped(rng, n):
    both = rng.normal(size=(n // 5, 4)).repeat(5, axis=0) + rng.normal(size=(n, 4))
    return both[:, :3], both[:, 3]


def serial(rng, n):
    both = signal.lfilter([1], [1, -0.5], rng.normal(size=(n, 4)), axis=0)
    return both[:, :3], both[:, 3]


def contaminated(rng, n):
    X, noise = gaussian(rng, n)
    X[: n // 10] += 8
    noise[: n // 10] -= 60
    return X, noise


OLS, QUARTILE = fr.LinearRegression(), fr.QuantileRegressor(quantile=0.75, alpha=0)
RESAMPLED = {"cov": "bootstrap", "n_resamples": 60}
# The estimator, the data, its rows, the trials, and the summary's options.
CASES = {
    "classical": (OLS, gaussian, 10, 600, {}),
    **{f"HC{k}": (OLS, fanning, 500, 300, {"cov": f"HC{k}"}) for k in range(4)},
    "cluster": (OLS, grouped, 500, 300, {"cov": "cluster", "groups": np.arange(500) // 5}),
    "HAC": (OLS, serial, 3000, 300, {"cov": "HAC", "lags": 20}),
    "H1": (fr.HuberRegressor(), heavy, 200, 200, {}),
    "sandwich": (fr.HuberRegressor(scale="mad"), fanning, 500, 200, {"cov": "sandwich"}),
    "MM": (fr.MMRegressor(n_subsamples=15), contaminated, 400, 100, {}),
    "information": (fr.StudentTRegressor(), heavy, 300, 150, {}),
    "nid": (QUARTILE, upper_quartile, 1500, 150, {}),
    "kernel": (QUARTILE, upper_quartile, 4000, 150, {"cov": "kernel"}),
    "bootstrap": (OLS, fanning, 400, 60, RESAMPLED),
    "bootstrap of groups": (OLS, grouped, 500, 60, RESAMPLED | {"groups": np.arange(500) // 5}),
    "bootstrap of runs": (OLS, serial, 1500, 60, RESAMPLED | {"block": 20}),
}


@pytest.mark.parametrize("case", CASES)
def test_confidence_intervals(case):
    (model, draw, n, trials, options), rng, hits = CASES[case], np.random.default_rng(0), []
    for _ in range(trials):
        X, noise = draw(rng, n)
        y = 1 + X @ [2, -1, 0] + noise
        hits.append(inside(model.fit(X, y).summary(X, y, **options).conf_int(), [1, 2, -1, 0]))
    assert_covers(hits)


@pytest.mark.parametrize(
    ("model", "draw", "n", "trials"),
    [
        (OLS, gaussian, 10, 400),
        (fr.StudentTRegressor(3), heavy, 200, 60),
        (fr.BayesianRidge(), gaussian, 300, 100),
        (fr.Conformal(fr.Lasso(0.1)), fanning, 199, 50),
        (fr.Conformal(fr.Ridge()), heavy, 199, 50),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_prediction_intervals(model, draw, n, trials):
    rng, hits = np.random.default_rng(0), []
    for _ in range(trials):
        X, noise = draw(rng, n + 100)
        y = 1 + X @ [2, -1, 0] + noise
        model.fit(X[:n], y[:n])
        source = model if isinstance(model, fr.Conformal) else model.summary(X[:n], y[:n])
        hits.append(inside(source.predict_interval(X[n:]), y[n:]))
    assert_covers(hits)


def test_credible_intervals_cover_draws_from_the_prior():
    model, rng = fr.BayesianLinearRegression(1.0, 4.0, None, (3.0, 2.0)), np.random.default_rng(0)
    hits = []
    for _ in range(600):
        sigma, X = np.sqrt(2 / rng.gamma(3)), rng.normal(size=(5, 6))
        coef = rng.normal(1, sigma / 2, 6)
        y = 7 + X @ coef + sigma * rng.normal(size=5)
        hits.append(inside(model.fit(X, y).summary().conf_int(), [7, *coef]))
    assert_covers(hits)
