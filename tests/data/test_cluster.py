"""Fits on two worker processes."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catalogue import fitted, over
from distributed import Client, LocalCluster
from flows import assert_same_fit, hard_data
from numpy.testing import assert_allclose, assert_array_equal

import fastreg as fr

pytestmark = pytest.mark.slow

MODELS = {
    "LinearRegression": fr.LinearRegression(),
    "LassoCV": fr.LassoCV(alphas=10, standardize=True),
    "Huber": fr.HuberRegressor(),
    "LAD": fr.LADRegressor(),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    X, y = hard_data("timestamps", 20_000)
    X[:, 3] = np.arange(len(y)) >= 10_000
    return X, y


@over(MODELS)
def test_blocks_held_by_workers_give_the_fit_in_memory(client, data, model):
    X, y = data
    held = client.persist([da.from_array(X, (2500, 5)), da.from_array(y, 3000)])
    found, expected = fitted(model, *held), fitted(model, X, y)
    assert_same_fit(found, expected, X)
    assert_allclose(found.predict(held[0]).compute(), expected.predict(X), atol=1e-5)


@over(MODELS)
def test_parquet_files_give_the_fit_in_memory(client, data, model, tmp_path):
    X, y = data
    table = pd.DataFrame(X, columns=list("abcde")).assign(y=y, unused="text")
    for k, rows in enumerate(np.split(np.arange(len(y)), [5000, 5000, 12_000])):
        table.iloc[rows].to_parquet(tmp_path / f"{k}.parquet")
    frame = dd.read_parquet(tmp_path)
    assert_same_fit(fitted(model, frame[list("abcde")], frame["y"]), fitted(model, X, y), X)


def test_a_workers_error_reaches_the_caller(client, data):
    X, y = data[0].copy(), data[1]
    X[5017, 1] = np.inf
    with pytest.raises(ValueError, match=r"in block 1, .* infinity in column 1 \(row 17\)"):
        fr.Ridge().fit(da.from_array(X, (5000, 5)), y)


def test_a_worker_that_dies_in_the_middle_of_a_fit_changes_nothing(client, data, tmp_path):
    X, y = data
    log, ours = tmp_path / "reads", os.getpid()

    def read(block, block_id=None):
        """The worker that reads block 5 for the third time ends itself."""
        if block_id[0] == 5:
            with log.open("a") as file:
                print(os.getpid(), file=file)
            if len(log.read_text().split()) == 3 and os.getpid() != ours:
                os._exit(1)
        return block

    steady, response = da.from_array(X, (2500, 5)), da.from_array(y, 2500)
    expected = fr.LADRegressor().fit(steady, response)
    found = fr.LADRegressor().fit(steady.map_blocks(read, meta=X[:0]), response)
    readers = log.read_text().split()
    assert len(readers) > 3
    assert readers[2] not in readers[3:]
    assert int(readers[2]) not in client.run(os.getpid).values()
    assert_array_equal(found.coef_, expected.coef_)
    assert_same_fit(found, fr.LADRegressor().fit(X, y), X)


@pytest.mark.parametrize("how", ["shuffle", "merge"])
def test_the_guard_knows_a_shuffle_between_workers(client, how):
    frame = dd.from_pandas(pd.DataFrame({"k": np.arange(600) % 50, "a": np.arange(600.0)}), 6)
    keys = dd.from_pandas(pd.DataFrame({"k": range(50)}), 6)
    options = {"shuffle_method": "p2p"}
    if how == "shuffle":
        frame = frame.shuffle("k", **options)
    else:
        frame = frame.merge(keys, broadcast=False, **options)
    with pytest.raises(ValueError, match="cannot be matched by position"):
        fr.LinearRegression().fit(frame[["a"]], np.arange(600.0))
