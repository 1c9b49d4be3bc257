import multiprocessing
import os
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import fastreg as fr
from fastreg._data.design import Design
from fastreg._numerics.threads import in_order

X, Y = regression(30_000, 30, df=3)


def coefficients(_=None):
    return fr.HuberRegressor().fit(X, Y).coef_


def limits():
    return [library["num_threads"] for library in threadpool_info()]


def in_a_fresh_process(script, **environment):
    """What the script prints. No fit, and no limit, has come before it."""
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
    environment = {k: v for k, v in os.environ.items() if k not in names} | environment
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)
    assert not done.stderr
    return done.stdout.split()


PRELUDE = """
import threading, zlib
from concurrent.futures import ThreadPoolExecutor
import numpy as np, fastreg as fr
from fastreg._numerics.blas_limits import budget, hold
from threadpoolctl import threadpool_info, threadpool_limits
rng = np.random.default_rng(0)
X, y = rng.standard_normal((3000, 300)), rng.standard_t(3, 3000)
def bits(_=None):
    return zlib.crc32(fr.HuberRegressor().fit(X, y).coef_.tobytes() + fr.pinv(X).tobytes())
def limits(_=None):
    return [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]
def on_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()
def limited(count, function):
    with threadpool_limits(count):
        return function()
"""

FIRST_FITS = {
    "main": "found = [bits()]",
    "pool": "pool = ThreadPoolExecutor(8); found = list(pool.map(bits, range(8)))",
    "under the main thread's limit": "found = [limited(3, lambda: on_a_thread(bits))]",
    "Dask": "import dask; found = dask.compute(*map(dask.delayed(bits), range(4)))",
}


@pytest.mark.parametrize("first", FIRST_FITS)
@pytest.mark.slow
def test_whichever_thread_fits_first_limits_and_bits_are_kept(first):
    script = f"""
before = limits()
{FIRST_FITS[first]}
print(limits() == before)
print(len({{*found, bits(), on_a_thread(bits), limited(1, bits), limited(3, bits)}}))
print(on_a_thread(lambda: limited(1, budget)), limited(3, budget), limits() == before)
"""
    assert in_a_fresh_process(script) == ["True", "1", "1", "3", "True"]


@pytest.mark.slow
def test_a_limit_is_honoured_while_another_thread_fits():
    script = """
before = limits()
with hold:
    print(on_a_thread(lambda: limited(1, budget)), on_a_thread(budget) == min(before))
print(limits() == before)
"""
    assert in_a_fresh_process(script) == ["1", "True", "True"]


@pytest.mark.slow
def test_a_limit_that_ends_during_a_fit_stays_ended():
    script = """
before, begun, ended = limits(), threading.Event(), threading.Event()
def fit():
    with hold:
        begun.set(), ended.wait()
with threadpool_limits(1):
    (thread := threading.Thread(target=fit)).start(), begun.wait()
ended.set(), thread.join()
print(limits() == before)
"""
    assert in_a_fresh_process(script) == ["True"]


@pytest.mark.slow
def test_without_a_visible_blas_the_environment_sets_the_limit():
    script = """
from fastreg._numerics import blas_limits
blas_limits._libraries = lambda: blas_limits._Libraries([], [], [])
print(budget())
"""
    assert in_a_fresh_process(script, OMP_NUM_THREADS="5,2") == ["5"]


@pytest.mark.slow
def test_a_fit_on_a_thread_that_outlives_the_main_thread():
    script = """
def late():
    threading.main_thread().join()
    print(limited(2, bits))
print(bits())
threading.Thread(target=late).start()
"""
    early, late = in_a_fresh_process(script)
    assert early == late


@pytest.mark.parametrize("estimator", [fr.LassoCV, fr.RidgeCV])
@pytest.mark.parametrize("shape", [(20_000, 120), (300, 3000)], ids=str)
def test_folds_give_the_same_digits_on_any_number_of_threads(estimator, shape):
    data, curves = regression(*shape), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            curves.append(estimator(alphas=np.geomspace(9, 0.1, 9), cv=4).fit(*data).cv_mean_)
    assert_array_equal(curves[1:], [curves[0]] * 2)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_fits_after_its_parent():
    expected = coefficients()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(coefficients).get(60), expected)


@pytest.mark.slow
def test_joblib_workers_get_the_serial_answer():
    jobs = (joblib.delayed(fr.HuberRegressor().fit)(X, Y) for _ in range(2))
    assert_array_equal([model.coef_ for model in joblib.Parallel(2)(jobs)], [coefficients()] * 2)


def test_a_parallel_grid_search_shares_out_the_cores(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def pool_threads(*_):
        return sum(thread.name.startswith("fastreg") for thread in threading.enumerate())

    search = GridSearchCV(
        fr.HuberRegressor(), {"epsilon": [1.2, 2]}, scoring=pool_threads, n_jobs=2, cv=2
    )
    share = joblib.cpu_count() // 2
    assert search.fit(X, Y).best_score_ <= (share if share > 1 else 0)


def test_an_interrupted_fit_leaves_the_next_one_working(monkeypatch):
    expected, before = coefficients(), limits()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Design, "sweep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fr.RegressorCV(fr.losses.Huber(), alphas=[1.0]).fit(X, Y)
    assert limits() == before
    assert_array_equal(coefficients(), expected)


def test_the_first_failure_in_order_is_the_one_raised():
    def fail_from_three(item):
        if item >= 3:
            raise ValueError(item)
        return item

    results = in_order(fail_from_three, range(20))
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match=r"^3$"):
        next(results)


FITS = """
import sys, numpy as np, fastreg as fr
from fastreg._kernels.rows import vector_level
rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 37)) + 1
y = X[:, :9].sum(axis=1) + rng.standard_t(3, 5000)
models = fr.LinearRegression(), fr.Lasso(0.1), fr.HuberRegressor(), fr.LADRegressor()
models += fr.RidgeCV(np.geomspace(1, 1e4, 200)), fr.ElasticNet(l1_ratio=0.01)
data = (X, y), (X.astype("f", order="F"), y), (X[:300].T[:, ::-1], y[:37])
coefs = [m.fit(*d).coef_ for m in models for d in data]
wide = rng.standard_normal((301, 1801))
coefs += [fr.Ridge().fit(part, y[: len(part)]).coef_ for part in (wide, wide.T)]
coefs += list(fr.path(wide, y[:301] + wide[:, 0], alphas=np.geomspace(1, 0.05, 43)).coefs)
np.save(sys.argv[1], np.concatenate(coefs))
print(vector_level())
"""


@pytest.mark.slow
def test_every_vector_level_gives_the_same_answers(tmp_path):
    levels = set()
    for level in ("baseline", "avx2", "avx512"):
        command = [sys.executable, "-c", FITS, tmp_path / level]
        environment = os.environ | {"FASTREG_VECTOR_LEVEL": level}
        levels.add(subprocess.check_output(command, env=environment, text=True).strip())
        found, expected = (np.load(tmp_path / f"{name}.npy") for name in (level, "baseline"))
        assert_allclose(found, expected, atol=1e-10)
    assert "baseline" in levels


def test_show_config_reports_the_limit_in_force(capsys):
    with threadpool_limits(1):
        fr.show_config()
    printed = capsys.readouterr().out
    assert "threads: 1\n" in printed
    assert f"numpy: {np.__version__}\n" in printed
