"""CV+ intervals."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import least_norm_fit, regression, weights_for
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastreg as fr


@pytest.mark.parametrize("level", ["0.6", "0.8", "0.9", "0.95"])
@pytest.mark.parametrize(
    "cv", [KFold(2), KFold(7), LeaveOneOut(), ShuffleSplit(1, test_size=39, random_state=0)]
)
def test_the_ends_are_the_order_statistics_of_the_definition(cv, level):
    (X, y), new, offers = regression(99, df=2), 3 * regression(20, seed=1)[0], []
    for train, test in cv.split(X):
        coef, intercept = least_norm_fit(X[train], y[train])
        sizes = np.abs(y[test] - X[test] @ coef - intercept)
        offers += [(new @ coef + intercept)[:, None] + [-size, size] for size in sizes]
    offers, rank = np.sort(offers, axis=0), math.ceil(Fraction(level) * (len(offers) + 1))
    expected = np.column_stack([offers[-rank, :, 0], offers[rank - 1, :, 1]])
    assert_allclose(fr.Conformal(cv=cv).fit(X, y).predict_interval(new, float(level)), expected)


def test_a_pipeline_takes_its_frame_and_its_weights():
    (X, y), w = regression(p=1), weights_for(60) * (np.arange(60) > 9)
    frame = pd.DataFrame({"x": X[:, 0], "town": list("abc") * 20}, index=np.arange(60)[::-1])
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    ours = fr.Conformal(make_pipeline(encoder, fr.Ridge())).fit(frame, y + 1e6 * (w == 0), w)
    encoded = encoder.fit_transform(frame)
    plain = fr.Conformal(fr.Ridge()).fit(sparse.coo_array(encoded[10:]), y[10:], w[10:])
    assert_allclose(ours.predict_interval(frame), plain.predict_interval(encoded))
    assert_allclose(ours.predict(frame), fr.Ridge().fit(encoded, y, w).predict(encoded))
    assert ours.feature_names_in_.tolist() == ["x", "town"]
    assert_array_equal(np.isnan(ours.residuals_), w == 0)


def test_house_prices_are_covered_at_the_level_asked(shared):
    frame = pd.read_csv(shared / "california_housing.csv.gz").dropna()
    X = pd.get_dummies(frame).sample(frac=1, random_state=0)
    y = X.pop("median_house_value").to_numpy()
    model = fr.Conformal(fr.HuberRegressor()).fit(X[:10_000], y[:10_000])
    lower, upper = model.predict_interval(X[10_000:], level=0.9).T
    # Three standard errors, of ten thousand rows on each side.
    assert_allclose(np.mean((lower <= y[10_000:]) & (y[10_000:] <= upper)), 0.9, atol=0.013)


def test_groups_are_held_out_whole():
    groups = np.arange(60) // 6
    X, y = np.eye(10)[groups], 1.0 * groups
    assert np.abs(fr.Conformal().fit(X, y).residuals_).max() < 1e-9
    assert np.abs(fr.Conformal(cv=GroupKFold(10)).fit(X, y, groups=groups).residuals_).min() > 0.5


def test_too_few_rows_for_the_level_give_infinite_intervals_and_say_so():
    X, y = regression(18, 1)
    with pytest.warns(UserWarning, match="needs 19 held-out rows"):
        assert fr.Conformal().fit(X, y).predict_interval(X[:1]).tolist() == [[-np.inf, np.inf]]


class TwoNumbers(fr.Ridge):
    def predict(self, X):
        return np.zeros((len(X), 2))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (fr.Conformal(cv=1), {}, "cv must be at least 2"),
        (fr.Conformal(cv=RepeatedKFold()), {}, "more than once"),
        (fr.Conformal(), {"groups": np.arange(60)}, "groups would be ignored"),
        (fr.Conformal(TwoNumbers()), {}, "one number for each row"),
    ],
)
def test_a_bad_argument_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression(), **options)


def test_a_formula_takes_a_dict_of_columns():
    X, y = regression(p=2)
    columns = {"a": X[:, 0], "b": X[:, 1].tolist()}
    model = fr.Conformal(make_pipeline(fr.basis.Formula("a + b"), fr.LinearRegression()))
    expected = fr.Conformal().fit(X, y).predict_interval(X)
    assert_allclose(model.fit(columns, y).predict_interval(columns), expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("piped", [False, True])
def test_groups_reach_the_estimators_own_splitter(piped, routing):
    (X, y), groups, inner = regression(), np.arange(60) // 5, fr.LassoCV(cv=GroupKFold(3))
    with config_context(enable_metadata_routing=routing):
        model = fr.Conformal(make_pipeline(inner) if piped else inner, cv=GroupKFold(3))
        model.fit(X, y, groups=groups)
    for train, test in GroupKFold(3).split(X, y, groups):
        fitted = inner.fit(X[train], y[train], groups=groups[train])
        assert_allclose(model.residuals_[test], y[test] - fitted.predict(X[test]))


def test_a_split_may_not_train_on_what_it_holds_out():
    with pytest.raises(ValueError, match="cv trains on rows that it holds out"):
        fr.Conformal(cv=[(np.arange(40), np.arange(39, 60))]).fit(*regression())


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_score_points_out_reordered_rows_and_pairs_them_by_position(argument):
    X, y = regression()
    w, frame, model = weights_for(60), pd.DataFrame(X), fr.Conformal().fit(X, y)
    given = {"y": y, "sample_weight": w}
    given[argument] = pd.Series(given[argument], index=frame.index[::-1])
    with pytest.warns(UserWarning, match=f"^{argument} has the same index as X") as caught:
        score = model.score(frame, **given)
    assert caught[0].filename == __file__
    assert_allclose(score, r2_score(y, LinearRegression().fit(X, y).predict(X), sample_weight=w))
