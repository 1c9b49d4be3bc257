"""Where one method overtakes another: every crossover that the plan and the strategies consult.

Times are in flops of a dense matrix product; a storage reports that of a pass as `pass_flops`.
`python benchmarks/crossovers.py` measures the main ones again.
"""

import numpy as np

from .._data.design import Design
from .._data.memory import fits_in_memory
from .._kernels import Array, abreast, small
from .._problem.loss import QuadraticLoss
from .._problem.problem import Problem
from .._problem.regularizer import Separable

# Least squares and ridge

# Up to this many entries of X, refinement costs next to nothing.
ALWAYS_REFINE = 50_000
# From this many alphas on, one decomposition is cheaper than a Cholesky factor for each.
SPECTRAL_ALPHAS = 4
# From this many targets on, they are fitted as one matrix.
MANY_TARGETS = 4
# A square matrix of this order is always affordable; a larger one, if X stores a quarter as much.
DIRECT_COLUMNS = 4000
# Conjugate gradients seldom reach rounding in fewer steps than these.
_FEWEST_STEPS = 50
# They often take this many.
USUAL_STEPS = 200
# An eigendecomposition takes the time of this many flops for each cube of its order.
_SPECTRUM_FLOPS = 12
# From this many targets on, a ridge path is scored without its coefficients; and if it would have
# more than this many of them, they are found only on demand.
_SPECTRAL_TARGETS, LARGE_PATH = 8, 1 << 20


def is_small(design: Design) -> bool:
    """Whether a least-squares fit would spend its time in Python."""
    return design.p <= small.MOST_COLUMNS and design.p < design.n <= ALWAYS_REFINE // design.p


def affords_square(design: Design, order: int) -> bool:
    return order <= DIRECT_COLUMNS or order * order <= 4 * design.storage.entries


def is_huge(design: Design) -> bool:
    """Whether a square matrix on either side would dwarf the data."""
    return not affords_square(design, min(design.n, design.p))


def affords_qr(design: Design) -> bool:
    """Whether a wide X may be copied dense a few times."""
    return design.storage.is_nearly_dense or fits_in_memory(design.storage, 8 * design.n, design.p)


def _passes_for(design: Design, flops: float, fewest: int) -> int:
    """The passes that take as long as this much dense algebra; 0 if too few to be worth a try."""
    passes = int(flops / design.storage.pass_flops)
    return passes if passes >= fewest else 0


def ridge_steps(design: Design) -> int:
    """The steps of conjugate gradients that take half as long as a ridge fit's factorisation."""
    flops = min(design.n, design.p) ** 3 / 6
    return 0 if design.gram_is_given else _passes_for(design, flops, _FEWEST_STEPS)


def krylov_steps(design: Design, n_alphas: int) -> int:
    """The steps worth spending on one Krylov space for a ridge path on a sparse X; often none."""
    if design.gram_is_given or design.storage.is_nearly_dense:
        return 0
    if is_huge(design):
        return USUAL_STEPS * n_alphas
    return _passes_for(design, _SPECTRUM_FLOPS / 3 * min(design.n, design.p) ** 3, USUAL_STEPS)


def suits_spectrum(design: Design) -> bool:
    """Whether y has so many targets that their ridge paths are best scored in the spectrum of X."""
    return design.y.size >= _SPECTRAL_TARGETS * design.n and not is_huge(design)


# Lasso

# Up to this many columns the whole Gram matrix is cheaper than the passes of a working set: always,
# for one fit on more rows than columns, and for a path on them.
FEW_GRAM_COLUMNS, GRAM_COLUMNS, PATH_GRAM_COLUMNS = 200, 600, 3000
# From this many columns on, a pass to count KKT violations costs little beside that matrix.
PROBED_COLUMNS = 350
# With this share of the columns wanted, a quarter or more end up in use. On a square X a working
# set keeps its lead for this much longer.
_FILLING, _SQUARE = 0.42, 0.3
# Some rows of the Gram matrix beat it all from this many columns on, if a sample of this many rows
# for each column, which shows the rows to take, is at most this share of X.
_ROWS_FROM_COLUMNS, SAMPLE_ROWS, _MOST_SAMPLED = 150, 8, 0.03
# For each entry of a Gram matrix, a fit on it takes the time of this many flops, and forming it and
# finding the first signs that of this many fits.
_FIT_FLOPS, _GRAM_FITS = 150, 6
# Coordinate descent seldom gets a fit to rounding in fewer passes than these.
_FEWEST_PASSES = 250
# Descent on alphas abreast spends this many flops on an entry, and at least this many epochs.
_ABREAST_FLOPS, _FEWEST_EPOCHS = 100, 100
# A dense copy of a working set may have this many entries, or a quarter of those of X. Up to this
# many rows, that suits a sparse X too.
_MOST_COPIED, SHORT_ROWS = 1 << 21, 1000
# A square matrix that grows gets at most this many rows to spare.
_MOST_SPARE = 400
# A 16-bit copy pays on an X of this many entries that is this many times wider than long. With more
# than this many rows, its error bound would settle too little.
_SKETCH_ENTRIES, _SKETCH_ASPECT, _SKETCH_ROWS = 1 << 19, 4, 4096


def suits_gram(design: Design, is_one_fit: bool) -> bool:
    """Whether X has so few columns that its whole Gram matrix beats working sets."""
    limit = GRAM_COLUMNS if is_one_fit else PATH_GRAM_COLUMNS
    return design.p <= max(min(design.n, limit), FEW_GRAM_COLUMNS)


def lasso_prefers_gram(problem: Problem, n_fits: int) -> bool:
    """Whether the whole Gram matrix beats working sets, for this many alphas times targets."""
    design, regularizer = problem.design, problem.separable
    if design.gram_is_given or not regularizer.quadratic.is_diagonal:
        return True
    few = suits_gram(design, n_fits == 1 and regularizer.has_l1)
    return few and not descent_budget(problem, n_fits)


def suits_gram_rows(design: Design) -> bool:
    """Whether X is so tall that one lasso fit gains by forming only part of the Gram matrix."""
    tall = _ROWS_FROM_COLUMNS <= design.p <= _MOST_SAMPLED * design.n / SAMPLE_ROWS
    return tall and design.storage.is_dense


def is_filling(problem: Problem, coef: Array, neg_gradient: Array) -> bool:
    """Whether so many columns are in use, or want to be, that the whole Gram matrix is cheaper.

    Only for a tall, dense X, where that is no larger than X and takes one pass.
    """
    design = problem.design
    if design.p > design.n or not design.storage.is_dense:
        return False
    wanted = np.count_nonzero((coef != 0) | (problem.kkt_excesses(neg_gradient) > 0))
    return bool(wanted > (_FILLING + _SQUARE * design.p / design.n) * design.p)


def descent_budget(problem: Problem, n_fits: int) -> int:
    """The passes over X that take as long as this many fits on its Gram matrix, if worth a try."""
    design = problem.design
    # Without an L2 term one factor serves a whole path, and nothing is cheaper.
    if design.gram_is_given or (n_fits > 1 and not problem.separable.has_l2):
        return 0
    flops = design.p**3 / 3 + (1 + _GRAM_FITS / n_fits) * _FIT_FLOPS * design.p**2
    return n_fits * _passes_for(design, flops, _FEWEST_PASSES)


def abreast_budget(design: Design) -> float:
    """The entries that descent on a batch of alphas may visit in the time of their Gram fits."""
    return abreast.WIDTH * _FIT_FLOPS * design.p**2 / _ABREAST_FLOPS


def suits_descent(problem: Problem, n_alphas: int) -> bool:
    """Whether a lasso path on a sparse X is likely to get by within its `abreast_budget`."""
    design, regularizer = problem.design, problem.separable
    if design.storage.is_nearly_dense or design.gram_is_given or 2 * n_alphas < abreast.WIDTH:
        return False
    if not (regularizer.has_l1 and regularizer.quadratic.is_diagonal):
        return False
    entries = design.storage.entries  # a row costs as much as an entry, even if it has none
    return entries > 0 and abreast_budget(design) >= _FEWEST_EPOCHS * (entries + design.n)


def with_spare(order: int) -> int:
    """The order to allocate for a square matrix that is likely to grow."""
    return order + min(order, _MOST_SPARE)


def suits_bytes(design: Design, n_columns: int) -> bool:
    """Whether a dense working set of this many columns is best kept in X's narrow type."""
    return design.storage.entry_bytes == 1 and design.n * n_columns > _MOST_COPIED


def suits_dense_copy(design: Design, n_columns: int) -> bool:
    """Whether a working set of this many columns is best held as a dense array."""
    dense = design.n <= SHORT_ROWS or design.storage.is_nearly_dense
    return dense and design.n * n_columns <= max(_MOST_COPIED, design.storage.entries / 4)


def suits_rows(design: Design, regularizer: Separable, coef: Array) -> bool:
    """Whether an elastic net is best solved on the n×n side, from a working set's coefficients."""
    n_columns = len(coef)
    is_wide = np.count_nonzero(coef) > design.n and n_columns > 1.5 * design.n
    if not is_wide or design.n > DIRECT_COLUMNS:
        return False
    flat = regularizer.l2 == 0
    unbounded = np.isinf(regularizer.lower[flat]) & np.isinf(regularizer.upper[flat])
    projectable = 2 * len(unbounded) < design.n and (unbounded & regularizer.free[flat]).all()
    return bool(projectable) and fits_in_memory(design.storage, 4 * design.n, n_columns)


def suits_sketch(design: Design) -> bool:
    """Whether a 16-bit copy of X pays. Of float32 it would save little."""
    wide = design.n <= min(design.p / _SKETCH_ASPECT, _SKETCH_ROWS)
    doubles = design.storage.entry_bytes == 8
    return wide and doubles and design.storage.entries >= _SKETCH_ENTRIES


def groups_prefer_gram(design: Design, n_columns: int, is_abreast: bool) -> bool:
    """Whether a structured penalty's working set is best solved on its Gram matrix. The columns
    themselves are quicker for alphas side by side, which read them once for all."""
    if design.has_gram or n_columns <= FEW_GRAM_COLUMNS:
        return True
    stored = design.storage.entries * n_columns / design.p
    return n_columns <= DIRECT_COLUMNS and n_columns**2 <= stored * (0.5 if is_abreast else 3)


def groups_may_outgrow_rows(problem: Problem) -> bool:
    """Whether a path of one target may come to the steps on the n×n side, which must start near."""
    design = problem.design
    is_dense = design.storage.is_dense or design.storage.is_nearly_dense
    return is_dense and design.y.ndim == 1 and max(design.n, FEW_GRAM_COLUMNS) < design.p / 2


def groups_prefer_dual(design: Design, n_columns: int, n_groups: int) -> bool:
    """Whether steps on the n×n side beat descent. They invert a matrix of the rows, and one of the
    groups."""
    return n_groups < 2 * design.n and design.n * max(1, design.n / 1000) <= n_columns


# Other losses

# With no more columns than this, a working set saves nothing.
FEW_COLUMNS = 100
# Forming a Hessian takes as long as this many flops for each of its entries.
_HESSIAN_FLOPS = 500


def newton_steps(design: Design) -> int:
    """The steps of conjugate gradients that take as long as forming and factoring a Hessian."""
    return _passes_for(design, design.p**3 / 3 + _HESSIAN_FLOPS * design.p**2, _FEWEST_STEPS)


# Smooth losses

# A weighted Gram matrix takes a pass for every so many entries in a row.
_ENTRIES_PER_PASS = 25
# A quasi-Newton method needs this many steps to learn from, and its model ages after this many.
_FEWEST_SECANTS, _MOST_SECANTS = 4, 34
# The Python of a step takes as long as this many multiply-adds.
_STEP_WORK = 2_000_000


def secant_steps(design: Design) -> int:
    """The steps of a quasi-Newton method that take about as long as forming a new model."""
    storage = design.storage
    passes = storage.entries / design.n / _ENTRIES_PER_PASS + design.p**3 / storage.pass_flops
    return min(_FEWEST_SECANTS + int(passes), _MOST_SECANTS)


def is_hessian_cheap(design: Design) -> bool:
    """Whether forming a Hessian, in rows padded to whole vectors, adds little to a step."""
    return design.n * (design.p + 8) ** 2 <= _STEP_WORK


# Compiled active sets beat Newton's method on up to this many rows: for one fit, and for a path.
_PIECEWISE_ROWS, _PIECEWISE_PATH_ROWS = 500, 10_000
# So many alphas make a path. On a very tall X, they share one Hessian of up to so many columns.
_PATH_ALPHAS, _SHARED_COLUMNS = 10, 500
# X is very tall with more than this many rows for each column.
_VERY_TALL = 10
# An interior point on all columns overtakes active sets once the square of their size is this share
# of p · min(n, p), and at least this.
_INTERIOR_SHARE, _INTERIOR_SQUARE = 0.02, 150**2


def is_piecewise(problem: Problem) -> bool:
    """Whether the loss is Huber's or the expectile's at a fixed scale, with an elastic net."""
    regularizer = problem.separable
    is_elastic = regularizer.has_l1 and regularizer.quadratic.is_diagonal
    return is_elastic and isinstance(problem.loss, QuadraticLoss) and problem.rule is None


def prefers_piecewise(problem: Problem, n_alphas: int) -> bool:
    """Whether compiled active sets beat Newton's method, for this many alphas."""
    most_rows = _PIECEWISE_PATH_ROWS if n_alphas >= _PATH_ALPHAS else _PIECEWISE_ROWS
    return problem.design.n <= most_rows and is_piecewise(problem)


def suits_piecewise(design: Design, n_columns: int) -> bool:
    """Whether a dense copy of so many columns is small, or no larger than Newton's matrices."""
    most = max(2 * _MOST_COPIED, design.storage.entries / 4, 4 * n_columns**2)
    fits = fits_in_memory(design.storage, design.n + n_columns, n_columns)
    return fits and design.n * n_columns <= most


def shares_hessian(problem: Problem, n_alphas: int) -> bool:
    """Whether a path gains more by keeping the Hessian of all columns than by working sets."""
    design = problem.design
    is_tall = design.p <= min(_SHARED_COLUMNS, design.n / _VERY_TALL)
    return is_tall and n_alphas >= _PATH_ALPHAS and isinstance(problem.loss, QuadraticLoss)


def suits_interior(problem: Problem, n_needed: int) -> bool:
    """Whether an interior point is the way on, once this many columns are known to be needed."""
    design, regularizer = problem.design, problem.separable
    least = max(_INTERIOR_SHARE * design.p * min(design.n, design.p), _INTERIOR_SQUARE)
    if n_needed**2 < least or design.n > _VERY_TALL * design.p or is_huge(design):
        return False
    ends = np.abs(np.append(regularizer.lower, regularizer.upper))
    return is_piecewise(problem) and bool(regularizer.l1.all() and np.isin(ends, (0, np.inf)).all())


# Hinge losses

# The interior-point method takes about this many steps. Each forms and factors a Gram matrix, and
# spends the time of this many flops on each row, and this many on starting.
_INTERIOR_STEPS, _INTERIOR_ROW_FLOPS, _INTERIOR_START_FLOPS = 14, 6000, 1e7
# The time that a simplex step spends on an entry, in flops.
_SIMPLEX_FLOPS = 10


def simplex_steps(shape: tuple[int, ...], step_work: int) -> int:
    """The simplex steps, of `step_work` entries each, that take as long as the interior-point
    method on a matrix of this shape."""
    m, q = shape
    flops = m * (q * q + _INTERIOR_ROW_FLOPS) + q**3 + _INTERIOR_START_FLOPS
    return int(_INTERIOR_STEPS * flops / (_SIMPLEX_FLOPS * step_work))
