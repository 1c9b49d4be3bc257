"""Least-squares summaries, and what all summaries share."""

import pickle
import pickletools
import tracemalloc
from html.parser import HTMLParser

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from catalogue import EVERY, UNPENALISED, fitted, over
from numpy.testing import assert_allclose, assert_array_equal
from oracles import correct_digits, read_nist, regression, weights_for
from scipy import sparse
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg.losses import Huber
from fastreg.penalties import L2, Quadratic

COVS = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]
WITH_FORMULA = {name: model for name, model in UNPENALISED.items() if name != "Minimax"}


def options_for(cov, n):
    groups = np.random.default_rng(0).permutation(n) % 40
    return {"cov": cov} | {"cluster": {"groups": groups}, "HAC": {"lags": 4}}.get(cov, {})


def summary_of(X, y, w=None, fit_intercept=True, **options):
    model = fr.LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    return model.summary(X, y, w, **options)


def reference(X, y, w=None, fit_intercept=True, cov="classical", groups=None, lags=None):
    model = sm.WLS(y, sm.add_constant(X) if fit_intercept else X, 1.0 if w is None else w)
    keywords = {"cluster": {"groups": groups}, "HAC": {"maxlags": lags}}.get(cov)
    return model.fit(cov_type=cov.replace("classical", "nonrobust"), cov_kwds=keywords, use_t=True)


def predictions(results, rows, **options):
    """With G − 1 degrees of freedom for clusters, which statsmodels uses only for coefficients."""
    found = results.get_prediction(rows, **options)
    found.dist_args = (getattr(results, "df_resid_inference", results.df_resid),)
    return found


def with_dummies(n=90):
    X, y = regression(n, 2)
    level = np.arange(n) % 3
    return np.column_stack([X, np.eye(3)[level]]), y + 0.4 * level


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov", COVS)
def test_the_table_is_statsmodels(cov, weighted, fit_intercept):
    X, y = regression(120, df=4)
    arguments = X, y, weights_for(120) if weighted else None, fit_intercept
    ours, theirs = (f(*arguments, **options_for(cov, 120)) for f in (summary_of, reference))
    for name, other in {
        "coef": "params", "stderr": "bse", "statistic": "tvalues", "pvalues": "pvalues",
        "r2": "rsquared", "adjusted_r2": "rsquared_adj", "f_statistic": "fvalue",
        "f_pvalue": "f_pvalue", "log_likelihood": "llf", "aic": "aic", "bic": "bic",
    }.items():  # fmt: skip
        assert_allclose(getattr(ours, name), getattr(theirs, other), rtol=1e-8, err_msg=name)
    assert_allclose(ours.cov, theirs.cov_params(), rtol=1e-8)
    assert_allclose(ours.conf_int(0.9), theirs.conf_int(0.1), rtol=1e-8)
    assert_allclose(ours.residual_stderr**2, theirs.scale, rtol=1e-8)
    assert_allclose(ours.durbin_watson, sm.stats.durbin_watson(theirs.wresid), rtol=1e-8)

    R, r = np.random.default_rng(0).normal(size=(2, len(ours.coef))), [1.0, -2.0]
    test, expected = ours.test(R, r), theirs.f_test((R, r))
    assert_allclose([test.statistic, test.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-8)
    assert (test.df_num, test.df_denom) == (2, expected.df_denom)
    found = list(vars(ours.contrast(R[0])).values())
    expected = theirs.t_test(R[0]).summary_frame().to_numpy()[0, [0, 1, 4, 5, 2, 3]]
    assert_allclose(found, expected, rtol=1e-8)

    new, precisions = regression(7, seed=1)[0], weights_for(7)
    rows = sm.add_constant(new) if fit_intercept else new
    expected = predictions(theirs, rows, weights=precisions)
    assert_allclose(ours.predict_interval(new, kind="mean"), expected.conf_int(), rtol=1e-8)
    found = ours.predict_interval(new, 0.8, sample_weight=precisions)
    assert_allclose(found, expected.conf_int(obs=True, alpha=0.2), rtol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC3"},
        {"cov": "HAC", "lags": 0},
        {"cov": "HAC", "lags": 30},
        {"cov": "cluster", "groups": np.arange(12_000) % 31},
        {"cov": "cluster", "groups": np.arange(12_000)},
    ],
    ids=["HC3", "no lags", "lags", "large groups", "groups of one"],
)
def test_sums_carry_across_tiles(options):
    X, y = regression(12_000, 15)
    assert_allclose(summary_of(X, y, **options).stderr, reference(X, y, **options).bse, rtol=1e-8)


@pytest.mark.parametrize("cov", COVS)
def test_a_mostly_empty_sparse_x_has_the_same_table(cov):
    rng, options = np.random.default_rng(0), options_for(cov, 1500)
    X = rng.normal(3, 1, (1500, 60)) * (rng.random((1500, 60)) < 0.01)
    X[:, 0] = rng.normal(100, 1, 1500)
    y, w = rng.normal(size=1500), weights_for(1500)
    ours = summary_of(sparse.csr_array(X), y, w, **options)
    assert_allclose(ours.stderr, reference(X, y, w, **options).bse, rtol=1e-8)


def test_the_condition_is_that_of_the_standardised_columns():
    X, y = regression(200, 40)
    assert_allclose(summary_of(X, y).condition, np.linalg.cond((X - X.mean(0)) / X.std(0)))


@pytest.mark.parametrize(
    "name",
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in "345")],
)
def test_nist_standard_errors(shared, name):
    X, y, _, certified = read_nist(shared, name)
    found = summary_of(X, y, fit_intercept=not name.startswith("NoInt")).stderr
    # Forming Filip's powers in float64 already costs all but 7.6 digits.
    assert correct_digits(found, certified) >= (6.5 if name == "Filip" else 11)


@pytest.mark.parametrize("name", ["Wampler1", "Wampler2"])
def test_nist_exact_fits_have_no_error(shared, name):
    X, y, coef, _ = read_nist(shared, name)
    assert (summary_of(X, y).stderr <= 1e-9 * np.abs(coef)).all()


@pytest.mark.parametrize("closeness", [1e-2, 1e-4, 1e-6])
def test_nearly_collinear_columns_keep_their_digits(closeness):
    X, y = regression(30, 3)
    X[:, 2] = X[:, 1] + closeness * X[:, 2]
    with mpmath.workdps(50):
        A, b = mpmath.matrix(sm.add_constant(X)), mpmath.matrix(y)
        solver = (A.T * A) ** -1 * A.T
        hat, residuals = A * solver, b - A * (solver * b)
        scaled = solver * mpmath.diag([residuals[i] / (1 - hat[i, i]) for i in range(30)])
        exact = [float(mpmath.norm(scaled[j, :])) for j in range(4)]
    assert_allclose(summary_of(X, y, cov="HC3").stderr, exact, rtol=1e-8)


def test_influence_is_statsmodels_and_skips_rows_of_no_weight():
    (X, y), w = regression(), weights_for(60) * (np.arange(60) % 7 > 0)
    ours, kept, root = summary_of(X, y, w, influence=True), w > 0, np.sqrt(w[w > 0])
    theirs = sm.OLS(y[kept] * root, sm.add_constant(X[kept]) * root[:, None]).fit().get_influence()
    assert_allclose(ours.leverage[kept], theirs.hat_matrix_diag)
    assert_allclose(ours.studentized_residuals[kept], theirs.resid_studentized_external)
    assert_allclose(ours.cooks_distance[kept], theirs.cooks_distance[0])
    assert not ours.leverage[~kept].any()
    assert np.isnan(ours.studentized_residuals[~kept]).all()
    with pytest.raises(AttributeError, match="influence=True"):
        _ = summary_of(X, y).leverage


@pytest.mark.parametrize("cov", COVS)
def test_a_zero_weight_drops_the_row_and_the_weights_unit_is_free(cov):
    (X, y), w = regression(120), weights_for(120) * (np.arange(120) % 7 > 0)
    options, kept = options_for(cov, 120), w > 0
    ours = summary_of(X, np.where(kept, y, 1e9), 1e7 * w, **options)
    if cov == "cluster":
        options["groups"] = options["groups"][kept]
    assert_allclose(ours.pvalues, reference(X[kept], y[kept], w[kept], **options).pvalues, 1e-8)
    assert ours.n_rows == kept.sum()


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, np.float32])
@pytest.mark.parametrize("cov", COVS)
@pytest.mark.filterwarnings("ignore:There are too few rows for so many lags")
def test_a_full_set_of_dummies_is_named_and_tested_whole(cov, storage):
    X, y = with_dummies()
    X = X.astype(np.float32).astype(float)
    names, options = ["a", "b", "north", "south", "west"], options_for(cov, 90)
    ours = summary_of(storage(X), y, names=names, terms={"region": names[2:]}, **options)
    theirs = reference(X[:, :-1], y, **options)
    assert "intercept, north, south, west." in ours.notes[0]
    assert np.isnan([ours.stderr[[0, 3, 4, 5]], ours.pvalues[[0, 3, 4, 5]]]).all()
    assert_allclose(ours.pvalues[1:3], theirs.pvalues[1:3], rtol=1e-8)
    assert_allclose(ours.f_statistic, theirs.fvalue, rtol=1e-8)
    assert ours.test("region").df_num == 2
    assert_allclose(ours.test("region").pvalue, theirs.f_test(np.eye(5)[3:]).pvalue, rtol=1e-8)
    assert_allclose(ours.contrast({"north": 1, "west": -1}).pvalue, theirs.pvalues[3], rtol=1e-8)
    assert np.isnan(ours.contrast({"north": 1, "west": 1}).stderr)
    with pytest.raises(ValueError, match="cannot test"):
        ours.test("north")
    new = np.vstack([X[:3], [0, 0, 1, 1, 0]])
    expected = predictions(theirs, sm.add_constant(X[:3, :-1])).conf_int(obs=True)
    assert_allclose(ours.predict_interval(new), [*expected, [np.nan] * 2], rtol=1e-8)


@over(WITH_FORMULA)
def test_twin_and_constant_columns_cost_the_others_nothing(model):
    X, y = regression(200, 3, df=4)
    wider = np.column_stack([X, 2.0**30 * X[:, 2], np.zeros(200)])
    ours, plain = (fitted(model, A, y).summary(A, y) for A in (wider, X))
    assert "x2, x3, x4." in ours.notes[0]
    assert_allclose(ours.stderr, [*plain.stderr[:3], *[np.nan] * 3], rtol=1e-5)
    wider[:, 4] = 0.1
    assert np.isnan(fitted(model, wider, y).summary(wider, y).stderr[0])


@pytest.mark.parametrize("cov", ["HC2", "HC3"])
def test_a_row_of_leverage_one_is_named_and_spares_the_other_errors(cov):
    X, y = regression()
    w, others = np.append(0, np.ones(59)), np.setdiff1d(np.arange(60), [0, 17])
    ours = summary_of(np.column_stack([X, np.arange(60) == 17]), y, w, cov=cov, influence=True)
    assert "Row 17 has leverage 1" in ours.notes[0]
    assert_allclose(ours.stderr, [*reference(X[others], y[others], cov=cov).bse, np.nan], 1e-8)
    assert np.isnan(ours.cooks_distance).nonzero()[0].tolist() == [17]


@pytest.mark.parametrize(
    ("model", "cov"),
    [(fr.LinearRegression(), cov) for cov in COVS]
    + [(model, None) for model in WITH_FORMULA.values()]
    + [(fr.LADRegressor(), "kernel")],
    ids=str,
)
def test_units_offsets_and_storage_leave_the_slopes_p_values(model, cov):
    X, y = regression(150, df=4)
    X, options = np.round(X * 1024) / 1024, options_for(cov, 150)
    X[::3, 3] = 0

    def statistics(X, y):
        return fitted(model, X, y).summary(X, y, **options).statistic[1:]

    expected = statistics(X, y)
    wild = X * [2.0**40, 2.0**-40, 1, 1, 1] + [0, 0, 2.0**30, 0, 0]
    assert_allclose(
        statistics(wild, y * 2.0 ** (-30 * (model.get_params().get("scale") != 1))),
        expected,
        rtol=1e-5,
    )
    for same in (np.asfortranarray(X, np.float32), sparse.csc_array(X), pl.DataFrame(X)):
        assert_allclose(statistics(same, y), expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 3), (2, 4), (4, 3), (20, 3000)], ids=str)
@over({name: UNPENALISED[name] for name in ("LinearRegression", "LAD", "Huber-mad")})
def test_an_interpolating_fit_has_no_errors(model, shape):
    X, y = regression(*shape)
    summary = fitted(model, X, y).summary(X, y)
    assert np.isnan(summary.pvalues).all()
    assert "as many parameters as rows" in " ".join(str(summary).split())


def test_each_target_has_its_own_table():
    X, y = regression()
    Y = pd.DataFrame({"price": y, "cost": regression(seed=1)[1]})
    ours = summary_of(X, Y, cov="HC1")
    assert ours.labels == ["price", "cost"]
    assert_allclose(ours.stderr, [reference(X, Y[name], cov="HC1").bse for name in Y])
    assert ours.to_frame().loc[("cost", "x1"), "stderr"] == ours[1].stderr[2]
    assert ours.predict_interval(X).shape == (60, 2, 2)
    both, gap = (
        summary_of(X, target, cov="bootstrap", n_resamples=30) for target in (Y, Y.cost - y)
    )
    assert_allclose(both.test_equal("x1").pvalue, gap.pvalues[2])
    with pytest.raises(ValueError, match="needs cov='bootstrap'"):
        ours.test_equal("x1")
    with pytest.raises(ValueError, match="fitted to 2 target"):
        fr.LinearRegression().fit(X, Y).summary(X, y)


@pytest.mark.parametrize("shape", [(60, 5), (25, 40)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "make",
    [
        lambda p: fr.Ridge(30.0, standardize=True),
        lambda p: fr.Lasso(0.2),
        lambda p: fr.ElasticNet(0.3, penalty_weights=np.arange(p) > 0),
        lambda p: fr.Ridge(3.0, positive=True),
        lambda p: fr.Regressor(penalty=Quadratic.differences(p), alpha=1.0),
        lambda p: fr.Regressor(Huber(), L2(), 1.0),
        lambda p: fr.HuberRegressor(alpha=20.0, scale=1.5),
        lambda p: fr.QuantileRegressor(quantile=0.37, alpha=0.1),
    ],
)
def test_a_penalised_fit_has_effective_df_and_no_p_values(make, shape):
    """They are how far each fitted value follows its own response, summed."""
    (X, y), w, model = regression(*shape), weights_for(shape[0]), make(shape[1])
    base = fitted(model, X, y, sample_weight=w)
    follows = [
        (fitted(model, X, y + 1e-4 * bump, sample_weight=w).predict(X) - base.predict(X)) @ bump
        for bump in np.eye(len(y))
    ]
    summary = base.summary(X, y, w)
    assert_allclose(summary.effective_df, sum(follows) / 1e-4, rtol=1e-4)
    assert np.isnan([summary.stderr, summary.pvalues]).all()
    assert "a penalty biases" in summary.notes[-1]
    with pytest.raises(ValueError, match="needs a fit without a penalty"):
        base.summary(X, y, w, cov="bootstrap")


def test_a_penalty_of_zero_is_none_and_bounds_are_not():
    X, y = regression()
    for model in (fr.Ridge(0.0), fr.Lasso(0.0)):
        assert_allclose(model.fit(X, y).summary(X, y).stderr, reference(X, y).bse)
    model = fr.LinearRegression(positive=True).fit(X, y)
    assert "bound" in model.summary(X, y).notes[0]
    assert_allclose(model.summary(X, y).r2, model.score(X, y))


@over(EVERY)
def test_other_data_is_refused_but_another_order_is_not(model):
    (X, y), w = regression(df=3), weights_for(60)
    with pytest.raises(NotFittedError):
        model.summary(X, y)
    model = fitted(model, X, y, sample_weight=w)
    assert_allclose(model.summary(X[::-1], y[::-1], w[::-1]).coef[..., 1:], model.coef_)
    others = [(*regression(seed=1), w), (X, y + 0.1, w), (X[:, ::-1], y, w)]
    if not isinstance(model, fr.MinimaxRegressor):
        others += [(X, y), (X[:30], y[:30], w[:30])]
    for other in others:
        with pytest.raises(ValueError, match="not the data that this model was fitted to"):
            model.summary(*other)


@over(EVERY)
def test_a_summary_prints_and_pickles_without_private_names(model):
    X, y = regression()
    summary = fitted(model, X, y).summary(X, y)
    stored = pickle.dumps(summary, protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {name for name in modules if name.startswith("fastreg")} == {"fastreg"}
    assert str(pickle.loads(stored)) == str(summary)
    assert f"{summary.coef.flat[1]:.5g}" in str(summary)


def test_names_come_from_the_frame_and_stay_text_in_html():
    X, y = regression(p=3)
    frame = pd.DataFrame(X, columns=["<script>alert(1)</script>", "a & b", "<b>twin"])
    frame["</td>"] = frame["<b>twin"]
    summary, tags, text = summary_of(frame, y), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(summary._repr_html_())
    assert "script" not in tags
    assert set(frame) <= set(text)
    assert any("<b>twin, </td>" in note for note in text)
    assert summary.to_frame().index.tolist() == ["intercept", *frame]
    assert_array_equal(summary.to_frame(0.5)[["lower", "upper"]], summary.conf_int(0.5))
    with pytest.raises(ValueError, match="same order"):
        summary.predict_interval(frame.iloc[:, ::-1])


def test_few_groups_warn_and_cannot_test_more_than_they_number():
    X, y = regression()
    with pytest.warns(UserWarning, match="only 3 groups") as caught:
        summary = summary_of(X, y, cov="cluster", groups=list("abc") * 20)
    assert caught[0].filename == __file__
    assert summary.df == 2
    assert np.isnan(summary.f_statistic)
    with pytest.raises(ValueError, match="too few groups"):
        summary.test(["x0", "x1", "x2"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC9"}, "cov.*must be one of"),
        ({"cov": "nid"}, "cov.*must be one of"),
        ({"cov": "cluster"}, "needs groups"),
        ({"cov": "HAC"}, "needs lags"),
        ({"cov": "HAC", "lags": 60}, "lags is 60"),
        ({"cov": "HAC", "lags": -1}, "lags must be at least 0"),
        ({"groups": np.arange(60)}, "groups would be ignored"),
        ({"cov": "HC1", "block": 3}, "block would be ignored"),
        ({"cov": "bootstrap", "block": 3, "groups": np.arange(60)}, "pass one of them"),
        ({"cov": "bootstrap", "n_resamples": 1}, "n_resamples must be at least 2"),
        ({"cov": "cluster", "groups": [1, 2]}, "one label for each of the 60 rows"),
        ({"cov": "cluster", "groups": np.ones(60)}, "only one group"),
        ({"cov": "cluster", "groups": [np.nan, *range(59)]}, "missing labels"),
        ({"cov": "cluster", "groups": [np.nan, *"a" * 30, *"b" * 29]}, "missing labels"),
        ({"cov": "cluster", "groups": pd.array([None, *"a" * 30, *"b" * 29])}, "missing labels"),
        ({"names": ["a"]}, "names has 1 entries"),
        ({"terms": {"t": ["nope"]}}, r"terms\['t'\] has 'nope'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        summary_of(*regression(), **options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.conf_int(95), "level must be in"),
        (lambda s: s.test("age"), "'age' is not a column"),
        (lambda s: s.test([1, 0]), "R has shape"),
        (lambda s: s.test(np.eye(6)[:2], [1, 2, 3]), "r must be"),
        (lambda s: s.test(np.eye(6)[[1, 1]]), "repeat others"),
        (lambda s: s.contrast([np.nan] * 6), "vector has NaN"),
        (lambda s: s.predict_interval(np.ones((2, 3))), "X has 3 features"),
        (lambda s: s.predict_interval(np.full((2, 5), np.nan)), "X has NaN"),
        (lambda s: s.predict_interval(np.ones((2, 5)), kind="new"), "kind must be"),
    ],
)
def test_a_bad_question_is_named(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(summary_of(*regression()))


@pytest.mark.parametrize("cov", COVS)
def test_x_is_not_copied(cov):
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 80), np.float32), rng.random(100_000)
    model, options = fr.LinearRegression().fit(X, y), options_for(cov, len(y))
    with threadpool_limits(1):
        tracemalloc.start()
        model.summary(X, y, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HAC"])
def test_a_dummy_for_one_row_has_no_error_and_the_rest_are_statsmodels(cov):
    X, y = regression()
    X, options = np.column_stack([X, np.arange(60) == 17]), options_for(cov, 60)
    ours = summary_of(X, y, **options)
    assert "Row 17 has leverage 1" in ours.notes[0]
    assert_allclose(ours.stderr, [*reference(X, y, **options).bse[:-1], np.nan], 1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_dummies_for_clusters_have_no_errors_and_the_slopes_are_statsmodels(weighted):
    (X, y), groups = regression(200), np.arange(200) // 5
    dummies, options = np.eye(40)[groups][:, 1:], {"cov": "cluster", "groups": groups}
    w = weights_for(200) + 0.1 if weighted else None
    alone = summary_of(dummies, y, w, **options)
    assert np.isnan(alone.pvalues).all()
    assert "40 of the groups alone" in alone.notes[0]
    for count in (39, 1):
        both = np.column_stack([X, dummies[:, :count]])
        ours, theirs = summary_of(both, y, w, **options), reference(both, y, w, **options)
        assert_allclose(ours.stderr[1:], [*theirs.bse[1:6], *[np.nan] * count], 1e-8)


def test_fewer_clusters_than_columns_still_give_the_errors_of_statsmodels():
    (X, y), options = regression(), {"cov": "cluster", "groups": np.arange(60) % 3}
    with pytest.warns(UserWarning, match="only 3 groups"):
        assert_allclose(summary_of(X, y, **options).stderr, reference(X, y, **options).bse, 1e-8)


def test_labelled_hypotheses_are_read_by_their_labels():
    X, y = regression(p=3)
    ours, theirs = summary_of(X, y, names=list("abc")), reference(X, y)
    one = pd.Series({"c": 1.0, "b": 0.0, "a": -2.0, "intercept": 0.0})
    for R in (one, one.to_frame().T, one[["c", "a"]], dict(one), pl.DataFrame(dict(one))):
        assert_allclose(ours.test(R).statistic, theirs.f_test([0, -2, 0, 1]).fvalue)
    expected = theirs.f_test(([[0, 1, 0, 0], [0, 0, 0, 1]], [1, 3])).fvalue
    R, r = pd.DataFrame({"c": [0, 1], "a": [1, 0]}, ["a", "c"]), pd.Series({"c": 3, "a": 1})
    assert_allclose([ours.test(R, r).statistic, ours.test(["a", "c"], r).statistic], expected)
    numbered = pd.DataFrame([[0, 1, 0, 0], [0, 0, 0, 1]])
    assert_allclose(ours.test(numbered, pd.Series([1, 3])).statistic, expected)
    with pytest.raises(ValueError, match="'z' is not a column"):
        ours.test(one.rename({"a": "z"}))


def test_new_rows_may_not_misplace_the_names_given_to_an_array():
    X, y = regression(p=3)
    ours, frame = summary_of(X, y, names=list("abc")), pd.DataFrame(X, columns=list("abc"))
    assert_allclose(ours.predict_interval(frame), ours.predict_interval(X))
    with pytest.raises(ValueError, match="X has columns c, b, a, but the fit had a, b, c"):
        ours.predict_interval(frame[list("cba")])


def test_a_term_may_not_hide_a_column():
    X, y = regression(p=3)
    with pytest.raises(ValueError, match="'x0' names both a column and a term"):
        summary_of(X, y, terms={"x0": ["x1"]}).test("x0")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_huge_outlier_is_studentised_by_the_fit_without_it(weighted, fit_intercept):
    (X, y), w = regression(), weights_for(60) + 0.1 if weighted else np.ones(60)
    y[0] = 1e10
    rest = reference(X[1:], y[1:], w[1:], fit_intercept)
    row = np.append(1, X[0]) if fit_intercept else X[0]
    deviation = np.sqrt(rest.scale / w[0] + row @ rest.cov_params() @ row)
    ours = summary_of(X, y, w, fit_intercept, influence=True)
    assert_allclose(ours.studentized_residuals[0], (y[0] - row @ rest.params) / deviation, 1e-5)


def test_the_predictions_in_place_of_y_bring_a_note():
    X, y = regression()
    model = fr.LinearRegression().fit(X, y)
    assert "Every row lies on the fit" in model.summary(X, model.predict(X)).notes[0]
    assert not model.summary(X, y).notes


def test_a_long_sparse_table_lists_what_was_selected():
    X = np.random.default_rng(0).normal(size=(80, 400))
    y = 5 * X[:, 250] - 5 * X[:, 399]
    table = fr.Lasso(1.0, fit_intercept=False).fit(X, y).summary(X, y)
    listed = [line.split()[0] for line in str(table).splitlines() if line.startswith("x")]
    assert listed == ["x250", "x399"]
    assert "zero are not shown: 398" in table._repr_html_()


@pytest.mark.parametrize("constant", ["ones", "dummies", "both", "shares"])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
def test_a_constant_among_the_columns_acts_as_an_intercept(constant, storage, cov):
    (X, y), w, options = with_dummies(), weights_for(90), options_for(cov, 90)
    if constant == "shares":
        X[:, 2:] = np.random.default_rng(0).dirichlet([1, 2, 3], 90)
    sevens = np.full(90, 7.0)
    own = {"ones": np.column_stack([X[:, :-1], sevens]), "both": np.column_stack([sevens, X])}
    ours = summary_of(storage(own.get(constant, X)), y + 100, w, False, **options)
    theirs = reference(X[:, :-1], y + 100, w, **options)
    assert_allclose(
        [ours.r2, ours.adjusted_r2, ours.f_statistic, ours.f_pvalue],
        [theirs.rsquared, theirs.rsquared_adj, theirs.fvalue, theirs.f_pvalue],
        rtol=1e-7,
    )
    assert "about zero" not in " ".join(ours.notes)


@pytest.mark.parametrize("model", [fr.LinearRegression, fr.Ridge, fr.Lasso, fr.RidgeCV])
def test_r_squared_is_about_zero_only_without_a_constant_and_then_says_so(model):
    X, y = regression()
    Y, model = np.column_stack([y, y + 100]), model(fit_intercept=False)
    for columns, centre in ((X, 0), (sm.add_constant(X), Y.mean(axis=0))):
        tables = model.fit(columns, Y).summary(columns, Y)
        unexplained = ((Y - model.predict(columns)) ** 2).sum(0) / ((Y - centre) ** 2).sum(0)
        assert_allclose([table.r2 for table in tables], 1 - unexplained)
        assert ("about zero, not about the mean" in " ".join(tables[1].notes)) == (columns is X)


def test_a_constant_alone_explains_nothing_and_has_no_f_test():
    summary = summary_of(np.ones((60, 1)), regression()[1] + 100, fit_intercept=False)
    assert summary.r2 == pytest.approx(0, abs=1e-12)
    assert np.isnan(summary.f_pvalue)


@pytest.mark.parametrize("model", [fr.LinearRegression(), fr.BayesianRidge()])
@pytest.mark.parametrize("names", [[2021, 2022, 2023], [0, 1, 2]])
def test_columns_named_by_numbers_may_not_change_places(model, names):
    X, y = regression(p=3)
    frame = pd.DataFrame(X, columns=names)
    summary = model.fit(frame, y).summary(X, y)
    assert_allclose(summary.predict_interval(frame), summary.predict_interval(X))
    with pytest.raises(ValueError, match="in the same order"):
        summary.predict_interval(frame[names[::-1]])


@pytest.mark.parametrize("targets", [1, 2])
def test_labels_in_another_order_bring_one_warning(targets):
    X, y = regression()
    frame, Y = pd.DataFrame(X), np.column_stack([y, -y][:targets]).squeeze()
    backwards = pd.Series(1 + np.arange(60) % 30)[::-1]
    with pytest.warns(UserWarning, match="groups has the same index as X") as first:
        summary = summary_of(frame, Y, cov="cluster", groups=backwards)
    with pytest.warns(UserWarning, match="sample_weight has the same index as X") as second:
        summary.predict_interval(frame, sample_weight=backwards)
    assert [warning.filename for warning in (*first, *second)] == [__file__] * 2


def test_tests_and_contrasts_print_as_many_digits_as_a_table():
    assert repr(fr.WaldTest(148 / 3, 0.005068359375, 2, 1234567)) == (
        "WaldTest(statistic=49.333, pvalue=0.00507, df_num=2, df_denom=1234567)"
    )
    assert str(fr.Contrast(2 / 3, 1 / 9, 4 / 9, 8 / 9, 6.0, 2e-9 / 3)) == (
        "Contrast(estimate=0.66667, stderr=0.11111, lower=0.44444, upper=0.88889, statistic=6, "
        "pvalue=6.67e-10)"
    )
