"""Race the strategies on either side of the crossovers in `_solvers/costs.py`.

`python benchmarks/crossovers.py` prints each strategy's milliseconds, and stars the one that the
plan gets its fit from; nan is one that declines. A star far behind the best means that a crossover
has moved.
"""

import time
from functools import partial

import numpy as np
from datasets import gaussian, scattered

from fastreg import losses, penalties
from fastreg._data.build import build_design
from fastreg._numerics.blas_limits import own_threads
from fastreg._problem.model import Model
from fastreg._solvers import plan as plans
from fastreg._solvers.driver import fit_path, pose

SQUARED, HUBER, L1, L2 = losses.Squared(), losses.Huber(), penalties.L1(), penalties.L2()
LASSO = plans.GRAM, plans.WORKING_SETS


def dense(*shapes):
    return [partial(gaussian, n, p, min(p, 20)) for n, p in shapes]


# The crossover; the loss, the penalty and the alphas as shares of the largest gradient; the
# strategies; and the data.
RACES = [
    ("is_small", SQUARED, None, [0], (plans.SMALL, plans.FACTOR),
     dense((200, 10), (1000, 50), (5000, 50))),
    ("SPECTRAL_ALPHAS, 2", SQUARED, L2, [1, 0.1], (plans.FACTOR, plans.DECOMPOSITION),
     dense((2000, 1000))),
    ("SPECTRAL_ALPHAS, 16", SQUARED, L2, np.geomspace(1, 0.01, 16),
     (plans.FACTOR, plans.DECOMPOSITION), dense((2000, 1000))),
    ("one wide ridge", SQUARED, L2, [0.1], (plans.KERNEL, plans.DECOMPOSITION, plans.SVD),
     dense((1000, 2000))),
    ("ridge_steps", SQUARED, L2, [0.1], (plans.BRIEF_ITERATION, plans.FACTOR),
     [partial(scattered, 20_000, p, 0.01, 20) for p in (300, 1000, 3000)]),
    ("suits_gram_rows", SQUARED, L1, [0.01], (*LASSO, plans.GRAM_ROWS),
     dense((100_000, 100), (100_000, 200), (200_000, 400))),
    ("PROBED_COLUMNS", SQUARED, L1, [0.1], LASSO, dense((10_000, 200), (10_000, 700))),
    ("PATH_GRAM_COLUMNS", SQUARED, L1, np.geomspace(1, 0.03, 100), LASSO,
     dense((5000, 500), (5000, 3000), (500, 3000))),
    ("FEW_COLUMNS", HUBER, L1, [0.003], (plans.ALL_COLUMNS, plans.ACTIVE_COLUMNS),
     dense((5000, 50), (5000, 400))),
    ("Newton's coordinates", HUBER, L2, [0.01], (plans.WELL_CONDITIONED, plans.COMPONENTS),
     dense((100_000, 50))),
]  # fmt: skip


def timed(X, y, model, alphas, strategy=None):
    """The least seconds of a few tries, and the name of the strategy that gave the last fit."""

    def forced(problem, n_alphas):
        return plans.Plan((strategy,), strategy in (plans.GRAM, plans.FACTOR))

    times = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 100):
        start = time.perf_counter()
        with own_threads(X.shape[0] * X.shape[1]):
            problem = pose(model, build_design(X, y, None, True))
            fits = list(fit_path(problem, alphas, None, forced if strategy else plans.plan))
        times.append(time.perf_counter() - start)
    return (min(times), fits[-1].strategy) if sum(map(len, fits)) == len(alphas) else (np.nan, "")


if __name__ == "__main__":
    for name, loss, penalty, shares, strategies, sources in RACES:
        for source in sources:
            X, y = source()
            alphas = np.abs((y - y.mean()) @ X).max() / len(y) * np.asarray(shares, dtype=float)
            race = partial(timed, X, y, Model(loss, penalty), alphas)
            chosen = race()[1]
            cells = [
                f"{one.name}{'*' * (one.name == chosen)} {1e3 * race(one)[0]:.3g}"
                for one in strategies
            ]
            print(f"{name:22}{X.shape[0]:>8,} × {X.shape[1]:<7,}", ", ".join(cells))
