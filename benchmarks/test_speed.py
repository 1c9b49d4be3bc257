"""Every workload, fastreg beside its peers at equal accuracy. See docs/benchmarks.md."""

import json
import shutil
import time
from functools import lru_cache, partial
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from contenders import RACES, Process, Unavailable, write
from mixed import MIXED, true_curves
from peers import as_rows
from scipy import sparse
from tables import TABLES, explicit, products
from workloads import WORKLOADS, Job

import fastreg as fr
from fastreg._kernels.rows import vector_level

# Rounds go on for about this many seconds; a fit slower than three times that is timed once.
ROUND_SECONDS = 2.0


class Stopwatch:
    """A clock that moves only by the time that a contender reports."""

    now = 0.0

    def __call__(self):
        return self.now


STOPWATCH = Stopwatch()


class Race:
    fastest_peer = np.inf

    def __init__(self, name, folder):
        self.name, self.workload, self.folder = name, WORKLOADS[name], folder
        self.job = self.workload.job()
        self.result = as_rows(self.workload.fit(self.job))
        self.best = self.workload.objective(self.job, self.result)
        self.task, self.fit = RACES[name][0], partial(self.workload.fit, self.job)
        self.target, self.accuracy = self.workload.target, self.workload.accuracy
        write(self.job, folder)

    def error(self, result):
        """The worst relative excess over fastreg's objective; for a curve, the worst difference."""
        if result.size != self.result.size:
            return np.inf
        excess = (
            self.workload.objective(self.job, result.reshape(self.result.shape)) / self.best - 1
        )
        return float(np.max(np.abs(excess) if self.result.ndim == 1 else excess))

    def floor(self, machine):
        """The time to read X once, or to do the flops that the job cannot avoid."""
        X = self.job.X
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        flops = self.workload.grams * X.shape[0] * X.shape[1] * min(X.shape)
        return max(flops / machine[0], size / machine[1])


class TableRace:
    """A race from a frame. Clustered fits are judged by their slopes, others by their objective."""

    fastest_peer, accuracy = np.inf, 1e-6

    def __init__(self, name, folder):
        self.name, self.folder, self.table = name, folder, TABLES[name]
        self.frame, self.target = self.table.frame(), self.table.target
        self.fit = partial(self.table.fit, self.frame)
        self.result, self.estimator = self.fit(), self.table.options.get("estimator")
        option = self.table.options.get("cluster") or self.estimator.alpha
        self.task = RACES[name][0] or json.dumps([self.table.formula, option])
        self.frame.to_pickle(folder / "frame.pickle")
        if self.estimator is not None:
            self.X, self.y = explicit(self.frame, self.table.formula), self.frame["y"].to_numpy()
            write(Job(self.X, self.y, np.array([getattr(self.estimator, "quantile", 0)])), folder)

    def objective(self, residuals, coef):
        if (q := getattr(self.estimator, "quantile", None)) is not None:
            return np.maximum(q * residuals, (q - 1) * residuals).mean()
        return (residuals**2).mean() / 2 + self.estimator.alpha * np.abs(coef[1:]).sum()

    def error(self, result):
        own = self.result.coef.to_numpy()
        if self.estimator is None:
            return float(np.abs(result / own - 1).max())
        theirs = self.objective(self.y - result[0] - self.X @ result[1:], result)
        return float(theirs / self.objective(self.result.residuals, own) - 1)

    def floor(self, machine):
        return self.frame.memory_usage().sum() / machine[1]


class MixedRace:
    """Random effects are judged by likelihood, and smooths by their distance from the truth."""

    fastest_peer, accuracy, task = np.inf, 1e-7, "mixed"
    floor = TableRace.floor

    def __init__(self, name, folder):
        self.name, self.folder, table = name, folder, MIXED[name]
        self.frame, self.target = table.frame(), table.target
        self.fit = partial(table.fit, self.frame)
        self.result = self.fit()
        (folder / "formula.txt").write_text(table.formula + "\n")
        (folder / "names.txt").write_text("\n".join(self.frame) + "\n")
        for column in self.frame:
            self.frame[column].to_numpy(float).tofile(folder / f"{column}.bin")

    def error(self, result):
        if len(result) == 1:
            return float(result[0] / self.result.log_likelihood - 1)
        truth = true_curves(self.frame)
        ours, theirs = (np.std(own - truth) for own in (self.result.fitted, result))
        return min(0.0, 4 / 3 - ours / theirs)


class GroupRace:
    """From a polars frame to each group's coefficients. Ours come with their errors."""

    fastest_peer, accuracy, target, task = np.inf, 1e-6, 15, '["product", null]'

    def __init__(self, name, folder):
        self.name, self.folder, self.frame = name, folder, products()
        self.result = self.fit().to_numpy()
        pd.to_pickle(self.frame, folder / "frame.pickle")

    def fit(self):
        return fr.regress("y ~ x0 + x1 + x2 + x3", self.frame, by="product").coef

    def error(self, result):
        return float(np.abs(result - self.result.ravel()).max())

    def floor(self, machine):
        return self.frame.estimated_size() / machine[1]


def race_of(name, folder):
    kinds = dict.fromkeys(TABLES, TableRace) | dict.fromkeys(MIXED, MixedRace)
    return (kinds | {"by-group": GroupRace}).get(name, Race)(name, folder)


@pytest.fixture(scope="module")
def races(tmp_path_factory):
    """From a workload's name to its race. Only the last is kept, since the data is large."""
    folder = tmp_path_factory.mktemp("race")
    yield lru_cache(1)(partial(race_of, folder=folder))
    shutil.rmtree(folder)


@pytest.fixture
def race(request, races):
    try:
        return races(request.param)
    except FileNotFoundError as error:
        pytest.skip(f"the data is absent: {error.filename}")


def record(benchmark, run, warm_up):
    def advance():
        STOPWATCH.now += run()

    time.sleep(0.3)  # until the threads that checked the accuracy have stopped spinning
    rounds = 1 if warm_up > 3 * ROUND_SECONDS else min(max(int(ROUND_SECONDS / warm_up), 3), 1000)
    benchmark.pedantic(advance, rounds=rounds)


@pytest.mark.benchmark(timer=STOPWATCH)
@pytest.mark.parametrize(
    ("race", "peer"),
    [
        pytest.param(name, peer, id=f"{name}-{peer.label.replace(' ', '-') if peer else 'fastreg'}")
        for name, (_, peers) in RACES.items()
        for peer in [None, *peers]
    ],
    indirect=["race"],
)
def test_speed(benchmark, race, peer, machine, request):
    benchmark.group = race.name
    facts = benchmark.extra_info
    if peer is None:

        def run():
            start = time.perf_counter()
            race.fit()
            return time.perf_counter() - start

        facts.update(label="fastreg", version=version("fastreg"), target=race.target)
        facts.update(floor=race.floor(machine), flops=machine[0], bandwidth=machine[1])
        facts.update(vectors=vector_level())
        record(benchmark, run, run())
        return

    # A peer that is far behind another is stopped early.
    limit = min(request.config.getoption("--peer-limit"), max(1.5 * race.fastest_peer, 12))
    try:
        with Process(peer, race.task, race.folder, limit) as process:
            facts.update(label=peer.label, version=process.answer())
            for setting in peer.settings:
                seconds, error = process.run(setting), race.error(process.result())
                if error <= race.accuracy:
                    break
            else:
                if peer.same_objective:
                    raise Unavailable(f"its objective stays {error:.0e} above the optimum")
            facts.update(setting=setting, error=error)
            if seconds < ROUND_SECONDS:  # the first fit also loads the library
                seconds = process.run(setting)
            record(benchmark, lambda: process.run(setting), seconds)
            race.fastest_peer = min(race.fastest_peer, seconds)
    except Unavailable as reason:
        pytest.skip(f"{race.name}, {peer.label}: {reason}")
    # Two local minima may differ either way.
    assert error > (-race.accuracy if race.name == "mcp-path" else -1e-9), (
        "the peer found a lower objective than fastreg"
    )
