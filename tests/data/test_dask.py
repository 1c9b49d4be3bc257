"""Fits on Dask collections, on its local scheduler. test_cluster.py has real workers."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from catalogue import fitted, over
from flows import KINDS, assert_same_fit, hard_data, mixed_precision, objective_of
from numpy.testing import assert_allclose, assert_array_equal
from oracles import quantile_optimum, regression, weights_for
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold

import fastreg as fr
from fastreg._data.dask.blocks import pieces_of
from fastreg._data.dask.order import shuffles_in_graph, shuffles_of_operands

SQUARED = {
    "LinearRegression": fr.LinearRegression(),
    "Ridge": fr.Ridge(3.0, standardize=True, half_life=900),
    "Lasso": fr.Lasso(0.05, standardize=True),
    "Bayesian": fr.BayesianLinearRegression(),
    "LassoCV": fr.LassoCV(alphas=10, standardize=True),
    "ElasticNetCV": fr.ElasticNetCV(l1_ratio=[0.3, 0.9], alphas=4, cv=KFold(3), standardize=True),
    "RidgeCV": fr.RidgeCV([1, 30, 1000], cv=4),
    "RidgeCV-mse": fr.RidgeCV([1, 30, 1000], cv=4, scoring="neg_mean_squared_error"),
}
ROBUST = {
    "LAD": fr.LADRegressor(),
    "Quantile": fr.QuantileRegressor(quantile=0.9, alpha=0),
    "Quantile-lasso": fr.QuantileRegressor(quantile=0.3, alpha=0.02),
    "Huber": fr.HuberRegressor(),
    "Huber-mad": fr.HuberRegressor(scale="mad", alpha=0),
    "Huber-fixed": fr.HuberRegressor(scale=0.5, alpha=30.0),
}
ON_DASK = SQUARED | ROBUST
N = 20_000
CHUNKS = (1, 0, 4999, 5000, 10_000)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def spread(*arrays, chunks=CHUNKS):
    return [da.from_array(array, (chunks, *array.shape[1:])) for array in arrays]


def assert_same_optimum(found, expected, X, y, weights=None):
    least = objective_of(expected, X, y, weights)
    assert objective_of(found, X, y, weights) == pytest.approx(least, rel=1e-9)
    assert found.certificate_.converged


@pytest.mark.parametrize("kind", KINDS)
@over(SQUARED)
def test_squared_losses_agree_with_memory(model, kind):
    (X, y), weights = hard_data(kind, N), weights_for(N)
    weights[:5000] = 0
    found, expected = fitted(model, *spread(X, y, weights)), fitted(model, X, y, weights)
    assert_same_fit(found, expected, X)
    for name in ("alpha_", "cv_mean_", "cv_stderr_", "mse_path_", "rank_", "log_evidence_"):
        if hasattr(expected, name):
            rtol = 1e-5 if kind == "timestamps" and getattr(model, "scoring", None) else 1e-9
            assert_allclose(getattr(found, name), getattr(expected, name), rtol, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
@over(ROBUST)
def test_robust_losses_agree_with_memory(model, kind):
    (X, y), weights = hard_data(kind, N), weights_for(N)
    found, expected = fitted(model, *spread(X, y, weights)), fitted(model, X, y, weights)
    assert_same_optimum(found, expected, X, y, weights)
    assert_same_fit(found, expected, X, 1e-7)
    assert found.certificate_.method.startswith("sampled")
    assert getattr(found, "scale_", 1) == pytest.approx(getattr(expected, "scale_", 1), 1e-8)


@pytest.mark.current_peer
def test_cross_validation_is_that_of_scikit_learn():
    X, y = regression(1003)
    theirs = linear_model.LassoCV(alphas=10, tol=1e-13).fit(X, y)
    ours = fr.LassoCV(alphas=10).fit(*spread(X, y, chunks=300))
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-9)
    assert_same_fit(ours, theirs, X)


def awkward(kind):
    X, y = regression(N, 3, df=2)
    rng = np.random.default_rng(2)
    if kind == "ties":
        X, y = X.round(), y.round()
    elif kind == "mostly zero":
        y[rng.random(N) < 0.7] = 0
    elif kind == "mostly exact":
        y = np.where(rng.random(N) < 0.8, 1 + X @ [0.1, 0.2, 0.3], y)
    elif kind == "rare dummy":
        X[:, 2] = 0
        X[[5, 7000, 7001], 2], y[[5, 7000, 7001]] = 1, [100, 300, 900]
    elif kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "collinear":
        X[:, 2] = X[:, 1] + 1e-6 * X[:, 2]
    return X, y


AWKWARD = ["ties", "mostly zero", "mostly exact", "rare dummy", "sorted", "collinear"]


@pytest.mark.parametrize("kind", AWKWARD)
@over(ROBUST)
def test_awkward_rows_reach_the_same_optimum(model, kind):
    X, y = awkward(kind)
    found = fitted(model, *spread(X, y))
    assert_same_optimum(found, fitted(model, X, y), X, y)
    assert found.n_iter_ <= 10


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_quantiles_are_those_of_the_linear_program(fit_intercept):
    X, y = regression(5000, 3, df=3)
    model = fr.QuantileRegressor(quantile=[0.999, 0.02, 0.5], alpha=0, fit_intercept=fit_intercept)
    Xd, yd = spread(X, y, chunks=1000)
    model.fit(Xd, yd)
    for q, r in zip(model.quantile, y - model.predict(X, sort=False).T, strict=True):
        least = quantile_optimum(X, y, q, fit_intercept=fit_intercept)
        assert np.maximum(q * r, (q - 1) * r).mean() == pytest.approx(least, rel=1e-9)
    assert_array_equal(model.predict(Xd * 9).compute(), model.predict(X * 9))


@over(ROBUST, without=["Huber"])
def test_a_response_of_1e12_acts_as_one_of_1e3(model):
    X, y = regression(N)
    y[77] = 1e3
    expected = fitted(model, X, y)
    y[77] = 1e12
    assert_same_fit(fitted(model, *spread(X, y)), expected, X, 1e-8)


@over(ROBUST)
def test_few_rows_are_fitted_whole(model):
    X, y = regression(40)
    assert_same_fit(fitted(model, *spread(X, y, chunks=7)), fitted(model, X, y), X)


@over(ROBUST, without=["Huber-fixed"])
def test_too_few_passes_warn(model):
    with pytest.warns(ConvergenceWarning, match="not converged"):
        clone(model).set_params(max_iter=1).fit(*spread(*regression(N)))


def unknown(array):
    return array.map_blocks(np.copy, chunks=((np.nan,) * array.numblocks[0], *array.chunks[1:]))


def framed(X, y, parts=4):
    frame = dd.from_pandas(pd.DataFrame(np.c_[X, y], columns=list("abcdey")), parts)
    return frame[list("abcde")], frame["y"]


LAYOUTS = {
    "y cut elsewhere": lambda X, y: (*spread(X), da.from_array(y, 3000)),
    "y in memory": lambda X, y: (*spread(X), y),
    "columns cut": lambda X, y: (da.from_array(X, (7000, 2)), *spread(y)),
    "unknown sizes": lambda X, y: map(unknown, spread(X, y)),
    "unknown and unlike": lambda X, y: map(unknown, (*spread(X), da.from_array(y, 4000))),
    "frames": framed,
    "frames unlike": lambda X, y: (framed(X, y)[0], framed(X, y, 3)[1]),
    "frame and array": lambda X, y: (framed(X, y)[0], da.from_array(y, 5000)),
    "float32": lambda X, y: spread(X.astype(np.float32), y),
    "sparse": lambda X, y: (da.from_array(X, (5000, 5)).map_blocks(sparse.csr_array), y),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@over({name: ON_DASK[name] for name in ("Ridge", "LassoCV", "Huber")})
def test_every_layout_gives_the_same_fit_and_predictions(model, layout):
    X, y = hard_data("dummy", N)
    X = X.astype(np.float32).astype(float)
    Xd, yd = LAYOUTS[layout](X, y)
    found, expected = fitted(model, Xd, yd), fitted(model, X, y)
    assert_same_fit(found, expected, X, 1e-8)
    assert_allclose(found.predict(Xd).compute(), expected.predict(X), atol=1e-7)
    assert found.score(Xd, yd) == pytest.approx(r2_score(y, expected.predict(X)))
    assert hasattr(found, "feature_names_in_") == layout.startswith("frame")


@pytest.mark.parametrize("apart", [False, True])
def test_some_columns_of_parquet_files(tmp_path, apart):
    """Dask reads files in larger partitions, the fewer columns are wanted."""
    X, y = regression(800, 30)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for folder in "ab":
        dd.from_pandas(table, 8).to_parquet(tmp_path / folder)
    left, right = (dd.read_parquet(tmp_path / folder) for folder in ("a", "ab"[apart]))
    for p in (2, 12, 30):
        model = fr.LinearRegression().fit(left[list(table)[:p]], right["y"])
        assert_same_fit(model, linear_model.LinearRegression().fit(X[:, :p], y), X[:, :p])
        scored = left.assign(fitted=model.predict(left[list(table)[:p]])).compute()
        assert_allclose(scored["fitted"], model.predict(table.iloc[:, :p]))


@pytest.mark.parametrize("n", [600, N])
@over({name: ON_DASK[name] for name in ("LinearRegression", "LAD")})
def test_each_column_of_a_frame_has_its_own_precision(model, n):
    X, y = mixed_precision(n)
    model = fitted(model, dd.from_pandas(X, 3), y)
    assert (model.certificate_.rank, round(model.coef_[0], 4)) == (4, 0.002)


def test_many_targets_and_a_stream_of_collections():
    X, y = regression(N)
    Y = np.c_[y, 1e6 + X[:, :4] ** 2]
    Xd, Yd = spread(X, Y)
    theirs = linear_model.Ridge().fit(X, Y, 2.0)
    model = fr.Ridge().partial_fit(Xd[:9000], Yd[:9000], 2).partial_fit(Xd[9000:], Yd[9000:], 2)
    assert_allclose(model.predict(Xd).compute(), theirs.predict(X), atol=1e-8)
    assert model.score(Xd, Yd) == pytest.approx(theirs.score(X, Y))
    search = fr.RidgeCV(cv=3, scoring="r2")
    assert_allclose(fitted(search, Xd, Yd).cv_mean_, fitted(search, X, Y).cv_mean_, rtol=1e-8)


class Reads:
    """Blocks that count how often they are made."""

    def __init__(self, X, y):
        self.count = 0
        table = spread(np.c_[X, y], chunks=len(y) // 4)[0].map_blocks(self.read, meta=X[:0])
        self.X, self.y = table[:, :-1], table[:, -1]

    def read(self, block):
        self.count += 1
        return block

    def __dask_tokenize__(self):
        return id(self)


@pytest.mark.parametrize("kind", ["plain", "dependent"])
@over(SQUARED)
def test_a_squared_loss_reads_each_block_once(model, kind):
    reads = Reads(*hard_data(kind, N))
    model = fitted(model, reads.X, reads.y)
    assert isinstance(model.predict(reads.X), da.Array)
    assert reads.count == 4


@over(ROBUST)
def test_a_robust_loss_reads_each_block_a_few_times_and_keeps_no_rows(model):
    reads = Reads(*regression(200_000, df=3))
    model = fitted(model, reads.X, reads.y)
    assert reads.count == 4 * (2 + model.n_iter_) <= 4 * 7
    assert len(pickle.dumps(model)) < 2000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (fr.MMRegressor().fit, "MMRegressor would have to collect"),
        (fr.StudentTRegressor().fit, "StudentTRegressor"),
        (fr.MinimaxRegressor().fit, "MinimaxRegressor"),
        (fr.EpsilonInsensitiveRegressor().fit, "EpsilonInsensitiveRegressor"),
        (fr.Regressor().fit, "Regressor"),
        (fr.RegressorCV().fit, "RegressorCV"),
        (fr.RidgeCV().fit, "leave-one-out"),
        (fr.RidgeCV(cv=3, scoring="neg_max_error").fit, "scoring='neg_max_error'"),
        (fr.LassoCV(cv=KFold(3, shuffle=True)).fit, "cv=KFold"),
        (lambda X, y: fr.LassoCV(cv=GroupKFold()).fit(X, y, groups=y), "groups"),
        (fr.BayesianRidge().fit, "BayesianRidge"),
        (lambda X, y: fr.Conformal(fr.Ridge()).fit(X, np.ones(60)), "Conformal"),
        (lambda X, y: fr.RidgeCV().fit(*regression()).summary(X, y), "summary would have to"),
        (lambda X, y: fr.pinv(X), "X is a Dask collection"),
        (fr.solve, "X is a Dask collection"),
        (fr.path, "X is a Dask collection"),
        (lambda X, y: fr.rolling(X, y, window=9), "X is a Dask collection"),
        (lambda X, y: fr.Ridge().fit(np.ones((60, 2)), y), "y is a Dask collection"),
        (lambda X, y: fr.Ridge().partial_fit(np.ones((60, 2)), y), "y is a Dask collection"),
        (lambda X, y: fr.Ridge(half_life=9).fit(np.eye(60), np.ones(60), y), "sample_weight is a"),
        (lambda X, y: fr.Ridge().fit(y, y), "X must be a 2-D"),
        (lambda X, y: fr.Ridge().fit(X, None), "y is None"),
        (lambda X, y: fr.Ridge().fit(X, y[1:]), "60 rows and 59"),
    ],
)
def test_what_is_not_supported_is_refused_before_any_block_is_read(call, message):
    reads = Reads(*regression())
    with pytest.raises((TypeError, ValueError), match=message):
        call(reads.X, reads.y)
    assert reads.count == 0


@over({name: ON_DASK[name] for name in ("Ridge", "LassoCV", "LAD")})
def test_bad_rows_are_located(model):
    X, y = regression(N)
    with pytest.raises(ValueError, match="20000 rows and 19999"):
        fitted(model, framed(X, y)[0], framed(X[1:], y[1:])[1])
    with pytest.raises(ValueError, match="sample_weight is zero"):
        fitted(model, *spread(X, y, 0 * y))
    X[9017, 1] = np.nan
    with pytest.raises(ValueError, match=r"in block 1, .* NaN in column 'b' \(row 4017\)"):
        fitted(model, *framed(X, y))


def test_fastreg_does_not_import_dask():
    code = "import sys, fastreg; fastreg.Ridge().fit([[0]], [1]); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def keyed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
    return table.assign(k=rng.integers(0, 50, N), w=rng.random(N), y=2 * table.a)


SHUFFLES = {
    "set_index": lambda f: f.set_index("k"),
    "sort_values": lambda f: f.sort_values("k"),
    "shuffle": lambda f: f.shuffle("k"),
    "by tasks": lambda f: f.shuffle("k", shuffle_method="tasks"),
    "merge": lambda f: f.merge(dd.from_pandas(pd.DataFrame({"k": range(50)}), 6), broadcast=False),
}


@pytest.mark.parametrize("how", SHUFFLES)
def test_rows_stay_paired_after_a_shuffle_or_are_refused(how):
    f, model = SHUFFLES[how](dd.from_pandas(keyed(), 6)), fr.LinearRegression()
    X, y = f[["a"]], f.y
    for weights in (None, np.ones(N), f.w):
        assert_allclose(model.fit(X, y, weights).coef_, 2)
    assert model.score(X, y, np.ones(N)) == pytest.approx(1)
    both = f[["a", "y"]].values
    assert_allclose(fitted(model, both[:, :1], both[:, 1]).coef_, 2)
    for arguments in [
        (X, y, np.arange(N)),
        (X.values, y.values),
        (X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)),
        (X, y.values),
        (X, y.repartition(npartitions=2)),
        (X, np.zeros(N)),
    ]:
        with pytest.raises(ValueError, match=r"cannot be matched by position.*persist\(\)"):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="20000 rows and 7"):
        model.fit(X, y, np.ones(7))
    with pytest.warns(UserWarning, match=r"may not line up.*persist\(\)"):
        model.predict(X)
    f = f.persist()
    model.fit(f[["a"]], f.y.values, np.arange(N))
    assert_allclose(model.predict(f[["a"]]).compute(), f.y.compute(), atol=1e-12)


def test_an_index_in_another_order_is_refused():
    table = keyed()
    X, y = dd.from_pandas(table[["a"]], 2), dd.from_pandas(table.y, 2)
    with pytest.raises(ValueError, match="X and y have the same index in different orders"):
        fr.LinearRegression().fit(X, y.map_partitions(lambda part: part[::-1]))
    assert_allclose(fr.LinearRegression().fit(X, y.reset_index(drop=True)).coef_, 2)


@pytest.mark.parametrize("labels", [int, str])
@pytest.mark.parametrize("model", [fr.LinearRegression(), fr.LADRegressor(), fr.LassoCV(eps=1e-9)])
@pytest.mark.slow
def test_rows_that_from_pandas_has_sorted_are_not_paired_with_unsorted_ones(model, labels):
    table = keyed().rename(index=labels).sample(frac=0.7, random_state=0)
    X, y = dd.from_pandas(table[["a", "b"]], 4), table.y
    for arguments, name in [
        ((X, y), "y"),
        ((X, dd.from_pandas(y, 4, sort=False)), "y"),
        ((X, dd.from_pandas(y, 3, sort=False)), "y"),
        ((X, y.sort_index(), table.w), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=f"X and {name} have the same index in different"):
            fitted(model, *arguments)
    with pytest.warns(UserWarning, match="sorted the rows of X by their index, but y has no index"):
        fitted(model, X, y.sort_index().to_numpy())
    unsorted = dd.from_pandas(table[["a", "b"]], 4, sort=False)
    for arguments in [(X, y.sort_index()), (X, dd.from_pandas(y, 3)), (unsorted, y)]:
        assert_allclose(fitted(model, *arguments).coef_, [2, 0], atol=1e-7)


def split_off():
    """Some rows in another order, and their X as `from_pandas` sorts it."""
    table = keyed()[:200].sample(frac=0.7, random_state=0)
    return table, dd.from_pandas(table[["a", "b"]], 4)


WITHOUT_INDEX = {
    "values": lambda f: f.values,
    "to_dask_array": lambda f: f.to_dask_array(lengths=True),
    "reset_index": lambda f: f.reset_index(drop=True),
    "arithmetic": lambda f: (f.fillna(0) * 1).values,
    "persisted values": lambda f: f.persist().values,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("how", WITHOUT_INDEX)
def test_sorted_rows_are_noticed_once_their_index_is_gone(how):
    (table, X), strip, model = split_off(), WITHOUT_INDEX[how], fr.LinearRegression()
    y, unsorted = dd.from_pandas(table.y, 4), dd.from_pandas(table[["a", "b"]], 4, sort=False)
    for arguments, names in [
        ((strip(X), table.y), "X .* but y"),
        ((strip(X), y, table.w), "X .* but sample_weight"),
        ((X, strip(dd.from_pandas(table.y, 4, sort=False))), "X .* but y"),
        ((unsorted, strip(y)), "y .* but X"),
    ]:
        with pytest.warns(UserWarning, match=f"rows of {names} has that index in another order"):
            model.fit(*arguments)
    for arguments in [
        (X, strip(y)),
        (strip(X), y),
        (strip(X), strip(y), 0 * table.w + 2),
        (strip(X), table.y.sort_index()),
        (strip(unsorted), table.y),
        (strip(unsorted), table.y.reset_index(drop=True)),
    ]:
        assert_allclose(model.fit(*arguments).coef_, [2, 0], atol=1e-12)


def test_sorted_rows_are_noticed_beside_an_index_that_was_reset():
    table, X = split_off()
    y = table.y.reset_index(drop=True)
    for arguments in [(X, y), (X.reset_index(drop=True), y), (X, dd.from_pandas(y, 4).values)]:
        with pytest.warns(UserWarning, match="y has no index but its row numbers"):
            fr.LinearRegression().fit(*arguments)


@pytest.mark.filterwarnings("error")
def test_rows_that_are_paired_rightly_get_no_warning_of_sorting():
    table, X = split_off()
    y, whole = dd.from_pandas(table.y, 4), keyed()[:200].sample(frac=1, random_state=0)
    backwards = table.y.sort_index(ascending=False)
    for arguments in [
        (X, y.values.persist()),
        (X, y.map_partitions(np.abs).values * np.sign(y.values)),
        (X, y, da.ones(len(table))),
        (X[X.a > 0], table.y[table.a > 0].sort_index()),
        (X.to_dask_array(lengths=True)[::-1], backwards),
        (X.repartition(npartitions=1).map_partitions(lambda part: part[::-1]).values, backwards),
        (dd.from_pandas(whole[["a", "b"]].reset_index(drop=True), 4).values, whole.y),
        (dd.from_pandas(whole[["a", "b"]], 4, sort=False).values, whole.y.reset_index(drop=True)),
    ]:
        assert_allclose(fr.LinearRegression().fit(*arguments).coef_, [2, 0], atol=1e-12)


def test_partitions_that_are_each_numbered_from_zero_pair_with_a_series():
    table = keyed()
    X = dd.from_pandas(table[["a"]], 4).reset_index(drop=True)
    assert_allclose(fr.LinearRegression().fit(X, table.y).coef_, 2)


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_the_guard_knows_the_names_of_dasks_shuffle_tasks(method):
    frame = dd.from_pandas(keyed(), 6)
    assert not shuffles_in_graph(pieces_of(frame)[0])
    for most in ({}, {"max_branch": 2}) if method == "tasks" else ({},):
        shuffled = frame.shuffle("k", shuffle_method=method, **most)
        assert shuffles_in_graph(pieces_of(shuffled)[0])
        assert all(shuffles_of_operands(shuffled.map_partitions(len, meta=(None, int))))


def test_an_xarray_array_of_dask_blocks_is_fitted_without_collecting_it():
    X, y = regression(N)
    held = xr.DataArray(X).chunk({"dim_0": N // 4}), xr.DataArray(y).chunk()
    model, expected = fr.Ridge().fit(*held), linear_model.Ridge().fit(X, y)
    assert_allclose(model.predict(held[0]).compute(), expected.predict(X))


@pytest.mark.slow
def test_arrays_under_dasks_query_planning():
    script = """
import dask; dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, fastreg as fr
X = np.random.default_rng(0).standard_normal((30_000, 2))
held = da.from_array(X, (7000, 1)), da.from_array(X @ [2, -1], 9000)
for model in fr.LinearRegression(), fr.LADRegressor():
    assert np.allclose(model.fit(*held).coef_, [2, -1])
    assert np.allclose(model.predict(held[0]).compute(), X @ [2, -1])
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@over({name: ROBUST[name] for name in ("LAD", "Huber")})
def test_a_robust_fit_allows_another_row_order_in_each_pass(model):
    (X, y), seeds = regression(N, df=3), iter(range(1000))
    table = spread(np.c_[X, y])[0].map_blocks(
        lambda block: np.random.default_rng(next(seeds)).permutation(block), meta=X[:0]
    )
    assert_same_optimum(fitted(model, table[:, :-1], table[:, -1]), fitted(model, X, y), X, y)


@pytest.mark.parametrize("columns", [["b", "a"], ["a", "w"]])
def test_a_partition_with_other_columns_is_refused(columns):
    table = keyed()
    parts = [table[["a", "b"]][:10_000], table[columns][10_000:]]
    odd, model = dd.from_map(lambda i: parts[i], [0, 1]), fr.Ridge().fit(parts[0], parts[0].a)
    with pytest.raises(ValueError, match="in block 1, X has the columns"):
        model.fit(odd, table.y)
    with pytest.raises(ValueError, match="in block 1, X has the columns"):
        model.predict(odd).compute()
    with pytest.raises(ValueError, match="in block 1, y has the columns"):
        model.fit(dd.from_pandas(table[["a"]], 3), odd)


def test_a_lazy_prediction_keeps_the_coefficients_it_was_made_with():
    X, y = regression()
    model = fr.Ridge().fit(X, np.c_[y, -y])
    expected, lazy = model.predict(X), model.predict(da.from_array(X))
    model.coef_[:], model.intercept_[:] = 0, 0
    assert_allclose(lazy.compute(), expected)
