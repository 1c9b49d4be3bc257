"""Data as users hold it, and errors that name the argument and the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import EVERY, fitted, over, parameters
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression
from scipy import sparse

import fastreg as fr
from fastreg import losses
from fastreg.penalties import L1, L1L2, Quadratic

X, Y = regression(df=3)
WHOLE = np.round(X).astype(np.int64)


def unsorted_with_duplicates(X):
    halves = sparse.csr_array(np.hstack([X, X])[:, ::-1] / 2)
    columns = (X.shape[1] - 1 - halves.indices % X.shape[1]).astype(np.int64)
    return sparse.csr_array((halves.data, columns, halves.indptr.astype(np.int64)), X.shape)


HOLDERS = {
    "int": lambda X: X.astype(np.int8),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "strided": lambda X: np.repeat(np.repeat(X * 1.0, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: (X[::-1, ::-1] * 1.0)[::-1, ::-1],
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "arrow": lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.DataFrame,
    "sparse, unsorted with duplicates": unsorted_with_duplicates,
    "sparse, int": sparse.lil_array,
}


@pytest.mark.parametrize("holder", HOLDERS)
@over({name: EVERY[name] for name in ("LinearRegression", "LassoCV", "Huber", "Quantile-ridge")})
def test_any_holder_gives_the_fit_of_a_clean_array(model, holder):
    held, expected = HOLDERS[holder](WHOLE), fitted(model, WHOLE * 1.0, Y)
    model = fitted(model, held, Y.tolist())
    assert_allclose(parameters(model), parameters(expected), atol=1e-9)
    assert_allclose(model.predict(held), expected.predict(WHOLE * 1.0), atol=1e-9)


def test_sparse_input_is_not_put_in_order_behind_the_users_back():
    held = unsorted_with_duplicates(WHOLE)
    before = held.indices.copy()
    fr.Lasso().fit(held, Y)
    assert_array_equal(held.indices, before)


@over(EVERY)
def test_read_only_memory_maps_and_booleans(model, tmp_path):
    for name, array in {"X": X, "y": Y}.items():
        np.save(tmp_path / name, array)
    mapped = [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "Xy"]
    assert_array_equal(parameters(fitted(model, *mapped)), parameters(fitted(model, X, Y)))
    assert_array_equal(fitted(model, X > 0, Y).coef_, fitted(model, (X > 0) * 1.0, Y).coef_)


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


FRAME = pd.DataFrame(X, columns=["a", "age", "c", "d", "e"])
BAD_DATA = {
    r"X has NaN in column 1 \(row 47\)": (spoiled(X, (47, 1), np.nan), Y, None),
    r"X has NaN in column 2 \(row 47\)": (spoiled(X, (47, 2), np.nan), Y, np.arange(60) != 3),
    r"X has infinity in column 4 \(row 30\)": (
        sparse.csc_array(spoiled(X, (30, 4), np.inf)), Y, None),
    r"X has NaN in column 'age' \(row 17\)": (
        FRAME.assign(age=pd.array([pd.NA if k == 17 else k for k in range(60)])), Y, None),
    "X has text .* in column 'age'": (FRAME.assign(age="old"), Y, None),
    "X has text .* in column 'c'": (pl.from_pandas(FRAME.assign(c="old")), Y, None),
    "X has dates or durations in column 'e'": (
        FRAME.assign(e=pd.Categorical(pd.date_range("2020", periods=60))), Y, None),
    "X has dates or durations:": ([[np.datetime64("2020")]] * 60, Y, None),
    "y has dates or durations": (X, pd.Series(pd.to_timedelta(Y, unit="s")), None),
    "X has dates or durations in column 'd'": (FRAME.assign(d=pd.Timestamp("2020-01-01")), Y, None),
    "X has values too large to square in column 0": (spoiled(X, (3, 0), 1e200), Y, None),
    "X is not usable.*0 sample": (X[:0], Y[:0], None),
    "X is not usable.*2D": (X[:, 0], Y, None),
    "y has NaN in row 5": (X, spoiled(Y, 5, np.nan), None),
    "y is not usable.*string": (X, ["a"] * 60, None),
    "X and y .* 60 rows and 59": (X, Y[1:], None),
    "X and sample_weight .* 60 rows and 2": (X, Y, [1, 2]),
    "sample_weight is negative in row 8": (X, Y, spoiled(np.ones(60), 8, -1)),
    "sample_weight has infinity in row 8": (X, Y, spoiled(np.ones(60), 8, np.inf)),
    "sample_weight is zero in every row": (X, Y, np.zeros(60)),
}  # fmt: skip


@over(EVERY)
def test_bad_data_is_named_and_the_last_fit_is_kept(model):
    model = fitted(model, FRAME, Y)
    before = model.predict(FRAME)
    for message, data in BAD_DATA.items():
        with pytest.raises(ValueError, match=f"(?s){message}"):
            model.fit(*data)
        assert_array_equal(model.predict(FRAME), before)
    with pytest.raises(ValueError, match=r"X has NaN in column 'c' \(row 0\)"):
        model.predict(FRAME.assign(c=np.nan))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.Ridge(-1), r"alpha must be in \[0, inf\); got -1"),
        (fr.Ridge([1, 2]), "alpha has 2 values, but y has 1"),
        (fr.Lasso("big"), "alpha must be a number"),
        (fr.Lasso(np.nan), "alpha must be in"),
        (fr.Lasso(max_iter=0), "max_iter must be at least 1"),
        (fr.Lasso(tol=-1), "tol must be in"),
        (fr.Lasso(fit_intercept="no"), "fit_intercept must be True or False"),
        (fr.Lasso(penalty_weights=[1, 2]), "2 penalty weights, but X has 5"),
        (fr.Lasso(penalty_weights=[1, 1, 1, 1, -1]), "penalty weights must be"),
        (fr.Lasso(bounds=(1, 0)), "bounds leave no value for column 0"),
        (fr.Lasso(bounds=(None, -1), positive=True), "bounds leave no value"),
        (fr.Lasso(bounds=[0, 1, 2]), "bounds must be a pair"),
        (fr.ElasticNet(l1_ratio=2), r"l1_ratio must be in \[0, 1\]"),
        (fr.LassoCV(rule="best"), "rule must be one of"),
        (fr.LassoCV(alphas=[-1]), "alphas must be"),
        (fr.LassoCV(cv=100), "cv is not usable"),
        (fr.LassoCV(cv=[([0, 1], [60])]), "cv's split 0 must hold row numbers from 0 to 59"),
        (fr.LassoCV(cv=[([0, 1], [2, 3])], rule="1se"), "two or more splits"),
        (fr.RidgeCV([0, 1]), "alphas must be .* above 0"),
        (fr.RidgeCV(cv=3, store_cv_results=True), "store_cv_results=True needs leave-one-out"),
        (fr.RidgeCV(cv=60), "single row"),
        (fr.HuberRegressor(epsilon=0.5), r"epsilon.* must be in \[1"),
        (fr.HuberRegressor(scale="iqr"), "scale.* must be one of 'joint', 'mad'"),
        (fr.QuantileRegressor(quantile=[0.5, 1]), r"quantile must be in \(0, 1\)"),
        (fr.EpsilonInsensitiveRegressor(-1), "epsilon must be in"),
        (fr.StudentTRegressor(0), "df must be in"),
        (fr.MMRegressor(random_state="x"), "random_state is not usable"),
        (fr.Regressor("huber"), "loss must be one of fastreg.losses"),
        (fr.Regressor(penalty=L1), "penalty must be None or one of"),
        (fr.Regressor(penalty=L1()), "needs alpha"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.solve(X, Y, alpha=1), "alpha=1 needs a penalty"),
        (lambda: fr.solve(X, np.column_stack([Y, Y])), "takes one target"),
        (lambda: fr.solve(X, Y).predict(X[:, 1:]), "X has 4 features, but the fit has 5"),
        (lambda: fr.risk(X, Y, [1, 2]), r"coef has shape \(2,\), but X has 5"),
        (lambda: fr.pinv([[1, np.nan]]), "X has NaN in column 1"),
        (lambda: fr.LassoCV().fit(X, Y, groups=np.arange(60)), "groups would be ignored"),
        (lambda: losses.Quantile(0), r"q must be in \(0, 1\)"),
        (lambda: L1L2(-0.1), "l1_ratio must be in"),
        (lambda: Quadratic([[1, 2], [0, 1]]), "symmetric"),
        (lambda: Quadratic([[1, 2], [2, 1]]), "positive semi-definite"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_alpha_without_a_penalty_warns():
    with pytest.warns(UserWarning, match="alpha=1 has no effect"):
        fr.Regressor(alpha=1).fit(X, Y)


@pytest.mark.parametrize(
    "holder", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes()]
)
def test_each_column_of_a_frame_keeps_its_own_precision(holder):
    a, b = X[:, :2].astype(np.float32).T
    time = 1_700_000_000_000 + np.arange(60) * 100
    model = fr.LinearRegression().fit(holder({"a": a, "b": b, "sum": a + b, "time": time}), Y)
    clean = np.column_stack([a, b, a.astype(float) + b, time])
    assert model.rank_ == 3
    assert_allclose(model.coef_, fr.LinearRegression().fit(clean, Y).coef_, rtol=1e-4)


def test_solutions_and_paths_refuse_reordered_columns():
    for result in (fr.solve(FRAME, Y), fr.path(FRAME, Y, alphas=2), fr.path(FRAME, Y, alphas=2)[1]):
        assert_allclose(result.predict(FRAME), result.predict(X))
        with pytest.raises(ValueError, match=r"X has columns .* but the fit has .*'age'"):
            result.predict(FRAME.iloc[:, ::-1])


def test_none_among_bounds_is_no_bound():
    bounded = fr.Ridge(bounds=([None, 3, None, None, None], None)).fit(X, Y - 9 * X[:, 0])
    assert bounded.coef_[0] < 0
    assert bounded.coef_[1] == 3
