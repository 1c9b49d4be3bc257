"""`regress` on plain formulas: frames, estimators, missing values, predictions and errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from panels import indicators, panel
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

import fastreg as fr

FRAME = panel()
GAPS = FRAME.assign(
    x=FRAME["x"].mask(FRAME.index % 50 == 3),
    firm=FRAME["firm"].mask(FRAME.index % 75 == 3),
    unused=np.nan,
)
COMPLETE = GAPS[["x", "firm"]].notna().all(axis=1).to_numpy()
pytestmark = pytest.mark.filterwarnings("ignore:With only")


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "1",
        "0 + x",
        "0 + kind + x",
        "x * kind",
        "kind * C(year)",
        "kind:x + z",
        "kind:C(region):x",
        "C(kind, Sum) * z",
        "I(x**2) + np.log(w):kind",
    ],
)
def test_a_formula_gives_statsmodels_table(terms):
    fit = fr.regress(f"y ~ {terms}", FRAME, weights="w")
    expected = smf.wls(f"y ~ {terms}", FRAME, weights=FRAME["w"]).fit()
    assert_allclose(np.sort(fit.coef), np.sort(expected.params))
    assert_allclose(np.sort(fit.stderr), np.sort(expected.bse))
    assert_allclose(np.sort(fit.pvalues), np.sort(expected.pvalues), atol=1e-12)
    assert_allclose(fit.predict(FRAME), expected.fittedvalues, atol=1e-10)
    means = expected.get_prediction().conf_int()
    assert_allclose(fit.predict_interval(FRAME, kind="mean"), means, atol=1e-9)


def as_dict(frame):
    return {name: [None if pd.isna(v) else v for v in column] for name, column in frame.items()}


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        as_dict,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"firm": "category", "kind": "category", "worker": "uint8"}),
        lambda frame: frame.astype({"firm": object, "worker": float}).set_axis([7] * len(frame)),
        lambda frame: pl.from_pandas(frame).cast({"firm": pl.Categorical, "kind": pl.Categorical}),
    ],
)
def test_every_kind_of_frame_gives_the_fit_of_its_complete_rows(convert):
    formula, options = "y ~ x + kind | worker + firm", {"weights": "w", "cluster": "firm"}
    fit = fr.regress(formula, convert(GAPS), **options)
    expected = fr.regress(formula, FRAME[COMPLETE], **options)
    pd.testing.assert_frame_equal(fit.summary.to_frame(), expected.summary.to_frame())
    assert_allclose(fit.effects["firm"], expected.effects["firm"], atol=1e-12)
    assert_array_equal(np.isnan([fit.fitted, fit.residuals]), [~COMPLETE] * 2)
    assert "Dropped 16 of 600 rows for missing values: x 12, firm 8." in fit.summary.notes
    for new in (GAPS, convert(GAPS)):
        with pytest.warns(match="16 predictions are NaN.*missing"):
            assert_allclose(fit.predict(new), fit.fitted, atol=1e-12)


ESTIMATORS = [
    (fr.LinearRegression(positive=True), False),
    (fr.LinearRegression(half_life=100), False),
    (fr.HuberRegressor(), False),
    (fr.LADRegressor(), False),
    (fr.QuantileRegressor(quantile=[0.3, 0.8], alpha=0), False),
    (fr.StudentTRegressor(), False),
    (fr.MMRegressor(), False),
    (fr.MinimaxRegressor(), False),
    (fr.Regressor(fr.losses.Expectile(0.8)), False),
    (fr.EpsilonInsensitiveRegressor(alpha=0.1), True),
    (fr.Ridge(30.0, standardize=True), True),
    (fr.ElasticNet(0.02), True),
    (fr.RidgeCV(), True),
    (fr.RidgeCV(cv=4, scoring="neg_mean_absolute_error"), True),
    (fr.LassoCV(cv=KFold(3, shuffle=True, random_state=0)), True),
    (fr.ElasticNetCV(alphas=10), True),
    (fr.RegressorCV(fr.losses.Huber(), fr.penalties.L2(), alphas=[1, 0.1]), True),
    (fr.BayesianRidge(), True),
    (fr.BayesianLinearRegression(), True),
]


@pytest.mark.parametrize(("estimator", "penalised"), ESTIMATORS, ids=repr)
def test_each_estimator_fits_what_it_would_on_a_dense_matrix(estimator, penalised):
    cov = "HC3" if getattr(estimator, "half_life", None) else None
    fit = fr.regress("y ~ x + z + kind", FRAME, estimator=estimator, weights="w", cov=cov)
    X = np.hstack([FRAME[["x", "z"]], indicators(FRAME, ["kind"])[:, 1 - penalised :]])
    expected = clone(estimator).fit(X, FRAME["y"], FRAME["w"])
    table = expected.summary(X, FRAME["y"], FRAME["w"], **({"cov": cov} if cov else {}))
    assert_allclose(fit.coef.T, table.coef, atol=1e-7)
    assert_allclose(fit.stderr.T, table.stderr, rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(FRAME), fit.fitted, atol=1e-10)
    assert fit.certificate.converged
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    "options", [{"cov": "HAC", "lags": 3}, {"cov": "bootstrap", "block": 5, "n_resamples": 20}]
)
def test_options_reach_the_covariance(options):
    X, y = FRAME[["x", "z"]], FRAME["y"]
    expected = fr.LinearRegression().fit(X, y).summary(X, y, **options)
    assert_allclose(fr.regress("y ~ x + z", FRAME, **options).stderr, expected.stderr)


def test_cov_none_skips_the_errors():
    fit = fr.regress("y ~ x | firm", FRAME, cov="none", cluster="firm")
    assert fit.stderr.isna().all()
    assert_allclose(fit.coef, fr.regress("y ~ x | firm", FRAME).coef)


def test_rows_are_counted_as_the_user_counts_them():
    fit = fr.regress("y ~ x + firm", GAPS, estimator=fr.HuberRegressor())
    beyond = np.abs(fit.residuals) > 1.35 * fit.estimator.scale_
    assert_array_equal(fit.estimator.outliers_, beyond)
    splits = [(np.arange(300), np.arange(300, 600))]
    fit = fr.regress("y ~ x", GAPS, estimator=fr.RidgeCV(cv=splits))
    X, weights = GAPS[["x"]].fillna(0), GAPS["x"].notna()
    assert_allclose(
        fit.estimator.cv_mean_, fr.RidgeCV(cv=splits).fit(X, GAPS["y"], weights).cv_mean_
    )


def test_clusters_are_the_groups_of_a_splitter():
    estimator = fr.LassoCV(cv=GroupKFold(4))
    fit = fr.regress("y ~ x + z", FRAME, estimator=estimator, cluster="worker")
    expected = estimator.fit(FRAME[["x", "z"]], FRAME["y"], groups=FRAME["worker"])
    assert_allclose(fit.estimator.cv_mean_, expected.cv_mean_)


def test_an_unseen_level_is_nan_unless_a_penalty_makes_it_zero():
    new = {"x": [1.0, 1.0], "kind": ["a", "new"]}
    for formula in ("y ~ x + kind", "y ~ x | kind"):
        with pytest.warns(match="'kind' has levels that training did not: 'new'"):
            assert np.isnan(fr.regress(formula, FRAME).predict(new)).tolist() == [False, True]
    fit = fr.regress("y ~ x + kind", FRAME, estimator=fr.Ridge())
    assert fit.predict(new)[1] == pytest.approx(fit.coef["intercept"] + fit.coef["x"])


def test_changing_one_labelled_result_changes_no_other():
    fit = fr.regress("y ~ x + z", FRAME)
    coef = fit.coef
    coef.index.name, coef["x"] = "term", 99.0
    assert fit.stderr.index.name is None
    assert fit.coef["x"] != 99


def test_unsigned_identifiers_beyond_int64_keep_their_own_effects():
    frame = {"id": np.repeat(2**63 + np.arange(3, dtype=np.uint64), 2), "y": [0, 2, 3, 5, 8, 10]}
    assert_allclose(fr.regress("y ~ 1 | id", frame).predict(frame), [1, 1, 4, 4, 9, 9])


def test_the_later_of_collinear_columns_is_dropped_and_the_rest_are_fitted_without_it():
    frame = FRAME.assign(total=1e6 * (FRAME["x"] + FRAME["z"]) + 5, five=5.0)
    fit = fr.regress("y ~ five + total + x + z + w", frame, cov="HC1")
    expected = smf.ols("y ~ total + x + w", frame).fit(cov_type="HC1")
    assert list(fit.coef.index[fit.coef.isna()]) == ["five", "z"]
    assert_allclose(fit.coef.dropna(), expected.params)
    assert_allclose(fit.stderr.dropna(), expected.bse)
    assert fit.test("w").statistic == pytest.approx(expected.tvalues["w"] ** 2)
    assert np.isnan(fit.summary.contrast({"z": 1}).estimate)


def test_a_dot_leaves_out_the_columns_that_have_another_role():
    fit = fr.regress("log(w) ~ . | firm", FRAME[["w", "x", "z", "firm"]])
    assert list(fit.coef.index) == ["x", "z"]


def test_names_and_levels_stay_text():
    name, level = "<b>1/0", "<script>__import__('os')"
    frame = FRAME.assign(**{name: FRAME["kind"].replace("b", level), "my y": FRAME["y"]})
    fit = fr.regress(f"`my y` ~ `{name}` | `firm`", frame)
    assert f"{name}[T.a]" in str(fit)
    assert "<b>1" not in fit._repr_html_()
    assert "<script>" not in fr.regress(f"y ~ 0 + `{name}`", frame)._repr_html_()


def test_the_frame_is_neither_changed_nor_kept():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 12))).add_prefix("v")
    frame["g"], frame["h"] = rng.integers(50, size=20_000), rng.integers(9, size=20_000)
    before = frame.copy()
    fit = fr.regress("v0 ~ . | g + h", frame, cluster="g")
    pd.testing.assert_frame_equal(frame, before)
    assert len(pickle.dumps(fit)) < 2.2 * frame["v0"].nbytes  # its fitted values and residuals


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "data has no column 'xx': did you mean 'x'"),
        ("yy ~ x", {}, "data has no column 'yy'"),
        ("y ~ x | frim", {}, "did you mean 'firm'"),
        ("y ~ x", {"weights": "ww"}, "weights: data has no column 'ww'"),
        ("y ~ x", {"cluster": "frim"}, "cluster: data has no column 'frim'"),
        ("y ~ x", {"weights": "z"}, r"weights in 'z' have -.* in row \d"),
        ("y ~ x", {"weights": "kind"}, "'kind', which is text"),
        ("y ~ x + unused", {}, "no rows are left.*unused 600"),
        ("y ~ x", {"missing": "raise"}, r"column 'x' \(row 3\)"),
        ("kind ~ x", {}, "response 'kind' is text"),
        ("y ~ x +", {}, "is not usable"),
        ("y ~ (x", {}, "brackets"),
        ("x + z", {}, "no response"),
        ("y ~ 0", {}, "neither a column nor an intercept"),
        ("y ~ log(year - 2000)", {}, r"infinity for 'log\(year - 2000\)' in row \d"),
        ("log(z) ~ x", {}, r"NaN for 'log\(z\)'"),
        ("y ~ x | z", {}, "every row is alone"),
        ("y ~ x", {"cov": "cluster"}, "needs cluster="),
        ("y ~ x", {"cov": "HC1", "cluster": "firm"}, "cluster would be ignored"),
        ("y ~ x", {"cluster": "firm", "estimator": fr.LADRegressor()}, "cov='bootstrap'"),
    ],
)
def test_a_mistake_gets_a_short_error_that_names_it(formula, options, message):
    with pytest.raises(ValueError, match=message) as error:
        fr.regress(formula, GAPS, **options)
    assert len(str(error.value)) < 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": FRAME["w"]}, "weights must be the name of a column"),
        ({"cluster": FRAME["firm"].tolist()}, "cluster must be the name of a column"),
        ({"estimator": fr.Lasso}, "estimator must be"),
        ({"groups": "firm"}, "no argument 'groups'"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(options, message):
    with pytest.raises(TypeError, match=message):
        fr.regress("y ~ x", FRAME, **options)


def test_a_factor_that_is_too_large_for_a_term_is_told_to_be_absorbed():
    frame = {"y": np.arange(40_000.0), "g": np.arange(40_000) // 2}
    with pytest.raises(MemoryError, match=r"20,000 levels.*absorb the factor"):
        fr.regress("y ~ C(g)", frame)
