"""`regress(by=)` is a loop of `regress` over the groups."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastreg as fr


def shops(seed=0, n=900):
    rng = np.random.default_rng(seed)
    shares = np.array([60, 10, 10, 10, 5, 5]) / 100
    data = pd.DataFrame({"shop": rng.choice(list("fedcba"), n, p=shares)})
    data["x"], data["z"] = rng.normal(size=n), 1e3 + 0.01 * rng.normal(size=n)
    data["kind"], data["w"] = rng.choice(list("pqr"), n), rng.exponential(size=n)
    data["y"] = data.x * data.shop.map(ord) / 50 + 90 * data.z + rng.normal(size=n)
    data["v"] = rng.normal(size=n)
    return data


def assert_is_loop(formula, data, by="shop", **options):
    fit = fr.regress(formula, data, by=by, **options)
    assert fit.certificate.converged
    for label, part in data.groupby(by):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            alone = fr.regress(formula, part, **options)
        for name in ("coef", "stderr", "pvalues"):
            found, expected = getattr(fit, name).loc[label], getattr(alone, name)
            expected = expected.unstack() if expected.ndim == 2 else expected
            rtol = 1e-5 if name == "pvalues" else 1e-8
            assert_allclose(found[expected.index], expected, rtol, 1e-11, err_msg=f"{name} {label}")
        assert fit.n_rows[label] == alone.n_rows
        assert_allclose(fit.residuals[part.index], alone.residuals, atol=1e-7)
        assert_allclose(fit.fitted[part.index], alone.fitted, atol=1e-7)
    return fit


@pytest.mark.parametrize("cov", [None, "HC0", "HC1", "HC2", "HC3", "none"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "v ~ 0 + x + kind", "y + v ~ x * kind"])
def test_least_squares(formula, weights, cov):
    assert_is_loop(formula, shops(), weights=weights, cov=cov)


def test_it_is_numpys_least_squares():
    data = shops()
    fit = fr.regress("v ~ x + w", pl.from_pandas(data), by="shop")
    assert fit.coef.index.tolist() == list("abcdef")
    for label, part in data.groupby("shop"):
        X = np.column_stack([np.ones(len(part)), part.x, part.w])
        coef, squares = np.linalg.lstsq(X, part.v)[:2]
        assert_allclose(fit.coef.loc[label], coef, 1e-10)
        variances = squares / (len(X) - 3) * np.linalg.inv(X.T @ X).diagonal()
        assert_allclose(fit.stderr.loc[label], np.sqrt(variances), 1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + kind", {"estimator": fr.Ridge(3.0), "weights": "w"}),
        ("y ~ x + z + kind", {"estimator": fr.Ridge(3.0, standardize=True)}),
        ("y ~ x + kind", {"estimator": fr.Lasso(0.1)}),
        ("y ~ x", {"estimator": fr.QuantileRegressor(quantile=[0.3, 0.6], alpha=0)}),
        ("y ~ x", {"estimator": fr.LinearRegression(half_life=30), "cov": "HC3"}),
        ("y ~ center(x)", {}),
        ("scale(y) ~ x", {}),
        ("y ~ 1", {}),
        ("y ~ x | kind", {}),
        ("y ~ x", {"cluster": "kind"}),
        ("y ~ x", {"by": ["shop", "kind"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(groups|clusters)")
def test_other_fits(formula, options):
    data = shops()
    fit = pickle.loads(pickle.dumps(assert_is_loop(formula, data, **options)))
    assert_allclose(fit.predict(data), fit.fitted, atol=1e-8)


@pytest.mark.parametrize("cov", [None, "HC3"])
def test_bad_groups_spoil_no_other(cov):
    data = shops()
    data.loc[data.shop == "a", "z"] = 2 - 3 * data.x
    data.loc[data.shop == "b", "x"] = 0.1
    data.loc[(data.shop == "c") & (data.kind == "p"), "kind"] = "q"
    data.loc[(data.shop == "d") & (data.kind == "r"), "kind"] = "q"
    data.loc[[3, 4], "shop"], data.loc[5, "shop"] = "two", "one"
    data.loc[[7, 9], "v"], data.loc[11, "shop"], data.loc[13, "w"] = np.nan, None, 0
    fit = assert_is_loop("v ~ x + z", data, weights="w", cov=cov)
    assert fit.coef.isna().sum(axis=1).tolist() == [1, 1, 0, 0, 0, 0, 2, 1]
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [7, 9, 11, 13]
    fit = assert_is_loop("v ~ x + kind", data[data.shop.str.len() == 1].reset_index(), cov=cov)
    assert fit.coef.loc[["c", "d"], "kind[T.r]"].isna().tolist() == [False, True]


@pytest.mark.parametrize("estimator", [None, fr.LADRegressor()])
def test_what_no_group_determines_is_not_predicted(estimator):
    data = shops()
    data.loc[data.shop == "b", "x"] = 0.1
    data.loc[data.shop == "c", "v"] = np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "1 of 6 groups have NaN")
        fit = fr.regress("v ~ x", data, by="shop", estimator=estimator)
    assert fit.n_rows["c"] == 0
    assert fit.coef.loc["c"].isna().all()
    new = {"shop": ["b", "b", "new", None, "c", "a", "a"], "x": [0.1, 0.2, 0, 0, 0, np.nan, 1]}
    with pytest.warns(UserWarning, match="NaN, as"):
        found = fit.predict(new)
    assert np.isnan(found).tolist() == [False, True, True, True, True, True, False]
    assert found[-1] == pytest.approx(fit.coef.loc["a"].sum())


def test_a_dot_leaves_the_groups_out_and_labels_stay_text():
    data = shops()[["shop", "x", "y"]].replace({"shop": {"a": "<b>"}})
    fit = fr.regress("y ~ .", data, by="shop")
    assert fit.coef.columns.tolist() == ["intercept", "x"]
    assert "<b>" not in fit._repr_html_()
    assert "by shop" in repr(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "shp"}, "by: .*shop"),
        ({"by": "shop", "cov": "HC9"}, "cov"),
        ({"by": "shop", "estimator": fr.Lasso(-1)}, "alpha"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fr.regress("y ~ x", shops(), **options)
