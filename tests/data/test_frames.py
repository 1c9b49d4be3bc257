"""Frames, series and labelled arrays of every library: what they mean, and their labels."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from catalogue import EVERY, fitted, over, parameters
from numpy.testing import assert_allclose
from oracles import least_norm_fit, regression, weights_for
from sklearn.model_selection import GroupKFold

import fastreg as fr

X, Y = regression(df=3)
W, GROUPS = weights_for(60), np.arange(60) % 6
FRAME = pd.DataFrame(X, columns=list("abcde"))
ANY = EVERY | {"Conformal": fr.Conformal(cv=3)}


@over(ANY)
def test_xarray_arrays_are_arrays(model):
    held = fitted(model, *map(xr.DataArray, (X, Y, W)))
    assert_allclose(held.predict(xr.DataArray(X)), fitted(model, X, Y, W).predict(X))


FRAMES = {
    "a column named dtype": FRAME.set_axis(["dtype", "schema", "iloc", "num_rows", "ndim"], axis=1),
    "Arrow table": pa.table(FRAME),
    "Arrow batch": pa.record_batch(FRAME),
    "Arrow dictionary": pa.table({k: pa.array(v).dictionary_encode() for k, v in FRAME.items()}),
    "numbers as text": pl.from_pandas(FRAME.astype(str)),
    "numbers as categories": FRAME.astype("category"),
    "sparse, omitting NaN": FRAME.astype("Sparse[float]"),
    "sparse, omitting an entry": FRAME.astype(pd.SparseDtype(float, X[0, 0])),
    "half sparse": FRAME.astype({"a": pd.SparseDtype(float, 0)}),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_any_frame_gives_the_fit_of_its_numbers(frame):
    model = fr.LinearRegression().fit(FRAMES[frame], Y)
    assert_allclose(parameters(model), np.append(*least_norm_fit(X, Y)))
    assert_allclose(model.predict(FRAMES[frame]), X @ model.coef_ + model.intercept_)


@over(ANY)
def test_sparse_dummies_with_no_dense_column(model):
    dummies = pd.get_dummies(pd.Series(GROUPS).astype(str), sparse=True, drop_first=True)
    dense = np.eye(6)[GROUPS, 1:]
    found, expected = fitted(model, dummies, Y), fitted(model, dense, Y)
    assert found.score(dummies, Y) == pytest.approx(expected.score(dense, Y), abs=0.05)


@pytest.mark.parametrize("dense", [False, True])
def test_sparse_float32_columns_keep_their_precision(dense):
    celsius = (20 + 5 * X[:, 0]).astype(np.float32)
    frame = pd.DataFrame({"C": celsius, "F": celsius * np.float32(1.8) + np.float32(32)})
    frame = frame.astype(pd.SparseDtype(np.float32, 0))
    frame = frame.assign(other=X[:, 1]) if dense else frame
    assert fr.LinearRegression().fit(frame, Y).rank_ == 1 + dense


@pytest.mark.parametrize("holder", [lambda frame: frame, lambda f: pa.table(list(X.T), list(f))])
def test_two_columns_of_one_name_are_named(holder):
    with pytest.raises(ValueError, match="'a'"):
        fr.Ridge().fit(holder(FRAME.set_axis(list("abcda"), axis=1)), Y)


SECONDS = [None, *range(1, 60)]
TIMES = {
    "Arrow": pa.array(SECONDS, pa.duration("s")),
    "Arrow, chunked": pa.chunked_array([pa.array(SECONDS, pa.duration("s"))]),
    "Arrow dictionary": pa.array(SECONDS, pa.duration("s")).dictionary_encode(),
    "Arrow dates": pa.array(SECONDS, pa.date64()),
    "Arrow times": pa.array(SECONDS, pa.time32("s")),
    "pandas on Arrow": pd.Series(SECONDS, dtype=pd.ArrowDtype(pa.duration("s"))),
    "pandas with a zone": pd.Series(pd.date_range("2020", periods=60, tz="UTC")),
    "pandas index": pd.to_timedelta(SECONDS, unit="s"),
    "polars": pl.Series(SECONDS, dtype=pl.Duration),
    "xarray": xr.DataArray(np.arange(60).astype("m8[s]")),
    "objects": np.array([1.0] * 59 + [np.timedelta64(1, "s")], dtype=object),
    "dates": [datetime.date(2020, 1, 1)] * 60,
}


@pytest.mark.parametrize("kind", TIMES)
def test_dates_and_durations_of_any_type_are_refused(kind):
    with pytest.raises(ValueError, match="y has dates or durations"):
        fr.Ridge().fit(X, TIMES[kind])
    with pytest.raises(ValueError, match="sample_weight has dates or durations"):
        fr.solve(X, Y, sample_weight=TIMES[kind])


@pytest.mark.parametrize(
    "column",
    [
        pa.array(SECONDS),
        pa.array(SECONDS).dictionary_encode(),
        pa.array([None] + [True] * 59),
        pl.Series(SECONDS, dtype=pl.Int128),
        pd.Series(SECONDS, dtype="category"),
        pd.Series([pd.NA, *range(59)], dtype=object),
        pd.Series([np.nan, *range(59)], dtype="Sparse[float]"),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_null_of_any_type_is_missing(column):
    frame = {pl.Series: pl.DataFrame, pd.Series: pd.DataFrame}.get(type(column), pa.table)
    with pytest.raises(ValueError, match="y has NaN in row 0"):
        fr.Ridge().fit(X, column)
    with pytest.raises(ValueError, match=r"X has NaN in column 'a' \(row 0\)"):
        fr.Ridge().fit(frame({"a": column}), Y)


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match=r"X is a lazy frame: pass X.collect\(\)"):
        fr.Ridge().fit(pl.from_pandas(FRAME).lazy(), Y)


def masked(values):
    return np.ma.array(values, mask=np.arange(np.size(values)).reshape(np.shape(values)) == 1)


RIDGE, BY_GROUP = fr.Ridge().fit(X, Y), fr.LassoCV(cv=GroupKFold(3))
MASKED = {
    "groups": lambda: BY_GROUP.fit(X, Y, groups=masked(GROUPS)),
    "groups of Conformal": lambda: fr.Conformal(cv=GroupKFold(3)).fit(X, Y, groups=masked(GROUPS)),
    "X as rows": lambda: fr.Ridge().fit(list(masked(X)), Y),
    "X to predict": lambda: RIDGE.predict(masked(X)),
    "y to score": lambda: RIDGE.score(X, masked(Y)),
    "y to score quantiles": lambda: fitted(EVERY["Quantiles"], X, Y).score(X, masked(Y)),
    "sample_weight to score": lambda: RIDGE.score(X, Y, masked(W)),
    "sample_weight of a stream": lambda: fr.Ridge(half_life=9).partial_fit(X, Y, masked(W)),
    "penalty weights": lambda: fr.Lasso(penalty_weights=masked(np.ones(5))).fit(X, Y),
    "bounds": lambda: fr.Lasso(bounds=(masked(np.zeros(5)), None)).fit(X, Y),
    "alphas": lambda: fr.path(X, Y, alphas=masked([3, 2, 1])),
    "coef": lambda: fr.risk(X, Y, masked(np.ones(5))),
    "cv": lambda: fr.Conformal(cv=[(masked(np.arange(30)), np.arange(30, 60))]).fit(X, Y),
}


@pytest.mark.parametrize("argument", MASKED)
def test_a_masked_entry_is_refused_in_any_argument(argument):
    with pytest.raises(ValueError, match=argument.split()[0]):
        MASKED[argument]()


SORTED = FRAME.sort_values("a")
REORDERED = {
    "y": lambda: fr.solve(SORTED, pd.Series(Y)),
    "y of a stream": lambda: fr.Ridge().partial_fit(SORTED, pd.Series(Y)),
    "y to score": lambda: fr.Ridge().fit(FRAME, Y).score(SORTED, pd.Series(Y)),
    "y of rolling": lambda: fr.rolling(SORTED, pd.Series(Y), window=20),
    "sample_weight": lambda: fr.path(SORTED, Y, sample_weight=pd.Series(W)),
    "sample_weight beside y": lambda: fr.Ridge().fit(X, SORTED.a, pd.Series(W)),
    "groups": lambda: BY_GROUP.fit(SORTED, Y, groups=pd.Series(GROUPS)),
}


@pytest.mark.parametrize("argument", REORDERED)
def test_the_same_row_labels_in_another_order_are_pointed_out(argument):
    with pytest.warns(UserWarning, match=f"^{argument.split()[0]} has the same index") as caught:
        REORDERED[argument]()
    assert [warning.filename for warning in caught] == [__file__]


@over(ANY)
def test_reordered_rows_are_still_paired_by_position(model):
    with pytest.warns(UserWarning, match="y has the same index as X in another order"):
        found = fitted(model, SORTED, pd.Series(Y))
    assert_allclose(found.predict(FRAME), fitted(model, SORTED.to_numpy(), Y).predict(X))


@pytest.mark.filterwarnings("error")
def test_equal_or_unrelated_row_labels_get_no_warning():
    for index in (SORTED.index, np.arange(60) + 1, list(map(str, range(60)))):
        assert fr.Ridge().fit(SORTED, pd.Series(Y, index)).certificate_.converged


NAMES = {
    "years": range(2021, 2026),
    "numbered": range(5),
    "floats": np.arange(5) / 2,
    "pairs": pd.MultiIndex.from_product([["a"], range(5)]),
}


@pytest.mark.parametrize("names", NAMES)
@over(ANY)
def test_columns_out_of_order_are_refused_whatever_type_their_names_have(model, names):
    frame = FRAME.set_axis(NAMES[names], axis=1)
    model = fitted(model, frame, Y)
    assert_allclose(model.predict(frame), model.predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_stream_and_a_basis_know_columns_named_by_numbers():
    frame = FRAME.set_axis(NAMES["years"], axis=1)
    stream = fr.Ridge().partial_fit(frame, Y).partial_fit(X, Y)
    for other in (frame.iloc[:, ::-1], frame.rename(columns=str).iloc[:, ::-1]):
        with pytest.raises(ValueError, match="same order"):
            stream.partial_fit(other, Y)
        with pytest.raises(ValueError, match="same order"):
            fr.basis.Polynomial().fit(frame).transform(other)
    assert_allclose(stream.predict(pd.DataFrame(X)), stream.predict(frame))
