"""Every estimator with every feature gives what a plainer route does, or a clear refusal.

The tables of docs/features.md say which. Run as a script, this rewrites them.
"""

import pickle
import re
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import fastreg as fr

PAGE = Path(__file__).parents[2] / "docs" / "features.md"
# The first is so much the better that no change of folds changes the choice.
CV = {"alphas": [0.02, 300.0], "cv": 3}
HUBER = fr.losses.Huber(1.0)
MODELS = {
    type(model).__name__: model
    for model in [
        fr.LinearRegression(),
        fr.Ridge(2.0),
        fr.Lasso(0.05),
        fr.ElasticNet(0.05),
        fr.MultiTaskLasso(0.05),
        fr.MultiTaskElasticNet(0.05),
        fr.HuberRegressor(alpha=0, scale=1.0),
        fr.LADRegressor(),
        fr.QuantileRegressor(quantile=0.37, alpha=0),
        fr.EpsilonInsensitiveRegressor(0.3, 0.05),
        fr.MinimaxRegressor(),
        fr.StudentTRegressor(4),
        fr.MMRegressor(n_subsamples=60),
        fr.BayesianRidge(),
        fr.BayesianLinearRegression(),
        fr.Regressor(HUBER),
        fr.RidgeCV(**CV),
        fr.LassoCV(**CV),
        fr.ElasticNetCV(**CV),
        fr.MultiTaskLassoCV(**CV),
        fr.MultiTaskElasticNetCV(**CV),
        fr.QuantileRegressorCV(quantile=0.37, **CV),
        fr.RegressorCV(HUBER, **CV),
    ]
}

rng, N, NAMES = np.random.default_rng(0), 164, list("abc")
X, GROUP, COUNTS = rng.normal(size=(N, 3)), np.arange(N) % 4, rng.integers(3, size=N)
Y = X @ [[3, 1], [-2, 2], [1, -3]] + GROUP[:, None] / 4 + rng.standard_t(5, (N, 2))
TABLE = pd.DataFrame(X, columns=NAMES).assign(y=Y[:, 0], z=Y[:, 1], g=GROUP)
CLUSTERS = np.arange(N) // 4


def is_joint(model):
    return "MultiTask" in type(model).__name__


def target(model):
    return Y if is_joint(model) else Y[:, 0]


def formula(model, rest=""):
    return ("y + z" if is_joint(model) else "y") + " ~ a + b + c" + rest


def coef(model, *data, **options):
    return clone(model).fit(*data, **options).coef_


def weights(model):
    rows, y = np.repeat(np.arange(N), COUNTS), target(model)
    return coef(model, X, y, sample_weight=COUNTS), coef(model, X[rows], y[rows])


def targets(model):
    if is_joint(model):  # their penalty does not change if the targets are rotated
        turn = np.array([[0.6, -0.8], [0.8, 0.6]])
        return turn @ coef(model, X, Y @ turn), coef(model, X, Y)
    return coef(model, X, Y), [coef(model, X, y) for y in Y.T]


def stored_as(wrap, model):
    return coef(model, wrap(X), target(model)), coef(model, X, target(model))


def in_regress(model):
    found = fr.regress(formula(model), pl.from_pandas(TABLE), estimator=model, cov="none")
    return found.coef.loc[NAMES].T, coef(model, X, target(model))


def absorbed(model):
    found = fr.regress(formula(model, " | g"), TABLE, estimator=model, cov="none").coef.T
    if model._shrinks():  # all of these that absorb have the squared loss
        within = (TABLE - TABLE.groupby("g").transform("mean"))[[*NAMES, "y", "z"]].to_numpy()
        return found, coef(model, within[:, :3], within[:, 3:] if is_joint(model) else within[:, 3])
    return found, coef(model, np.column_stack([X, np.eye(4)[GROUP, 1:]]), Y[:, 0])[:3]


def by_group(model):
    found = fr.regress(formula(model), TABLE, estimator=model, cov="none", by="g").coef.loc[2]
    found = found.unstack()[NAMES] if is_joint(model) else found[NAMES]
    return found, coef(model, X[GROUP == 2], target(model)[GROUP == 2])


def stream(model):
    if not hasattr(own := clone(model), "partial_fit"):
        raise TypeError("it has no partial_fit")
    for rows in np.array_split(np.arange(N), 3):
        own.partial_fit(X[rows], target(model)[rows])
    return own.coef_, coef(model, X, target(model))


def on_dask(model):
    blocks = (da.from_array(own, chunks=(60, -1)[: own.ndim]) for own in (X, target(model)))
    return coef(model, *blocks), coef(model, X, target(model))


def pickled(model):
    fitted = clone(model).fit(X, target(model))
    return pickle.loads(pickle.dumps(fitted)).predict(X), X @ fitted.coef_.T + fitted.intercept_


def covariance(cov, model):
    """The errors themselves meet their oracles in tests/inference. Here both routes must agree."""
    options = {"lags": 2} if cov == "HAC" else {}
    options |= {"n_resamples": 12} if cov in ("wild", "bootstrap") else {}
    named, given = {}, {}
    if cov in ("cluster", "CR2", "CR3", "wild"):
        named, given = {"cluster": "run"}, {"groups": CLUSTERS}
    data = TABLE.assign(run=CLUSTERS)
    found = fr.regress(formula(model), data, estimator=model, cov=cov, **options, **named).stderr
    fitted = clone(model).fit(X, y := target(model))
    assert (found > 0).all(axis=None)
    return found.T, fitted.summary(X, y, cov=cov, **options, **given).stderr


FEATURES = {
    "Weights": weights,
    "Several targets": targets,
    "Sparse X": partial(stored_as, sparse.csr_array),
    "Frames": partial(stored_as, pl.DataFrame),
    "Formulas": in_regress,
    "Absorbed factors": absorbed,
    "By group": by_group,
    "Streams": stream,
    "Dask": on_dask,
    "Pickling": pickled,
}
COVARIANCES = (
    "classical HC0 HC1 HC2 HC3 cluster CR2 CR3 wild HAC H1 sandwich information nid kernel"
)
COVARIANCES = {cov: partial(covariance, cov) for cov in f"{COVARIANCES} debiased bootstrap".split()}
# What a refusal must name.
CAUSES = {
    "Weights": "sample_weight",
    "Several targets": "target",
    "Absorbed factors": "absorb",
    "Streams": "partial_fit",
    "Dask": "Dask",
} | dict.fromkeys(COVARIANCES, "cov")


def works(name, feature):
    try:
        found, expected = (FEATURES | COVARIANCES)[feature](MODELS[name])
    except (ValueError, TypeError) as error:
        if not re.search(CAUSES.get(feature, "$^"), str(error)):
            raise
        return False
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    return True


def tables(name):
    """The estimator's row in each."""
    marks = " | ".join("✓" if works(name, feature) else "–" for feature in FEATURES)
    taken = ", ".join(f"`{cov}`" for cov in COVARIANCES if works(name, cov))
    return f"| `{name}` | {marks} |", f"| `{name}` | {taken or 'none'} |"


@pytest.mark.parametrize("name", MODELS)
def test_each_pair_works_or_is_refused_as_the_manual_says(name):
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    assert list(tables(name)) == [line for line in lines if line.startswith(f"| `{name}` |")]


def test_every_linear_estimator_has_a_row():
    classes = {name for name in fr.__all__ if hasattr(getattr(fr, name), "_fit_to")}
    assert classes == set(MODELS)


if __name__ == "__main__":
    text, rows = PAGE.read_text(encoding="utf-8"), zip(*map(tables, MODELS), strict=True)
    for label, heads, own in zip(("features", "cov"), (FEATURES, ["`cov`"]), rows, strict=True):
        table = [f"| Estimator | {' | '.join(heads)} |", "| --- " * (len(heads) + 1) + "|", *own]
        marked = "\n".join([f"<!-- {label} -->", *table, "<!-- end -->"])
        text = re.sub(f"<!-- {label} -->.*?<!-- end -->", marked, text, flags=re.S)
    PAGE.write_text(text, encoding="utf-8")
