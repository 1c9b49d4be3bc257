"""The workloads whose penalties the likelihood chooses, from a pandas frame to a table."""

import numpy as np
import pandas as pd
from datasets import SHARED
from tables import Table

CURVES = [
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x),
    lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    lambda x: np.sin(4 * np.pi * x),
]


def insteval():
    return pd.read_csv(SHARED / "insteval.csv.gz")


def growth_curves(units=50_000, times=10, seed=0):
    rng, n = np.random.default_rng(seed), units * times
    unit, t = np.divmod(np.arange(n), times)
    a, b = rng.standard_normal((2, n))
    effects = (rng.standard_normal((units, 2)) @ [[1, 0.1], [0, 0.3]])[unit]
    y = 1 + 0.5 * t + a - b + effects[:, 0] + effects[:, 1] * t + rng.standard_normal(n)
    return pd.DataFrame({"y": y, "t": t.astype(float), "a": a, "b": b, "unit": unit})


def curves(n=1_000_000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{j}": rng.uniform(size=n) for j in range(4)})
    return frame.assign(y=true_curves(frame) + 2 * rng.standard_normal(n))


def true_curves(frame):
    return sum(curve(frame[f"x{j}"].to_numpy()) for j, curve in enumerate(CURVES))


MIXED = {
    "mixed-crossed": Table(12, insteval, "y ~ service * factor(dept) + (1 | s) + (1 | d)"),
    "mixed-slopes": Table(100, growth_curves, "y ~ t + a + b + (1 + t | unit)"),
    "smooth": Table(20, curves, "y ~ " + " + ".join(f"s(x{j}, k=20)" for j in range(4))),
}
