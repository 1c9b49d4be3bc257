"""The benchmarks' data."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, sparse, special
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def _response(X, rng, true_features, noise):
    n, p = X.shape
    coef = np.zeros(p)
    coef[rng.choice(p, true_features or p, replace=False)] = rng.standard_normal(true_features or p)
    fitted = X @ coef
    draw = {
        "normal": lambda: rng.standard_normal(n),
        "heavy": lambda: rng.standard_t(2, n),
        "uniform": lambda: rng.uniform(-1, 1, n),
    }[noise]
    return 2 + fitted + fitted.std() / np.sqrt(3) * draw()


def gaussian(n, p, true_features=None, noise="normal", seed=0):
    """Columns of mean 1 and correlation 0.5^|i-j|; noise at the signal's spread over root 3."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, 1:] *= np.sqrt(0.75)
    X = signal.lfilter([1], [1, -0.5], X, axis=1)
    X += 1
    return X, _response(X, rng, true_features, noise)


def scattered(n, p, density, true_features, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array(
        (n, p), density=density, format="csr", rng=rng, data_sampler=rng.standard_normal
    )
    return X, _response(X, rng, true_features, "normal")


def diamonds():
    """Log price on the other columns, dummy-coded and unscaled."""
    frame = pd.read_csv(SHARED / "diamonds.csv.gz")
    y = np.log(frame.pop("price").to_numpy(float))
    return np.ascontiguousarray(pd.get_dummies(frame, drop_first=True).to_numpy(float)), y


def stored(name):
    """One of the `.npz` sets, dense or sparse."""
    file = np.load(SHARED / f"{name}.npz")
    X = file["X"] if "X" in file else sparse.csr_array(sparse.load_npz(SHARED / f"{name}.npz"))
    return X.astype(float), file["y"].astype(float)


def standardised(X):
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def tf_idf():
    X, y = stored("we8there")
    return sparse.csr_array(TfidfTransformer().fit_transform(X)), y


def genes():
    X, y = stored("riboflavin")
    return standardised(X), y


def many_targets(n=3000, p=1000, targets=5000, seed=0):
    """In float32, with noise from a third of the signal's spread to ten times it."""
    rng = np.random.default_rng(seed)
    X = gaussian(n, p, seed=seed)[0] - 1
    Y = X @ rng.standard_normal((p, targets))
    Y += Y.std(axis=0) * np.geomspace(1 / 3, 10, targets) * rng.standard_normal(Y.shape)
    return X.astype(np.float32), Y.astype(np.float32)


def mixtures(n=400, p=30, targets=20_000, seed=0):
    """Overlapping Gaussian bumps, and noisy mixtures of about a third of them."""
    rng = np.random.default_rng(seed)
    X = np.exp(-(((np.linspace(0, p - 1, n)[:, None] - np.arange(p)) / 1.5) ** 2) / 2)
    amounts = rng.exponential(size=(p, targets)) * (rng.random((p, targets)) < 0.3)
    return X, X @ amounts + 0.05 * rng.standard_normal((n, targets))


def genotypes(n=5000, p=50_000, effects=100, seed=0):
    """Counts of 0 to 2 in int8, linked in blocks of 50. The effects make half of y's variance."""
    rng = np.random.default_rng(seed)
    X = np.empty((n, p), dtype=np.int8)
    for block in range(0, p, 50):
        liabilities = 0.7 * rng.standard_normal((2, n, 1)) + 0.714 * rng.standard_normal((2, n, 50))
        X[:, block : block + 50] = (liabilities < special.ndtri(rng.uniform(0.05, 0.5, 50))).sum(0)
    fitted = X[:, rng.choice(p, effects, replace=False)] @ rng.standard_normal(effects)
    return X, fitted + fitted.std() * rng.standard_normal(n)


def demand():
    """Electricity on the half-hour by work day, the weekday, four lags and bends in temperature."""
    frame = pd.read_csv(SHARED / "elecdemand.csv.gz")
    time, heat = np.arange(len(frame)), frame["Temperature"].to_numpy()
    X = np.column_stack([
        np.eye(96)[time % 48 + 48 * frame["WorkDay"]][:, 1:],
        np.eye(7)[time // 48 % 7][:, 1:],
        *(frame["Demand"].shift(lag).bfill() for lag in (48, 49, 96, 336)),
        *(np.maximum(heat - knot, 0) for knot in range(0, 35, 5)),
    ])  # fmt: skip
    return standardised(X), frame["Demand"].to_numpy()


def flights():
    """Arrival delay on two numbers and sparse dummies of carrier, origin, destination, month."""
    numbers, factors = ["dep_delay", "distance"], ["carrier", "origin", "dest", "month"]
    frame = pd.read_csv(SHARED / "flights.csv.gz")[["arr_delay", *numbers, *factors]].dropna()
    dummies = OneHotEncoder(drop="first").fit_transform(frame[factors])
    X = sparse.csr_array(sparse.hstack([frame[numbers].to_numpy(float), dummies]))
    return X, frame["arr_delay"].to_numpy(float)


def contaminated(n=100_000, p=20, seed=0):
    """A tenth of the rows are shifted in X, after y is made."""
    X, y = gaussian(n, p, seed=seed)
    X -= 1
    X[np.random.default_rng(seed).choice(n, n // 10, replace=False)] += 5
    return X, y


def grouped(n=1000, p=20_000, size=10, active=20, seed=0):
    rng, X = np.random.default_rng(seed + 1), gaussian(n, p, seed=seed)[0] - 1
    coef = np.zeros((p // size, size))
    coef[rng.choice(len(coef), active, replace=False)] = rng.standard_normal((active, size))
    fitted = X @ coef.ravel()
    return X, 2 + fitted + fitted.std() / np.sqrt(3) * rng.standard_normal(n)


def tasks(n=500, p=10_000, targets=20, active=50, seed=0):
    rng, X = np.random.default_rng(seed + 1), gaussian(n, p, seed=seed)[0] - 1
    fitted = X[:, rng.choice(p, active, replace=False)] @ rng.standard_normal((active, targets))
    return X, 2 + fitted + fitted.std() / np.sqrt(3) * rng.standard_normal(fitted.shape)


def wide_standardised(n=500, p=20_000, true_features=50, seed=0):
    X, y = gaussian(n, p, true_features, seed=seed)
    return standardised(X), y
