"""A random factor: its levels, and the columns that have an effect in each of them.

Those columns are whitened, so that a fit depends on neither their units nor, where their effects
correlate with an intercept, their origin.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from ..._data.bands import Adjacent, Band
from ..._data.design import Design
from ..._data.labels import listed
from ..._data.storage.table import TableStorage
from ..._factor.column_space import column_space
from ..._formula.cells import Remembered, cells_of, places_among, remembered_levels, sorted_levels
from ..._formula.factors import Factor
from ..._formula.frame import Frame
from ..._formula.functions import State
from ..._formula.penalised import RandomTerm
from ..._formula.slots import table_of
from ..._formula.terms import INTERCEPT, Parsed
from ..._inference.tables import labels
from ..._kernels import Array
from ..._stored import keys
from ..columns import columns_of

Evaluate = Callable[[State], dict[str, Factor]]
# Each step takes a solve for each of k (k + 1) / 2 covariances.
_MOST_EFFECTS = 30
# Covariances are told apart unless a mixture of them changes this little.
_ALIKE = 1e-10


@dataclass
class RandomFactor:
    name: str
    levels: Remembered
    parts: list[dict[str, Any]]
    """For each term: the `state` and `names` of its columns, and the `shift` and the `thetas` that
    make the whitened ones of them."""
    names: list[str]
    blocks: list[tuple[int, int]]
    """The spans of the effects that correlate."""
    to_user: Array
    """Effects of the whitened columns, times this, are those of the named ones."""
    coef: Array = field(default_factory=lambda: np.zeros((0, 0)))
    root: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The fitted effects by level, and a root of their covariance: on the whitened columns."""
    stderr: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The standard errors of the named columns' effects."""
    _stored_keys = keys("name levels parts names blocks to_user coef root stderr")

    @property
    def columns(self) -> list[str]:
        """The frame's columns that it uses."""
        states = [self.levels, *(part["state"] for part in self.parts)]
        return [name for own in states for name in own["dtypes"]]

    @property
    def users_covariance(self) -> Array:
        root = self.to_user.T @ self.root
        return root @ root.T

    def adopt(self, coef: Array, root: Array, within: Array, noise: float) -> None:
        """`within` is each level's posterior covariance, as a share of the squared `noise`."""
        self.coef, self.root = coef, root
        squares = np.einsum("ia,ja->ija", self.to_user, self.to_user).reshape(root.size, -1)
        self.stderr = noise * np.sqrt(np.abs(within.reshape(-1, root.size) @ squares))

    def effects(self) -> Any:
        """A frame with a row for each level."""
        return self._by_level(self.coef @ self.to_user)

    def errors(self) -> Any:
        return self._by_level(self.stderr)

    def _by_level(self, values: Array) -> Any:
        levels, order = sorted_levels(self.levels)
        return pd.DataFrame(values[order], levels, self.names)

    def band(self, frame: Frame, evaluate: Evaluate) -> Adjacent:
        """Its columns on new rows. An unseen level has none."""
        values: list[Array | float] = []
        for part in self.parts:
            table = table_of(part["state"], evaluate(part["state"]), frame, part["names"])
            values += _whitened(table, part)
        return Adjacent(values, None, places_among(self.levels, frame)[0], len(self.coef))

    def unseen_variances(self, band: Band) -> Array:
        """What the effects of a level that was not seen add to the variance of each row."""
        assert isinstance(band, Adjacent)
        assert band.codes is not None
        z = np.array([np.broadcast_to(own, len(band.codes)) for own in band.values])
        return np.where(band.codes < 0, ((self.root.T @ z) ** 2).sum(axis=0), 0.0)


def _whitened(table: TableStorage, part: dict[str, Any]) -> list[Array | float]:
    design = Design(table, np.empty(0), None, False)
    table.set_shift(part["shift"])
    return [design.multiply(own) if own[:-1].any() else float(own[-1]) for own in part["thetas"]]


def learn_random_factors(
    formula: str,
    terms: Sequence[tuple[RandomTerm, Parsed]],
    frame: Frame,
    weights: Array | None,
    cautions: list[str],
) -> list[tuple[RandomFactor, Adjacent]]:
    """Terms with the same factor make one."""
    by_factor: dict[frozenset[str], list[tuple[RandomTerm, Parsed]]] = {}
    for own in terms:
        by_factor.setdefault(frozenset(own[0].factor), []).append(own)
    return [_learn(formula, own, frame, weights, cautions) for own in by_factor.values()]


def _learn(
    formula: str,
    terms: list[tuple[RandomTerm, Parsed]],
    frame: Frame,
    weights: Array | None,
    cautions: list[str],
) -> tuple[RandomFactor, Adjacent]:
    first = terms[0][0]
    name, cells = ":".join(first.factor), cells_of(frame, first.factor)
    if cells.size == 1:
        raise ValueError(f"{first.text}: {name} has one level, so it shows no variance: drop it")
    if cells.size == frame.rows:
        raise ValueError(
            f"{first.text}: {name} has a level for every row, so its variance cannot be told from "
            "the noise's: drop it, or group the rows more coarsely"
        )
    names: list[str] = []
    parts: list[dict[str, Any]] = []
    blocks, to_user, values = [], [], []
    for term, parsed in terms:
        if not parsed.terms:
            raise ValueError(f"{term.text} has no effects: write (1 | g), or (0 + x | g)")
        columns = columns_of(formula, parsed, frame, False, False)
        own = [labels.INTERCEPT] * (INTERCEPT in parsed.terms) + columns.names
        if (k := len(names) + len(own)) > _MOST_EFFECTS:
            raise MemoryError(
                f"{term.text} makes {k:,} effects in each level, and {_MOST_EFFECTS} is the most: "
                "for a factor f, write (1 | g) + (1 | g:f)"
            )
        shift, thetas = _whitening(term, columns.table, own, weights, cells.size)
        parts.append({"state": columns.state, "names": columns.names})
        parts[-1] |= {"shift": shift, "thetas": thetas}
        values += _whitened(columns.table, parts[-1])
        offsets = thetas[:, -1] - thetas[:, :-1] @ shift
        users = np.column_stack([offsets, thetas[:, : len(columns.names)]])
        to_user.append(users[:, -len(own) :])
        blocks += list(pairwise([len(names), k] if term.correlates else range(len(names), k + 1)))
        names += own
        cautions += columns.cautions
    if len(terms) > 1 or not first.correlates:
        _require_distinct([term.text for term, _ in terms], names, blocks, values, frame.rows)
    levels = remembered_levels(frame, first.factor, cells)
    factor = RandomFactor(name, levels, parts, names, blocks, scipy.linalg.block_diag(*to_user))
    return factor, Adjacent(values, None, cells.codes, cells.size)


def _whitening(
    term: RandomTerm, table: TableStorage, names: list[str], weights: Array | None, levels: int
) -> tuple[Array, Array]:
    """The shift and the thetas of columns whose squares add up to 1 in an average level."""
    n, p, has_intercept = table.rows.n, table.rows.p, names[0] == labels.INTERCEPT
    design = Design(table, np.zeros(n), weights, has_intercept and term.correlates)
    thetas = np.eye(p + 1)[[p] * has_intercept]
    if columns := names[has_intercept:]:
        if term.correlates:
            idle, coefs = (space := column_space(design)).dependent, space.basis().T
        else:
            idle = np.flatnonzero(design.column_std == 0)
            coefs = np.diag(1 / np.where(design.column_std > 0, design.column_std, 1.0))
        if len(idle):
            raise ValueError(
                f"{term.text}: {listed([columns[j] for j in idle])} is constant, or made up by the "
                "term's other columns: drop it"
            )
        thetas = np.vstack([thetas, design.coordinates.theta(coefs, 0.0)])
    return table.shift.copy(), thetas * math.sqrt(levels / design.weights.total)


def _require_distinct(
    texts: list[str], names: list[str], blocks: list[tuple[int, int]], values: list[Any], n: int
) -> None:
    """Refuse variances and covariances of which a mixture would change nothing in any row."""

    def patterns() -> Iterator[Array]:
        for block in blocks:
            for i, j in combinations_with_replacement(range(*block), 2):
                product = np.outer(root[:, i], root[:, j])
                yield (product + product.T).ravel()

    root: Any = np.linalg.qr(np.array([np.broadcast_to(own, n) for own in values]).T, mode="r")
    singular = np.linalg.svd(list(patterns()), compute_uv=False)
    if len(set(names)) < len(names) or singular[-1] < _ALIKE * singular[0]:
        raise ValueError(
            f"{' + '.join(texts)} gives the same effect a variance twice, among {listed(names)}: "
            "drop one, as in (1 | g) + (0 + x | g), or centre a column that is nearly constant"
        )
