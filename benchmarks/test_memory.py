"""Peak memory beyond the inputs, each fit in a fresh process. It reads Linux's /proc."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from tables import TABLES, panel
from workloads import WORKLOADS


def size(X):
    return X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes


def path_limit(job):
    return size(job.X) + 8 * len(job.alphas) * job.X.shape[1]


LIMITS = {
    "ols-tall": lambda job: size(job.X) / 10,
    "ols-summary": lambda job: size(job.X) / 2,
    "huber": lambda job: 10 * job.y.nbytes,
    "l1-tall": lambda job: 10 * job.y.nbytes,
    "lasso-path-wide": path_limit,
    "lasso-path-sparse": path_limit,
    "genotypes": path_limit,
    "ridge-targets": lambda job: 500e6,
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("layout", ["C", "F", "float32"])
@pytest.mark.parametrize("name", LIMITS)
def test_memory(name, layout, tmp_path):
    job = WORKLOADS[name].job()
    if layout == "float32" and job.X.dtype != float:
        pytest.skip("its X is that narrow already")
    if layout == "F":
        job.X = job.X.tocsc() if sparse.issparse(job.X) else np.asfortranarray(job.X)
    if layout == "float32":
        job.X = job.X.astype(np.float32)
    require_below(LIMITS[name](job), name, job, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("name", [name for name in TABLES if name != "fe-small"])
def test_memory_of_tables(name, tmp_path):
    frame = TABLES[name].frame()
    require_below(3 * frame.memory_usage(deep=True).sum(), name, frame, tmp_path)


def require_below(limit, name, data, folder):
    with (stored := folder / "job.pickle").open("wb") as file:
        pickle.dump(data, file, protocol=5)
    used = int(subprocess.check_output([sys.executable, __file__, name, stored]))
    stored.unlink()
    print(f"{name}: {used / 1e6:.1f} MB of {limit / 1e6:.1f}")
    assert used < limit


def status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


if __name__ == "__main__":
    with open(sys.argv[2], "rb") as file:
        data = pickle.load(file)
    if sys.argv[1] in TABLES:
        TABLES["fe-random"].fit(panel("random", 100))  # which imports what formulas need
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = status("VmRSS")
    (WORKLOADS | TABLES)[sys.argv[1]].fit(data)
    print(status("VmHWM") - before)
