import os
import time

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--peer-limit", type=float, default=60, help="seconds after which a peer's fit is stopped"
    )


def pytest_configure(config):
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        if name in os.environ:
            raise pytest.UsageError(f"unset {name}: it would handicap BLAS")


def _fastest(function):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture(scope="session")
def machine():
    """The flops a second of dgemm, and the bytes a second read from memory."""
    square, tall = np.ones((2000, 2000)), np.ones((1_000_000, 50))
    other = square.copy()
    rates = (
        2 * 2000**3 / _fastest(lambda: square @ other),
        tall.nbytes / _fastest(lambda: tall @ tall[0]),
    )
    time.sleep(0.5)  # BLAS's threads spin for a while
    return rates
