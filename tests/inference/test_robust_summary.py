"""Standard errors of robust and quantile fits, and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from catalogue import UNPENALISED, fitted, over
from numpy.testing import assert_allclose, assert_array_equal
from oracles import loss_value, regression, weights_for
from scipy import stats
from statsmodels.tools.numdiff import approx_hess3
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg.losses import Bisquare, Expectile, Huber


def engel():
    frame = sm.datasets.engel.load_pandas().data
    return frame[["income"]], frame["foodexp"]


def test_huber_has_the_h1_errors_of_statsmodels():
    data = sm.datasets.stackloss.load_pandas()
    theirs = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(
        tol=1e-13, maxiter=500, conv="coefs"
    )
    model = fr.HuberRegressor(epsilon=1.345, scale="mad", alpha=0).fit(data.exog, data.endog)
    assert_allclose(model.summary(data.exog, data.endog).cov, theirs.bcov_scaled, rtol=1e-7)


def test_hubers_default_penalty_is_ignored_only_while_it_is_slight():
    X, y = regression(df=3)
    default, plain = (fr.HuberRegressor(alpha=a).fit(X, y).summary(X, y) for a in (1e-4, 0))
    assert_allclose(default.stderr, plain.stderr, rtol=1e-3)
    assert "too slight" in default.notes[0]
    X[:, 4] *= 1e-4
    assert np.isnan(fr.HuberRegressor().fit(X, y).summary(X, y).stderr).all()


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (fr.HuberRegressor(alpha=0), Huber(1.35)),
        (fr.MMRegressor(n_subsamples=50), Bisquare(4.685061)),
        (fr.Regressor(Expectile(0.8)), Expectile(0.8)),
    ],
)
def test_the_sandwich_is_that_of_numerical_derivatives(model, loss):
    (X, y), w, h = regression(80, df=3), weights_for(80), 1e-4
    model = fitted(model, X, y, sample_weight=w)
    r, A = y - model.predict(X), sm.add_constant(X)
    down, at, up = (loss_value(loss, (r + step) / model.scale_) for step in (-h, 0, h))
    bread = np.linalg.inv(A.T * w * (up - 2 * at + down) / h**2 @ A)
    expected = bread @ (A.T * (w * (up - down) / (2 * h)) ** 2 @ A) @ bread * 80 / 74
    assert_allclose(model.summary(X, y, w).stderr, np.sqrt(expected.diagonal()), rtol=1e-5)


def test_mm_errors_are_lmrobs_with_a_factor_for_small_samples(shared):
    """robustbase also corrects for the scale's own error, which vanishes for symmetric noise."""
    frame = pd.read_csv(shared / "hbk.csv")
    X, y = frame[["X1", "X2", "X3"]], frame["Y"]
    lmrob = np.array([0.1167434282381, 0.0732861582839, 0.0295606710460, 0.0319455496644])
    expected = lmrob * np.sqrt(75 / 71)
    assert_allclose(fr.MMRegressor().fit(X, y).summary(X, y).stderr, expected, rtol=0.011)


@pytest.mark.parametrize("df", [None, 4.0])
def test_student_has_the_observed_information(df):
    X, y = regression(80, 2, df=3)
    y = y + np.random.default_rng(1).exponential(2, 80)  # skew ties the slopes to the scale and df
    model = fr.StudentTRegressor(df).fit(X, y)

    def log_likelihood(t):
        return stats.t.logpdf(y - t[0] - X @ t[1:3], df or t[4], scale=t[3]).sum()

    best = np.array([model.intercept_, *model.coef_, model.scale_, model.df_][: 4 if df else 5])
    expected, summary = np.linalg.inv(-approx_hess3(best, log_likelihood)), model.summary(X, y)
    assert_allclose(summary.cov, expected[:3, :3], rtol=1e-4)
    assert_allclose(summary.aic, 2 * (len(best) - 1) - 2 * log_likelihood(best))


# From quantreg's summary.rq, at quantiles 0.1, 0.5 and 0.9; the weights are 1, 2, 3, 1, 2, ...
ENGEL = {
    ("nid", False): [29.3976787976, 0.0402401676685, 19.2506602521, 0.0282772096839,
                     22.3953831455, 0.0284907223757],
    ("nid", True): [31.7282796008, 0.0386638641129, 21.1593843097, 0.0319019374718,
                    23.475759144, 0.0288199962091],
    ("kernel", False): [29.2965433966, 0.0398968801973, 30.2153158528, 0.0373170354527,
                        22.5691951036, 0.0279602328287],
    ("kernel", True): [12.1156012366, 0.0125331558554, 33.015528828, 0.0412603931821,
                       27.1281662307, 0.0346008569225],
}  # fmt: skip


@pytest.mark.parametrize(("cov", "weighted"), ENGEL)
def test_engel_errors_are_quantregs(cov, weighted):
    (X, y), w = engel(), 1 + np.arange(235) % 3 if weighted else None
    model = fr.QuantileRegressor(quantile=[0.1, 0.5, 0.9], alpha=0).fit(X, y, w)
    summaries = model.summary(X, y, w, cov=cov)
    assert_allclose(summaries.stderr.ravel(), ENGEL[cov, weighted], rtol=1e-7)
    assert summaries.labels == [0.1, 0.5, 0.9]


def test_the_l1_fit_has_the_published_errors_and_laplaces_likelihood():
    X, y = engel()
    model = fr.LADRegressor().fit(X, y)
    summary, r = model.summary(X, y), y - model.predict(X)
    assert summary.stderr.round(5).tolist() == [19.25066, 0.02828]
    assert_allclose(summary.log_likelihood, stats.laplace.logpdf(r, scale=r.abs().mean()).sum())
    with pytest.raises(ValueError, match="Conformal"):
        summary.predict_interval(X)


def test_equal_slopes_is_the_test_of_anova_rq():
    X, y = engel()
    model = fr.QuantileRegressor(quantile=[0.75, 0.25, 0.5], alpha=0).fit(X, y)
    test = model.summary(X, y).test_equal("income")
    assert_allclose(list(vars(test).values()), [15.5567007939, 2.44933775928e-07, 2, 703], 1e-7)


def test_equal_slopes_jointly_and_one_by_one(shared):
    frame = pd.read_csv(shared / "barro.csv")
    X, y = frame[["lgdp2", "fse2", "gedy2"]], frame["y.net"]
    summaries = fr.QuantileRegressor(quantile=[0.25, 0.5, 0.75], alpha=0).fit(X, y).summary(X, y)
    # quantreg takes 1.5e-8 from each gap between quantiles, and these gaps are near 0.005.
    assert_allclose(summaries.test_equal().pvalue, 0.0460131589074, rtol=1e-4)
    assert_allclose(summaries.test_equal("lgdp2").pvalue, 0.112398807779, rtol=1e-4)


@pytest.mark.parametrize("model", [fr.MMRegressor(), fr.HuberRegressor(alpha=0, scale="mad")])
def test_a_scale_of_zero_gives_a_note_and_no_errors(model):
    X, y = np.arange(1.0, 17)[:, None], np.append(np.arange(1.0, 16), 1000)
    summary = fitted(model, X, y).summary(X, y)
    assert "scale is 0" in summary.notes[0]
    assert np.isnan(summary.stderr).all()


@pytest.mark.parametrize("cov", ["nid", "kernel"])
def test_a_response_without_density_gives_no_errors(cov):
    X = regression(200, 2)[0]
    y = 1.0 * (np.arange(200) % 20 == 0)
    summary = fr.LADRegressor().fit(X, y).summary(X, y, cov=cov)
    assert np.isnan(summary.stderr).all()
    assert "Too few rows" in summary.notes[-1]


def dependent_data():
    """Both the column and the noise are shared within runs of ten rows."""
    rng = np.random.default_rng(0)
    X, noise = (rng.normal(size=100).repeat(10) + 0.3 * rng.normal(size=1000) for _ in range(2))
    return X[:, None] + 5, X + noise


@pytest.mark.parametrize(
    ("resampling", "formula"),
    [
        ({}, {"cov_type": "HC0"}),
        ({"groups": np.arange(1000) // 10},
         {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(1000) // 10}}),
        ({"block": 25}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 24}}),
    ],
    ids=["rows", "groups", "runs"],
)  # fmt: skip
def test_the_bootstrap_of_least_squares_nears_the_matching_sandwich(resampling, formula):
    (X, y), w = dependent_data(), weights_for(1000)
    model = fr.LinearRegression().fit(X, y, w)
    ours = model.summary(X, y, w, cov="bootstrap", n_resamples=1000, **resampling)
    # A thousand resamples leave a standard error 2.2% of noise.
    assert_allclose(ours.stderr, sm.WLS(y, sm.add_constant(X), w).fit(**formula).bse, rtol=0.08)


@over(UNPENALISED)
def test_the_bootstrap_is_the_spread_of_refits_to_repeated_rows(model):
    X, y = regression(150, 2, df=4)
    ours = fitted(model, X, y).summary(
        X, y, cov="bootstrap", n_resamples=4, random_state=np.random.default_rng(1)
    )
    drawn = [rng.integers(150, size=150) for rng in np.random.default_rng(1).spawn(4)]
    refits = [fitted(model, X[rows], y[rows]) for rows in drawn]
    expected = np.cov([[refit.intercept_, *refit.coef_] for refit in refits], rowvar=False)
    assert_allclose(ours.cov, expected, rtol=1e-4)


def test_the_bootstrap_is_seeded_whatever_the_threads_and_shows_progress(capsys):
    X, y = regression(6000, 10, df=3)
    model = fr.LADRegressor().fit(X, y)

    def errors(threads, **options):
        with threadpool_limits(threads):
            return model.summary(X, y, cov="bootstrap", n_resamples=8, **options).stderr

    assert_array_equal(errors(1), errors(2))
    assert not capsys.readouterr().err
    assert (errors(2, random_state=1, verbose=True) != errors(2)).all()
    assert "8/8" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "estimable"), [(1, False), (4, True)])
def test_resamples_that_miss_a_rare_category_do_not_spoil_the_rest(count, estimable):
    X, y = regression(200, 2)
    X = np.column_stack([X, np.arange(200) < count])
    ours = fr.LinearRegression().fit(X, y).summary(X, y, cov="bootstrap")
    assert "missed every row" in ours.notes[0]
    assert np.isfinite(ours.stderr[3]) == estimable
    assert_allclose(ours.stderr[:3], sm.OLS(y, sm.add_constant(X)).fit().HC0_se[:3], rtol=0.12)


def test_the_bootstrap_knows_that_neighbouring_quantiles_move_together():
    X, y = regression(1500, 1)
    y = y + 0.3 * X[:, 0] * np.random.default_rng(1).normal(size=1500)
    model = fr.QuantileRegressor(quantile=[0.4, 0.6], alpha=0).fit(X, y)
    resampled = model.summary(X, y, cov="bootstrap", n_resamples=200)
    variance = np.diff(resampled.coef[:, 1])[0] ** 2 / resampled.test_equal().statistic
    # In theory their correlation is 0.4² / (0.4 · 0.6).
    assert_allclose(variance / (resampled.stderr[:, 1] ** 2).sum(), 1 / 3, rtol=0.3)


def test_student_intervals_do_not_depend_on_the_unit_of_the_weights():
    (X, y), w = regression(400, df=4), np.full(400, 100.0)
    table = fr.StudentTRegressor().fit(X, y, w).summary(X, y, w)
    for weights in (w, None):
        lower, upper = table.predict_interval(X, sample_weight=weights).T
        assert 0.92 < np.mean((lower < y) & (y < upper)) < 0.98
    w[::2] = 1
    with pytest.raises(ValueError, match="sample_weight cannot scale this fit's noise"):
        fr.StudentTRegressor().fit(X, y, w).summary(X, y, w).predict_interval(X, sample_weight=w)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (fr.HuberRegressor(alpha=0), [17]),
        (fr.StudentTRegressor(), [17]),
        (fr.MMRegressor(), [17]),
        (fr.MMRegressor(), [17, 18]),
    ],
)
def test_a_coefficient_that_rests_on_one_row_has_no_sandwich_error(model, rows):
    X, y = regression(200)
    X, y[18] = np.column_stack([X, np.isin(np.arange(200), rows)]), 1e3
    table = model.fit(X, y).summary(X, y, cov="sandwich")
    assert np.isnan(table.stderr).tolist() == [False] * 6 + [True]
    assert any("has leverage 1" in note for note in table.notes)


@pytest.mark.parametrize("cov", ["kernel", "nid", "bootstrap"])
def test_a_quantile_with_few_rows_beyond_it_is_noted(cov):
    X, y = regression(200)
    model = fr.QuantileRegressor(quantile=[0.001, 0.5, 0.999], alpha=0).fit(X, y)
    tables = model.summary(X, y, cov=cov, n_resamples=10)
    assert ["Only 0.2 of the 200 rows" in " ".join(t.notes) for t in tables] == [True, False, True]
