"""Every workload, fastreg beside its peers at equal accuracy. See docs/benchmarks.md."""

import shutil
import time
from functools import lru_cache, partial
from importlib.metadata import version

import numpy as np
import pytest
from contenders import RACES, Process, Unavailable, write
from peers import as_rows
from scipy import sparse
from workloads import WORKLOADS

# Rounds go on for about this many seconds; a fit slower than three times that is timed once.
ROUND_SECONDS = 2.0


class Stopwatch:
    """A clock that moves only by the time that a contender reports."""

    now = 0.0

    def __call__(self):
        return self.now


STOPWATCH = Stopwatch()


class Race:
    def __init__(self, name, folder):
        self.name, self.workload, self.folder = name, WORKLOADS[name], folder
        self.job = self.workload.job()
        self.result = as_rows(self.workload.fit(self.job))
        self.best = self.workload.objective(self.job, self.result)
        self.fastest_peer = np.inf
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


@pytest.fixture(scope="module")
def races(tmp_path_factory):
    """From a workload's name to its race. Only the last is kept, since the data is large."""
    folder = tmp_path_factory.mktemp("race")
    yield lru_cache(1)(partial(Race, folder=folder))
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
            race.workload.fit(race.job)
            return time.perf_counter() - start

        facts.update(label="fastreg", version=version("fastreg"), target=race.workload.target)
        facts.update(floor=race.floor(machine), flops=machine[0], bandwidth=machine[1])
        record(benchmark, run, run())
        return

    # A peer that is far behind another is stopped early.
    limit = min(request.config.getoption("--peer-limit"), max(1.5 * race.fastest_peer, 12))
    try:
        with Process(peer, RACES[race.name][0], race.folder, limit) as process:
            facts.update(label=peer.label, version=process.answer())
            for setting in peer.settings:
                seconds, error = process.run(setting), race.error(process.result())
                if error <= race.workload.accuracy:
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
    assert error > -1e-9, "the peer found a lower objective than fastreg"
