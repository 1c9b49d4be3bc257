"""The workloads of `regress`: each runs from a pandas frame and a formula to the coefficients."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from datasets import SHARED
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

import fastreg as fr

YEARS = 10
LASSO_ALPHA, LASSO_LEVELS = 2e-4, (10, 50, 200, 1000, 3000)


def wagepan():
    return pd.read_csv(SHARED / "wagepan.csv.gz")


def flights():
    frame = pd.read_csv(SHARED / "flights.csv.gz")
    frame["date"] = 100 * frame["month"] + frame["day"]
    return frame


def _moves(rng, workers):
    """Regions in a ring, each of 100 firms of log-normal size. Few move, and fewer move on."""
    regions = workers // 1000
    shares = np.cumsum(rng.lognormal(size=(regions, 100)), axis=1)
    edges = (shares / shares[:, -1:] + np.arange(regions)[:, None]).ravel()
    region, firms = rng.integers(regions, size=workers), np.empty((workers, YEARS), dtype=int)
    for year in range(YEARS):
        moves = rng.random(workers) < (0.02 if year else 1)
        region = (region + moves * (rng.random(workers) < 0.05)) % regions
        new = np.searchsorted(edges, region + rng.random(workers))
        firms[:, year] = np.where(moves, new, firms[:, year - 1])
    return firms.ravel()


def panel(kind, workers=200_000, seed=0):
    """Workers over ten years, with five regressors that are correlated with the effects."""
    rng, n, count = np.random.default_rng(seed), workers * YEARS, round(workers / 23)
    worker, year = np.divmod(np.arange(n), YEARS)
    firm = {
        "random": lambda: rng.integers(count, size=n),
        "ring": lambda: np.arange(n) % count,
        "mobility": lambda: _moves(rng, workers),
    }[kind]()
    effects = sum(rng.standard_normal(own.max() + 1)[own] for own in (worker, firm, year))
    X = {f"x{j}": 0.3 * effects + rng.standard_normal(n) for j in range(5)}
    y = sum(X.values()) + effects + rng.standard_normal(n)
    frame = pd.DataFrame({"y": y, **X, "worker": worker, "firm": firm, "year": year})
    return (
        frame.sample(frac=1, random_state=seed, ignore_index=True) if kind == "mobility" else frame
    )


def units(count=20_000, years=25, seed=0):
    rng, n = np.random.default_rng(seed), count * years
    unit, year = np.divmod(np.arange(n), years)
    effects = rng.standard_normal(count)[unit] + rng.standard_normal(years)[year]
    X = {f"x{j}": 0.3 * effects + rng.standard_normal(n) for j in range(3)}
    y = sum(X.values()) + effects + rng.standard_t(3, n)
    return pd.DataFrame({"y": y, **X, "unit": unit, "year": year})


def categories(n=1_000_000, seed=0):
    """Five numbers, and factors whose levels have the odds 1 / (rank + 4)."""
    rng = np.random.default_rng(seed)
    columns = {f"x{j}": rng.standard_normal(n) for j in range(5)}
    y = sum(columns.values()) + rng.standard_normal(n)
    for j, count in enumerate(LASSO_LEVELS):
        odds = 1 / (np.arange(count) + 5)
        codes = rng.choice(count, n, p=odds / odds.sum())
        y += rng.standard_normal(count)[codes]
        columns[f"f{j}"] = pd.Categorical(codes)
    return pd.DataFrame({"y": y, **columns})


def products(n=3_000_000, count=100_000, seed=0):
    import polars as pl

    rng = np.random.default_rng(seed)
    X, product = rng.standard_normal((4, n)), rng.permutation(n) % count
    y = (X * rng.standard_normal((4, count))[:, product]).sum(axis=0) + rng.standard_normal(n)
    return pl.DataFrame({"y": y, **{f"x{j}": x for j, x in enumerate(X)}, "product": product})


def explicit(frame, formula):
    """The sparse matrix of the formula's columns. An absorbed factor has a reference level."""
    terms, _, absorbed = formula.replace("+", " ").partition("~")[2].partition("|")
    numbers = [name for name in terms.split() if frame[name].dtype == float]
    factors = absorbed.split() or [name for name in terms.split() if name not in numbers]
    dummies = OneHotEncoder(drop="first" if absorbed else None).fit_transform(frame[factors])
    return sparse.csr_array(sparse.hstack([frame[numbers].to_numpy(), dummies]))


@dataclass
class Table:
    target: float
    data: Callable[..., pd.DataFrame]
    formula: str
    options: dict[str, Any] = field(default_factory=dict)

    def frame(self, **options):
        """The columns that the call uses."""
        frame, words = self.data(**options), re.findall(r"\w+", self.formula)
        return frame[[name for name in frame if name in words]]

    def fit(self, frame):
        fit = fr.regress(self.formula, frame, **self.options)
        _ = fit.coef, fit.stderr  # labelled, as the peers' are
        return fit


def _panel(target, kind):
    formula = "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm + year"
    return Table(target, partial(panel, kind), formula, {"cluster": "worker"})


TABLES = {
    "fe-small": Table(1.5, wagepan, "lwage ~ expersq + married + union | nr + year",
                      {"cluster": "nr"}),
    "fe-flights": Table(3, flights,
                        "arr_delay ~ dep_delay + air_time | "
                        "carrier + origin + dest + flight + date",
                        {"cluster": "date"}),
    "fe-random": _panel(2.5, "random"),
    "fe-ring": _panel(3, "ring"),
    "fe-mobility": _panel(4, "mobility"),
    "fe-quantile": Table(15, units, "y ~ x0 + x1 + x2 | unit + year",
                         {"estimator": fr.QuantileRegressor(quantile=0.75, alpha=0)}),
    "table-lasso": Table(5, categories, "y ~ x0 + x1 + x2 + x3 + x4 + f0 + f1 + f2 + f3 + f4",
                         {"estimator": fr.Lasso(LASSO_ALPHA)}),
}  # fmt: skip
