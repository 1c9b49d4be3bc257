"""What the data cannot measure or test is NaN or refused, and the reason is given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import regression
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg.losses import Absolute
from fastreg.penalties import L1L2

FEW = {"cov": "bootstrap", "n_resamples": 40}
TIED = np.tile([0.0, 0, 0, 0, 2], 40)
few_groups = pytest.mark.filterwarnings("ignore:With only")


def summary_of(model, X, y, **options):
    return model.fit(X, y).summary(X, y, **options)


def agreed(summary):
    return any("agree to rounding" in note for note in summary.notes)


@pytest.mark.parametrize(
    "model",
    [fr.LADRegressor(), fr.HuberRegressor(alpha=0), fr.MinimaxRegressor()],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (0.3, 1e9), (1e-20, 1e-21), (0, 0)])
def test_resamples_that_agree_to_rounding_give_no_errors(model, unit, offset):
    X, y = np.repeat([0.1, 0.8], 200)[:, None], np.tile(TIED, 2) * unit + offset
    summary = summary_of(model, X, y, **FEW)
    assert agreed(summary)
    contrast, test = summary.contrast([1, 0.8]), summary.test("x0")
    for values in (
        [summary.stderr, summary.pvalues],
        [summary.cov, summary.conf_int(), summary.predict_interval(X[:2], kind="mean")],
        [contrast.stderr, contrast.lower, contrast.pvalue, test.statistic, test.pvalue],
    ):
        assert np.isnan(values).all()


def test_only_the_combinations_on_which_resamples_agree_lose_their_errors():
    """The reference group varies, and so does each coefficient; the two tied groups do not."""
    X = np.eye(3)[np.arange(600) // 200][:, 1:]
    y = np.concatenate([np.random.default_rng(0).normal(size=200), TIED, TIED + 0.1])
    summary = summary_of(fr.LADRegressor(), X, y, **FEW)
    assert agreed(summary)
    # The error of a normal sample's median is the root of π / 2n.
    assert_allclose(summary.stderr, np.sqrt(np.pi / 400), rtol=0.5)
    assert np.isnan(summary.contrast({"x0": 1, "x1": -1}).pvalue)
    assert np.isnan(summary.test(["x0", "x1"]).pvalue)
    assert summary.test("x0").pvalue == pytest.approx(summary.pvalues[1])
    ends = summary.predict_interval(X[::200], kind="mean")
    assert np.isnan(ends[:, 0]).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="repeat others"):
        summary.test([[0, 1, 0], [0, 2, 0]])


def test_fits_that_differ_only_by_rounding_are_not_tested_as_unequal():
    X, y = regression()
    tables = summary_of(fr.LinearRegression(), X, np.column_stack([y, y + 0.1]), **FEW)
    assert np.isfinite(tables.pvalues).all()
    assert np.isnan([tables.test_equal().pvalue, tables.test_equal("x0").pvalue]).all()
    assert agreed(tables[0])
    quantiles = fr.QuantileRegressor(quantile=[0.3, 0.5], alpha=0)
    assert np.isnan(summary_of(quantiles, X[:, :1], 0.3 * X[:, 0], **FEW).test_equal().pvalue)


def test_the_bootstrap_tells_tiny_noise_from_none():
    X, noise = regression(200, 2)[0], np.random.default_rng(1).normal(size=200)
    exact = summary_of(fr.LinearRegression(), X, X @ [1, 2], **FEW)
    assert np.isnan([*exact.stderr, exact.f_pvalue]).all()
    noisy = summary_of(fr.LinearRegression(), X, X @ [1, 2] + 1e-10 * noise, **FEW)
    assert not noisy.notes
    assert_allclose(noisy.stderr, 1e-10 * sm.OLS(noise, sm.add_constant(X)).fit().HC0_se, rtol=0.4)


@few_groups
@pytest.mark.parametrize(
    "options",
    [
        FEW | {"groups": np.arange(200) % 5},
        FEW | {"block": 40},
        FEW | {"n_resamples": 5},
        {"cov": "cluster", "groups": np.arange(200) % 5},
    ],
    ids=["groups", "runs", "resamples", "cluster"],
)
def test_five_pieces_can_test_four_hypotheses_and_no_more(options):
    X, y = regression(200, 8)
    summary = summary_of(fr.LinearRegression(), X + 1e6, y, **options)
    assert np.isnan([summary.f_statistic, summary.f_pvalue]).all()
    assert "to test 4 at once" in summary.notes[-1]
    assert not agreed(summary)
    assert 0 < summary.test(summary.names[1:5]).pvalue < 1
    with pytest.raises(ValueError, match=r"too few groups.* at most 4"):
        summary.test(summary.names[1:6])


@few_groups
def test_equality_across_quantiles_counts_every_difference_against_the_groups():
    model = fr.QuantileRegressor(quantile=[0.3, 0.5, 0.7], alpha=0)
    tables = summary_of(model, *regression(200, 3), groups=np.arange(200) % 5, **FEW)
    assert tables.test_equal(["x0", "x1"]).df_num == 4
    with pytest.raises(ValueError, match="to test 6 hypotheses"):
        tables.test_equal()


@pytest.mark.parametrize(
    ("lone", "formula", "named"),
    [("z", "g", "g[T.z]"), ("a", "g", "the reference level of g"), ("a", "g - 1", "g[a]")],
)
@pytest.mark.parametrize(("cov", "cause"), [("HC3", "Row 7 has"), ("bootstrap", "resamples miss")])
def test_a_level_of_one_row_is_named_in_a_short_error(lone, formula, named, cov, cause):
    X, y = regression(90, 20)
    frame = pd.DataFrame(np.hstack([X, 2 * X])).add_prefix("twin")
    frame["g"] = np.where(np.arange(90) == 7, lone, list("mno" * 30))
    basis = fr.basis.Formula(" + ".join([*frame.columns[:-1], formula]))
    model = make_pipeline(basis, fr.LinearRegression(fit_intercept=formula == "g")).fit(frame, y)
    summary = fr.summary(model, frame, y, cov=cov, n_resamples=40)
    with pytest.raises(ValueError, match=f"{cause}.*merge") as caught:
        summary.test("g")
    message = str(caught.value)
    assert f"depends on {named}," in message
    assert "twin" not in message
    assert len(message) < 300
    with pytest.raises(ValueError, match=r"constant: twin3, twin23\. Test them together"):
        summary.test("twin3")


@pytest.mark.parametrize(
    ("model", "selects"),
    [
        (fr.Lasso(0.3), True),
        (fr.ElasticNetCV(alphas=3), True),
        (fr.QuantileRegressor(alpha=0.1), True),
        (fr.Regressor(Absolute(), L1L2(0.5), 0.1), True),
        (fr.Ridge(), False),
    ],
    ids=str,
)
@pytest.mark.parametrize("p", [5, 80])
def test_a_refit_is_advised_only_where_it_could_give_p_values(model, selects, p):
    note = summary_of(model, *regression(40, p)).notes[-1]
    assert ("after selection are invalid" in note) == selects
    assert ("refit all the columns without a penalty (alpha=0)" in note) == (p == 5)


LABELS, GAP = np.arange(60) % 30, np.arange(60) == 4


@pytest.mark.parametrize(
    "groups",
    [
        np.ma.array(LABELS, mask=GAP),
        np.ma.array(LABELS.astype(str), mask=GAP),
        pd.Series(LABELS, dtype="Int64").mask(GAP),
        pd.Series(LABELS.astype(str), dtype="string").mask(GAP),
        pd.Series(LABELS, dtype="category").mask(GAP),
        pd.Series(LABELS.astype("datetime64[D]")).mask(GAP),
        [pd.NA if gap else label for label, gap in zip(LABELS, GAP, strict=True)],
        pl.Series(pa.array(LABELS, mask=GAP)),
        pa.array(LABELS.astype(str), mask=GAP).dictionary_encode(),
    ],
)
def test_a_missing_group_is_refused_unless_its_row_has_no_weight(groups):
    X, y = regression()
    with pytest.raises(ValueError, match="groups has missing labels, the first in row 4"):
        summary_of(fr.LinearRegression(), X, y, cov="cluster", groups=groups)
    ours = fr.LinearRegression().fit(X, y, ~GAP).summary(X, y, ~GAP, cov="cluster", groups=groups)
    theirs = sm.OLS(y[~GAP], sm.add_constant(X[~GAP])).fit()
    assert_allclose(ours.stderr, theirs.get_robustcov_results("cluster", groups=LABELS[~GAP]).bse)


def masked(values):
    values = np.ma.array(values)
    values[(0,) * values.ndim] = np.ma.masked
    return values


@pytest.mark.parametrize(
    ("ask", "name"),
    [
        (lambda s, X, y: s.test(masked(np.eye(6)[:2])), "R"),
        (lambda s, X, y: s.test([masked(np.ones(6))]), "R"),
        (lambda s, X, y: s.test(masked(["x0", "x1"])), "R"),
        (lambda s, X, y: s.test(["x0", "x1"], masked([1, 2])), "r"),
        (lambda s, X, y: s.contrast(masked(np.ones(6))), "vector"),
        (lambda s, X, y: s.contrast({"x0": np.ma.masked}), "vector"),
        (lambda s, X, y: s.predict_interval(masked(X)), "X"),
        (lambda s, X, y: s.predict_interval(X, sample_weight=masked(y**2)), "sample_weight"),
        (lambda s, X, y: summary_of(fr.Ridge(), X, y, names=masked(list("abcde"))), "names"),
        (lambda s, X, y: fr.BayesianLinearRegression(masked(X[0])).fit(X, y), "prior_mean"),
        (
            lambda s, X, y: fr.BayesianLinearRegression(0, masked(np.eye(5))).fit(X, y),
            "prior_precision",
        ),
    ],
)
def test_a_masked_entry_is_refused(ask, name):
    X, y = regression()
    with pytest.raises(ValueError, match=f"^{name} "):
        ask(summary_of(fr.LinearRegression(), X, y), X, y)


def noise_summaries(n, p, lags, count=60):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n, p)), rng.normal(size=n)
        yield summary_of(fr.LinearRegression(), X, y, cov="HAC", lags=lags)


@pytest.mark.parametrize(("n", "lags"), [(200, 150), (200, 24), (200, 8), (60, 12), (2000, 4)])
def test_hac_does_not_reject_pure_noise_too_often_in_silence(n, lags):
    summaries = list(noise_summaries(n, 8, lags))
    assert np.mean([one.f_pvalue < 0.05 and not one.notes for one in summaries]) < 0.15
    assert all(bool(one.notes) == (n < 2000) for one in summaries)


@pytest.mark.filterwarnings("error")
def test_hac_limits_joint_tests_by_its_runs_and_keeps_statsmodels_errors():
    X, y = regression(200, 30)
    summary = summary_of(fr.LinearRegression(), X, y, cov="HAC", lags=9)  # 20 runs of 10 rows
    theirs = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HAC", cov_kwds={"maxlags": 9})
    assert_allclose(summary.stderr, theirs.bse)
    assert np.isnan([summary.f_statistic, summary.f_pvalue]).all()
    assert "to test 19 at once" in summary.notes[-1]
    R = np.eye(31)[1:]
    assert_allclose(summary.test(R[:2]).statistic, theirs.f_test(R[:2]).fvalue)
    with pytest.warns(UserWarning, match="tests of 3 or more hypotheses reject too") as caught:
        assert_allclose(summary.test(R[:3]).statistic, theirs.f_test(R[:3]).fvalue)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="at most 19, or use fewer lags"):
        summary.test(R[:20])


def test_hac_with_the_most_lags_still_tests_one_hypothesis():
    (summary,) = noise_summaries(50, 1, lags=49, count=1)
    assert_allclose(summary.f_pvalue, summary.pvalues[1])
    assert "all tests reject too often" in summary.notes[0]


@pytest.mark.parametrize("kind", [fr.Ridge, fr.Lasso])
@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"alpha": 0}, "."),
        ({"alpha": 0.1}, " without a penalty (alpha=0)."),
        ({"alpha": 0, "bounds": (-9, 9)}, " without bounds."),
        ({"alpha": 0.1, "bounds": (-9, 9)}, " without a penalty (alpha=0) or bounds."),
    ],
)
def test_an_infinite_penalty_weight_is_not_called_a_bound(kind, options, ending):
    X, y = regression(60, 3)
    model = kind(penalty_weights=[1, np.inf, 1], **options)
    note = summary_of(model, X, y).notes[-1]
    assert f"drop the columns that are always held at zero, and refit the others{ending}" in note
    with pytest.raises(ValueError, match="needs a fit without") as caught:
        model.summary(X, y, cov="HC3")
    assert ("bound" in str(caught.value)) == ("bound" in note) == ("bounds" in options)
    if options == {"alpha": 0}:  # the advice leads to the same fit
        assert_allclose(model.coef_[::2], sm.OLS(y, sm.add_constant(X[:, ::2])).fit().params[1:])
