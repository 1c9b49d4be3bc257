"""Products with a few vectors, at every width that the kernels' tiles and tails tell apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg._numerics.skinny import combinations, products


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (13, 7), (27, 67), (3001, 300)])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 33])
def test_products_are_numpys(shape, count):
    rng = np.random.default_rng(0)
    rows, vectors, factors = (
        rng.normal(size=own) for own in (shape, *((count, k) for k in shape[::-1]))
    )
    assert_allclose(products(vectors, rows), vectors @ rows.T, atol=1e-11)
    assert_allclose(combinations(factors, rows), factors @ rows, atol=1e-11)
