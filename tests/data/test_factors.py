"""The graph of absorbed factors and the sums over their levels, against SciPy's and NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastreg._data.absorbed.factors import Factors, level_sums
from fastreg._kernels.rows import DenseRows


def count_components(first, second):
    first, second = (np.unique(own, return_inverse=True)[1] for own in (first, second))
    size = first.max() + second.max() + 2
    edges = sparse.coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (size, size))
    return connected_components(edges, directed=False)[0]


@pytest.mark.parametrize("count", [2, 3])
def test_components_are_counted_rightly_once_singletons_have_gone(count):
    changed = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        region = rng.integers(8, size=70)
        codes = [3 * region + rng.integers(3, size=70) + rng.binomial(3, 0.02, 70) for _ in "ab"]
        codes = [
            np.unique(own, return_inverse=True)[1] for own in [*codes, rng.integers(25, size=70)]
        ]
        codes = [own.astype(np.int32) for own in codes[:count]]
        whole = Factors.of(codes, [own.max() + 1 for own in codes])
        part, rows = whole.without_singletons()
        if len(rows):
            expected = count_components(codes[0][rows], codes[1][rows])
            assert part.count_components(*whole.order[:2]) == expected
            changed += expected != count_components(*codes[:2])
    assert changed > 20


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "rising",
    [
        np.arange(400) // 7,
        np.r_[0, np.full(398, 30), 59],
        np.repeat([20, 21, 40], [300, 1, 99]),
        np.full(400, 5),
    ],
    ids=["even", "one level has most rows", "empty levels", "one level"],
)
def test_blocks_of_sorted_rows_sum_every_level_once(rising, count, monkeypatch):
    monkeypatch.setattr("fastreg._data.absorbed.factors._SHARED_ROWS", 10)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 9)), rng.random(400)
    codes = np.int32([rising, rng.integers(60, 65, 400), rng.integers(65, 67, 400)][:count])
    (rows := DenseRows(X, None, None)).set_shift(np.zeros(10))
    table, moments = level_sums(rows, codes, 67, weights, with_squares=True)
    indicators = np.eye(67)[codes].sum(axis=0)
    expected = indicators.T @ (weights[:, None] * np.c_[X, np.ones(400)])
    assert_allclose(table[:, :10], expected, atol=1e-12)
    assert_allclose(moments, [weights @ X, weights @ X**2])
