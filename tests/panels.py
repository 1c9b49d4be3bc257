"""Panels for the tests of `regress`, and their fits with explicit indicators."""

import numpy as np
import pandas as pd


def panel(n=600, workers=90, firms=12, years=5, seed=0):
    """Unbalanced, with singletons. Firms are nested in regions, and x is correlated with both."""
    rng = np.random.default_rng(seed)
    worker = np.minimum(rng.geometric(3 / workers, n), workers) - 1
    firm, year = rng.integers(firms, size=n), rng.integers(years, size=n)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm] + 0.3 * year
    x, z = effects / 2 + rng.normal(size=n), rng.normal(size=n)
    return pd.DataFrame({
        "y": effects + x - 0.5 * z + rng.standard_t(4, n) * (1 + (z > 0)),
        "x": x,
        "z": z,
        "w": rng.uniform(0.5, 3, n),
        "worker": worker,
        "firm": [f"firm {k}" for k in firm],
        "region": firm // 3,
        "year": 2000 + year,
        "kind": rng.choice(list("abc"), n),
    })  # fmt: skip


def indicators(frame, factors):
    return np.hstack([pd.get_dummies(frame[name]).to_numpy(float) for name in factors])


def independent(columns):
    """Those that are not combinations of earlier ones."""
    kept, basis = [], np.zeros((len(columns), 0))
    for j, column in enumerate(columns.T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-8 * np.linalg.norm(column):
            kept.append(j)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return columns[:, kept]


def explicit(frame, columns, factors):
    """The columns, and then independent indicators of the factors' levels."""
    return np.hstack([frame[columns].to_numpy(float), independent(indicators(frame, factors))])


def without_singletons(frame, factors):
    while True:
        alone = np.any([frame.groupby(name)[name].transform("size") == 1 for name in factors], 0)
        if not alone.any():
            return frame
        frame = frame[~alone]
