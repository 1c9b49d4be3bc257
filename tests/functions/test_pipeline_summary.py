"""Names and terms reach the summary through a pipeline."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastreg as fr
from fastreg.basis import Formula, Fourier, Polynomial

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": rng.uniform(20, 60, 90),
        "hour": rng.uniform(0, 24, 90),
        "region": rng.choice(list("abcd"), 90),
    }
)
Y = 0.1 * FRAME.age + (FRAME.region == "c") + rng.normal(size=90)


def reference(formula):
    return smf.ols(f"y ~ {formula}", FRAME.assign(y=Y)).fit()


def f_statistic(whole, without):
    return reference(whole).compare_f_test(reference(without))[0]


def summarised(*steps, X=FRAME, **options):
    return fr.summary(make_pipeline(*steps, fr.LinearRegression()).fit(X, Y), X, Y, **options)


@pytest.mark.parametrize("X", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_a_formulas_table_is_statsmodels(X):
    table = summarised(Formula("age * region"), X=X, cov="HC3").to_frame()
    expected = reference("age * region").get_robustcov_results("HC3")
    names = ["intercept", *expected.model.exog_names[1:]]
    assert_allclose(table.coef[names], expected.params)
    assert_allclose(table.stderr[names], expected.bse)


@pytest.mark.parametrize("between", [[], [StandardScaler()], ["passthrough"]], ids=str)
def test_a_term_is_tested_whole(between):
    table = summarised(Formula("age + region"), *between)
    assert table.test("region").statistic == pytest.approx(f_statistic("age + region", "age"))


def test_terms_come_through_a_column_transformer():
    features = ColumnTransformer(
        [
            ("curve", make_pipeline(StandardScaler(), Polynomial(2)), ["age"]),
            ("daily", Fourier(1, 24), ["hour"]),
            ("text", Formula("region"), ["region"]),
        ]
    )
    parts = {
        "age": "age + I(age**2)",
        "daily": "np.sin(hour * np.pi / 12) + np.cos(hour * np.pi / 12)",
        "region": "region",
    }
    table = summarised(features)
    for term in parts:
        rest = " + ".join(part for name, part in parts.items() if name != term)
        expected = f_statistic(" + ".join(parts.values()), rest)
        assert table.test(term).statistic == pytest.approx(expected)


def test_intervals_take_raw_rows_even_after_a_refit_and_a_pickle():
    X = FRAME[["age"]]
    pipeline = make_pipeline(StandardScaler(), fr.LinearRegression()).fit(X, Y)
    table = fr.summary(pipeline, X, Y)
    pipeline.fit(X + 100, Y)
    expected = reference("age").get_prediction(X[:5]).conf_int(obs=True)
    assert_allclose(pickle.loads(pickle.dumps(table)).predict_interval(X[:5]), expected)


def test_a_search_is_summarised_by_its_best_pipeline():
    pipeline = make_pipeline(Formula("hour"), fr.LinearRegression())
    search = GridSearchCV(pipeline, {"formula__formula": ["hour", "age"]}).fit(FRAME, Y)
    assert fr.summary(search, FRAME, Y).names == ["intercept", "age"]


def test_selected_columns_keep_their_names_and_get_a_caution():
    table = summarised(Formula("age + hour + region"), SelectKBest(f_regression, k=2))
    assert table.names == ["intercept", "age", "region[T.c]"]
    assert table.test("region").df_num == 1
    assert "selected these columns" in str(table)


def test_a_step_without_names_leaves_numbers_unless_names_are_given():
    steps = Formula("age + hour"), FunctionTransformer(np.sqrt)
    assert summarised(*steps).names == ["intercept", "x0", "x1"]
    parts = ColumnTransformer([("root", FunctionTransformer(np.sqrt), ["age"])])
    assert summarised(parts).names == ["intercept", "x0"]
    assert summarised(*steps, names=["a", "h"]).names == ["intercept", "a", "h"]


def test_a_model_that_cannot_be_summarised_is_named():
    X = FRAME[["age"]]
    with pytest.raises(TypeError, match="model must end in a linear estimator"):
        fr.summary(linear_model.Ridge().fit(X, Y), X, Y)
    with pytest.raises(TypeError, match="model must be a fitted estimator"):
        fr.summary(X, X, Y)
    with pytest.raises(NotFittedError):
        fr.summary(make_pipeline(Polynomial(), fr.Ridge()), X, Y)


def test_a_term_is_found_as_it_was_written():
    model = make_pipeline(Formula("age + I(age**2) + {hour*2}"), fr.LinearRegression())
    table, whole = fr.summary(model.fit(FRAME, Y), FRAME, Y), "age + I(age**2) + hour"
    assert_allclose(table.test("I(age**2)").statistic, f_statistic(whole, "age + hour"))
    assert_allclose(table.test("{hour*2}").statistic, f_statistic(whole, "age + I(age**2)"))


@pytest.mark.parametrize("prefixed", [True, False])
def test_a_part_named_after_another_column_does_not_hide_it(prefixed):
    parts = [("age", StandardScaler(), ["hour"]), ("rest", "passthrough", ["age"])]
    features = ColumnTransformer(parts, verbose_feature_names_out=prefixed)
    table = fr.summary(make_pipeline(features, fr.LinearRegression()).fit(FRAME, Y), FRAME, Y)
    assert_allclose(table.test("age__").statistic, f_statistic("age + hour", "age"))
    if prefixed:
        with pytest.raises(ValueError, match="'age' is not a column or a term"):
            table.test("age")
    else:
        assert_allclose(table.test("age").statistic, f_statistic("age + hour", "hour"))


def nested(formula, *others):
    return ColumnTransformer([("terms", make_pipeline(Formula(formula)), list(FRAME)), *others])


@pytest.mark.parametrize("wrap", [Formula, nested])
@pytest.mark.parametrize(
    ("formula", "fit_intercept", "clash"),
    [
        ("age - 1", True, "has no intercept, but LinearRegression fits one"),
        ("0 + region", True, "has no intercept"),
        ("age + region", False, "counts on an intercept, but LinearRegression has fit_intercept="),
        ("1 + age", False, "counts on an intercept"),
    ],
)
def test_a_clash_over_the_intercept_is_named(wrap, formula, fit_intercept, clash):
    model = make_pipeline(wrap(formula), fr.LinearRegression(fit_intercept=fit_intercept))
    with pytest.warns(UserWarning, match=clash):
        table = fr.summary(model.fit(FRAME, Y), FRAME, Y)
    assert repr(formula) in table.notes[-1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "features",
    [
        Formula("age"),
        Formula("0 + age + region"),
        Formula("I(age * 0 + 1) + region"),
        nested("C(age > 40)", ("all levels", OneHotEncoder(), ["region"])),
    ],
)
def test_no_intercept_is_no_clash_where_no_level_is_lost(features):
    model = make_pipeline(features, fr.LinearRegression(fit_intercept=False)).fit(FRAME, Y)
    assert not any("formula" in note for note in fr.summary(model, FRAME, Y).notes)


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_an_argument_in_another_order_is_warned_of_once(name, output):
    arguments = {"y": Y, "sample_weight": FRAME.age, "groups": pd.Series(range(90))}
    model = make_pipeline(Formula("age").set_output(transform=output), fr.LinearRegression())
    model.fit(FRAME, Y, linearregression__sample_weight=FRAME.age)
    arguments[name] = arguments[name].set_axis(FRAME.index[::-1])
    with pytest.warns(UserWarning, match="in another order") as caught:
        fr.summary(model, FRAME, cov="cluster", **arguments)
    assert [str(w.message).split(" in another")[0] for w in caught] == [
        f"{name} has the same index as X"
    ]


def test_a_column_named_like_a_product_is_a_term_of_its_own():
    X = FRAME[["age", "hour"]].assign(**{"age:hour": np.sin(FRAME.age)})
    table = summarised(Polynomial(2), X=X)
    assert table.test("age:hour").df_num == 1
    assert table.test("`age:hour`").df_num == 2
