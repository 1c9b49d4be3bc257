"""Data that is hard to fit in pieces, and objectives computed without cancellation."""

import numpy as np
import pandas as pd
from oracles import loss_value, regression

import fastreg as fr
from fastreg.losses import Huber, Quantile


def hard_data(kind, n=600):
    X, y = regression(n, 5, df=4)
    rng = np.random.default_rng(1)
    if kind == "timestamps":
        X[:, 0] = 1.7e12 + np.sort(rng.integers(0, 20_000, n))
        y = y + 0.002 * (X[:, 0] - 1.7e12)
    elif kind == "dummy":  # constant within most chunks
        X[:, 3] = np.arange(n) >= n // 2
        y = y + 3 * X[:, 3]
    elif kind == "dependent":
        X[:, 2:] = np.eye(3)[rng.integers(0, 3, n)]
        y = y + X[:, 2]
    elif kind == "units":
        X = X * 2.0 ** np.array([40, -40, 0, 20, -20])
    else:
        assert kind == "plain"
    return X, y


KINDS = ["plain", "timestamps", "dummy", "dependent", "units"]


def residuals(model, X, y):
    """In extended precision, which the intercept of a timestamp needs."""
    coef = np.asarray(model.coef_, dtype=np.longdouble)
    return (y - (X.astype(np.longdouble) @ coef.T + model.intercept_)).astype(float)


def assert_same_fit(found, expected, X, rtol=1e-9):
    """Each term of the fitted values agrees, to a share of the largest."""
    spread = X.std(axis=0)
    size = np.abs(expected.coef_ * spread).max()
    assert np.abs((found.coef_ - expected.coef_) * spread).max() <= rtol * size
    offsets = np.abs(expected.coef_) @ np.abs(X).max(axis=0)
    difference = residuals(found, X, 0) - residuals(expected, X, 0)
    assert (np.abs(difference.mean(axis=0)) <= rtol * size + 1e-15 * offsets).all()
    assert found.certificate_.converged


def objective_of(model, X, y, weights=None):
    """As each estimator's documentation states it, per unit of weight."""
    r, mass = residuals(model, X, y), len(y) if weights is None else weights.sum()
    alpha, coef = getattr(model, "alpha", 0), model.coef_
    if isinstance(model, fr.HuberRegressor):
        scale = model.scale_
        losses = 2 * model.epsilon * np.abs(r)
        if scale:
            losses = scale + 2 * scale * loss_value(Huber(model.epsilon), r / scale)
        return np.average(losses, weights=weights) + alpha * coef @ coef / mass
    losses = loss_value(Quantile(getattr(model, "quantile", 0.5)), r)
    return np.average(losses, weights=weights) + alpha * np.abs(coef).sum()


def mixed_precision(n=600):
    """float32 columns, one dependent but for its rounding, beside timestamps that need float64."""
    X, y = hard_data("timestamps", n)
    X[:, 4] = X[:, 1] / 3 + X[:, 2]
    frame = pd.DataFrame(X, columns=list("tabcd"))
    return frame.astype(dict.fromkeys("abcd", np.float32)), y
