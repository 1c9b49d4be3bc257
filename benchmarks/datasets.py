"""The benchmarks' data."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, sparse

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
