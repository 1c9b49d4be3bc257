"""How time changes with the rows and the threads, and a grid of shapes against scikit-learn."""

import time
import warnings
from functools import partial

import numpy as np
from datasets import gaussian
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from tables import TABLES
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, Job

import fastreg as fr

TALL = ["ols-tall", "lasso-path-tall", "huber", "l1-tall"]
SHAPES = [
    (10, 2), (200, 10), (100, 100), (50, 500), (20_000, 5), (2000, 200), (200, 5000), (1000, 1500),
    (8000, 700),
]  # fmt: skip


def median_seconds(function):
    time.sleep(0.3)  # until the last contender's threads have stopped spinning
    function()
    times = []
    while sum(times) < 0.3:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return np.median(times)


def seconds_on(threads, function):
    with threadpool_limits(threads):
        start = time.perf_counter()
        function()
        return time.perf_counter() - start


def rows_and_threads(name):
    workload = WORKLOADS[name]
    job = workload.job()
    tenth = Job(job.X[: len(job.y) // 10], job.y[: len(job.y) // 10], job.alphas)
    runs = [(1, job), (2, job), (2, tenth)]
    # Taking turns exposes all three to the same neighbours on a shared machine.
    serial, full, part = np.median(
        [[seconds_on(threads, partial(workload.fit, rows)) for threads, rows in runs]
         for _ in range(25)], axis=0,
    )  # fmt: skip
    print(f"{name}: ten times the rows {full / part:.1f}×, two threads {serial / full:.2f}×")


def reading_on_threads():
    """What memory allows: the gain of a product that only reads X."""
    X = np.ones((1_000_000, 50))
    serial, full = np.median(
        [[seconds_on(threads, partial(np.dot, X, X[0])) for threads in (1, 2)] for _ in range(25)],
        axis=0,
    )
    print(f"reading X: two threads {serial / full:.2f}×")


def rows_and_levels(name):
    table = TABLES[name]
    frames = [table.frame(workers=count) for count in (20_000, 200_000)]
    small, large = np.median(
        [[seconds_on(2, partial(table.fit, frame)) for frame in frames] for _ in range(9)], axis=0
    )
    print(f"{name}: ten times the rows and levels {large / small:.1f}×")


def one_row():
    X, y = gaussian(200, 10)
    models = (library.Ridge().fit(X, y) for library in (fr, linear_model))
    ours, theirs = (median_seconds(partial(model.predict, X[:1])) for model in models)
    print(f"predict on one row: {ours * 1e6:.1f} µs, against {theirs * 1e6:.0f} µs")


def against_scikit_learn(shape):
    """scikit-learn runs at its default tolerances, which are far looser than fastreg's."""
    X, y = gaussian(*shape, min(shape[1], 20))
    alpha = np.abs((y - y.mean()) @ X).max() / len(y) / 30
    ratios = {}
    for name, arguments in {
        "LinearRegression": (), "Ridge": (), "RidgeCV": (), "Lasso": (alpha,), "HuberRegressor": (),
    }.items():  # fmt: skip
        fits = [
            partial(getattr(library, name)(*arguments).fit, X, y) for library in (fr, linear_model)
        ]
        ours, theirs = np.transpose([list(map(median_seconds, fits)) for _ in range(3)])
        ratios[name] = f"{np.median(theirs / ours):.2g}×"
    print(f"{shape}: {ratios}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in TALL:
        rows_and_threads(name)
    for name in ("fe-random", "fe-ring", "fe-mobility"):
        rows_and_levels(name)
    reading_on_threads()
    one_row()
    for shape in SHAPES:
        against_scikit_learn(shape)
