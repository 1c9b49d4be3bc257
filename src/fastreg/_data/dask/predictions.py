"""Lazy predictions, and R² in one pass."""

from functools import partial
from typing import Any

import numpy as np

from ..._kernels import Array
from ..._warn import warn
from ..build import predict
from ..frames import is_dask_frame
from ..stream.chunks import Run, join
from ..validation import as_vectors, length_of
from .blocks import Blocks, by_rows, in_block, pieces_of
from .order import UNREPEATABLE, shuffles_in_graph
from .statistics import summarise_block


def lazy_predictions(X: Any, coef: Array, intercept: Any) -> Any:
    """X @ coef.T + intercept, as a Dask array with the row blocks of X."""
    X, meta, columns = by_rows(X, "X"), np.empty((0,) * coef.ndim), coef.shape[:-1]
    pieces = pieces_of(X)
    if shuffles_in_graph(pieces[0]):
        warn(f"The predictions may not line up with the rows of X or of its frame: {UNREPEATABLE}")
    # Copies, because the estimator's may be changed before this is computed.
    task = partial(_predict_block, coef.copy(), np.array(intercept))
    if not is_dask_frame(X):
        shape = {"chunks": (X.chunks[0], columns)} if columns else {"drop_axis": 1}
        return X.map_blocks(lambda block, block_id: task(block_id[0], block), meta=meta, **shape)
    import dask.array as da
    from dask.delayed import delayed

    blocks = [delayed(task)(number, piece) for number, piece in enumerate(pieces)]
    return da.concatenate([da.from_delayed(own, (np.nan, *columns), meta=meta) for own in blocks])


def _predict_block(coef: Array, intercept: Any, number: int, X: Any) -> Array:
    if not length_of(X):
        return np.empty((0, *coef.shape[:-1]))
    return in_block(number, predict, X, coef, intercept)


def r_squared(blocks: Blocks, coef: Array, intercept: Any) -> float:
    """R², averaged over the targets. A constant target scores 1 or 0, as in scikit-learn."""
    task = partial(_summarise_errors, coef, intercept)
    statistics = blocks.reduce(lambda _: task, partial(join, half_life=None)).statistics
    if statistics is None:
        raise ValueError("X has no rows, or sample_weight is zero in all: nothing can be scored")
    residual_variance, variance = np.split((statistics.root**2).sum(axis=0), 2)
    errors = residual_variance + statistics.shift[: len(variance)] ** 2
    ratios = np.divide(errors, variance, out=1.0 * (errors > 0), where=variance > 0)
    return float(1 - ratios.mean())


def _summarise_errors(coef: Array, intercept: Any, X: Any, y: Any, weights: Any) -> Run:
    if not (n := length_of(X)):
        return Run(0, None)
    y, fitted = as_vectors(y, "y", n).reshape(n, -1), predict(X, coef, intercept).reshape(n, -1)
    if y.shape != fitted.shape:
        raise ValueError(f"y has {y.shape[1]} targets, but the fit has {fitted.shape[1]}")
    return summarise_block(y - fitted, y, weights)
