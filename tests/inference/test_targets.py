"""`score` and `summary` match targets by position, so they refuse a frame that moves them."""

import pickle

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import regression
from sklearn import linear_model
from sklearn.metrics import r2_score

import fastreg as fr

X, y = regression()
Y = pd.DataFrame({"u": y, "v": 3 - X[:, 0] * y})
R2 = linear_model.LinearRegression().fit(X, Y).score(X, Y)
SWAPPED = "y has the columns v, u, but the fit had u, v"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "fit",
    [fr.LinearRegression().fit, fr.Ridge().fit, fr.Lasso(0.1).fit, fr.RidgeCV().fit],
    ids=lambda fit: type(fit.__self__).__name__,
)
def test_targets_in_another_order_are_refused(fit, frame):
    targets = frame(Y.to_dict("list"))
    model = pickle.loads(pickle.dumps(fit(X, targets)))
    assert_allclose(model.score(X, targets), r2_score(Y, model.predict(X)))
    for method in (model.score, model.summary):
        with pytest.raises(ValueError, match=SWAPPED):
            method(X, targets[["v", "u"]])


def test_a_stream_and_a_fit_on_dask_know_their_targets_too():
    lazy_X, lazy_Y = dd.from_pandas(pd.DataFrame(X), 2), dd.from_pandas(Y, 2)
    for model in fr.LinearRegression().partial_fit(X, Y), fr.LinearRegression().fit(lazy_X, lazy_Y):
        assert_allclose(model.score(lazy_X, lazy_Y), R2)
        with pytest.raises(ValueError, match=SWAPPED):
            model.score(lazy_X, lazy_Y[["v", "u"]])


def test_numbered_targets_in_another_order_are_refused():
    numbered = Y.set_axis([0, 1], axis=1)
    with pytest.raises(ValueError, match="columns 1, 0, but the fit had 0, 1"):
        fr.LinearRegression().fit(X, numbered).score(X, numbered[[1, 0]])


def test_targets_without_the_fitted_names_go_by_position():
    model, renamed = fr.LinearRegression().fit(X, Y), Y.set_axis(["v", "u"], axis=1)
    assert_allclose([model.score(X, Y.to_numpy()), model.score(X, Y.add_suffix("_true"))], R2)
    del model._targets_  # as in a model that an earlier release stored
    assert_allclose(model.score(X, renamed), R2)
    assert_allclose(model.fit(X, Y).fit(X, Y.to_numpy()).score(X, renamed), R2)
