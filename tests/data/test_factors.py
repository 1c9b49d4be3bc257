"""The graph of absorbed factors, against SciPy's."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastreg._data.absorbed.factors import Factors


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
