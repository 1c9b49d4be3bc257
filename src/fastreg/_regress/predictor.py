"""What a fitted formula remembers in order to predict, and the new rows that it can predict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._data.absorbed.factors import Factors
from .._data.bands import Band, Banded
from .._data.build import predict
from .._data.design import Design
from .._data.storage.projected import ProjectedStorage
from .._data.storage.table import TableStorage
from .._formula.aliases import restored
from .._formula.cells import Remembered, places_among
from .._formula.columns import some
from .._formula.factors import Factor, Levels
from .._formula.frame import Frame
from .._formula.functions import State
from .._formula.materialize import factors_of
from .._formula.slots import table_of
from .._kernels import Array, Codes, Index
from .._stored import from_state, keys
from .collinear import Dependences
from .mixed.posterior import Posterior
from .mixed.random_factor import RandomFactor
from .mixed.smooth import Smooth
from .sample import by_column, incomplete_rows

# A row is undetermined if a probe, which is about 1 in such rows, exceeds this and its rounding.
DETERMINED, _MARGIN = 1e-6, 10

# Coefficients, an intercept, and the effects of all levels or None.
Linear = tuple[Array, float, Array | None]


def values_of(linear: Linear, table: TableStorage, factors: Factors | None) -> Array:
    coef, intercept, effects = linear
    values = predict(Design(table, np.empty(0), None, False), coef, intercept)
    return values if factors is None or effects is None else factors.less(values, 0.0, -effects)


@dataclass
class NewRows:
    """The complete rows of a frame that is to be predicted."""

    numbers: Index
    table: TableStorage
    factors: Factors | None
    bands: Sequence[Band]
    """The columns of the random factors and the smooths."""
    unknown: Index
    """The places, among these rows, of those that cannot be predicted."""


@dataclass
class Predictor:
    terms: State
    names: list[str]
    penalised: bool
    fits: list[Linear]
    """One for each quantile or response."""
    absorbed: dict[str, Remembered] = field(default_factory=dict)
    """Effects are numbered as `Factors.of` numbers these."""
    probes: list[tuple[Linear, float]] = field(default_factory=list)
    """Functions that are within a bound of 0 in just those rows that the data determines."""
    dropped: list[int] = field(default_factory=list)
    projection: tuple[Array, Array] | None = None
    """The columns' shifts, and their own effects."""
    null: tuple[Index, Array] | None = None
    """The columns that are collinear, and their rows of `Dependences.null`."""
    random: list[State] = field(default_factory=list)
    smooths: list[State] = field(default_factory=list)
    posterior: State | None = None
    """The states of each `RandomFactor` and `Smooth`, and of their `Posterior`."""
    _stored_keys = keys(
        "terms names penalised fits absorbed probes dropped projection null "
        "random smooths posterior"
    )

    def null_vectors(self) -> Array:
        """For each dropped column, coefficients that fit nothing."""
        vectors = np.zeros((len(self.names), len(self.dropped)))
        if self.null is not None:
            vectors[self.null[0]] = self.null[1]
        return vectors

    def drop(self, found: Dependences, design: Design, rounding: Callable[[Linear], float]) -> None:
        """Remember the design's dependences. `rounding` gives a function's largest size in it."""
        coef, absorbed = found.probe(design), design.absorbed
        probe: Linear = coef, -float(coef @ design.coordinates.users_centre), None
        if absorbed is not None:
            probe = coef, -float(coef @ absorbed.x_shift), -absorbed.x_effects @ coef
        self.probes.append((probe, max(DETERMINED, _MARGIN * rounding(probe))))
        involved = np.flatnonzero(found.null.any(axis=1))
        self.dropped, self.null = found.dropped.tolist(), (involved, found.null[involved])

    @property
    def mixed_terms(self) -> list[RandomFactor | Smooth]:
        random = [from_state(RandomFactor, own) for own in self.random]
        return [*random, *(from_state(Smooth, own) for own in self.smooths)]

    @property
    def columns(self) -> list[str]:
        """The columns that a new frame must have."""
        used = [name for own in (self.terms, *self.absorbed.values()) for name in own["dtypes"]]
        used += [name for own in self.mixed_terms for name in own.columns]
        return list(dict.fromkeys(used))

    def factors_at(self, codes: list[Codes]) -> Factors:
        return Factors.of(codes, [len(own["labels"][0]) for own in self.absorbed.values()])

    def effects(self, name: str) -> Array:
        """A row for each of the factor's levels, and a column for each fit."""
        factors = self.factors_at([np.zeros(0, np.int32)] * len(self.absorbed))
        span = factors.span(factors.order[list(self.absorbed).index(name)])
        return np.column_stack([effects[span] for *_, effects in self.fits if effects is not None])

    def read(self, frame: Frame, cautions: list[str]) -> NewRows | None:
        """The frame's complete rows, or None if it has none. Warnings are added to `cautions`."""
        mixed, (missing, counts) = self.mixed_terms, incomplete_rows(frame, self.columns)
        numbers = np.arange(frame.rows)
        if missing is not None:
            cautions.append(nan_for(missing, f"values are missing: {by_column(counts)}"))
            if not len(numbers := np.flatnonzero(~missing)):
                return None
            frame = frame.take(numbers)
        unknown = np.zeros(frame.rows, dtype=bool)

        def evaluate(state: State) -> dict[str, Factor]:
            values = factors_of(state, frame)
            for text, factor in values.items():
                if isinstance(factor, Levels) and factor.unseen and not self.penalised:
                    unseen = factor.codes >= len(factor.levels)
                    name = restored(text, state["columns"])
                    cautions.append(nan_for(unseen, _unseen(name, factor.unseen)))
                    unknown[unseen] = True
            return values

        values, bands = evaluate(self.terms), [own.band(frame, evaluate) for own in mixed]
        codes = []
        for name, own in self.absorbed.items():
            places, labels = places_among(own, frame)
            if labels:
                cautions.append(nan_for(places < 0, _unseen(name, labels)))
                unknown |= places < 0
            codes.append(np.maximum(places, 0))
        table = table_of(self.terms, values, frame, self.names)
        factors = self.factors_at(codes) if codes else None
        loose = np.zeros(frame.rows, dtype=bool)
        for probe, bound in self.probes:
            loose |= (np.abs(values_of(probe, table, factors)) > bound) & ~unknown
        if self.posterior is not None:
            posterior = from_state(Posterior, self.posterior)
            loose |= (np.abs(posterior.probed(bands, table)) > DETERMINED) & ~unknown
        if loose.any():
            cause = (
                "the data does not determine them: they break a collinearity that held in "
                "training, or join levels that no chain of rows connects"
            )
            cautions.append(nan_for(loose, cause))
        return NewRows(numbers, table, factors, bands, np.flatnonzero(unknown | loose))

    def fitted(self, rows: NewRows) -> Array:
        """A column for each fit."""
        values = np.column_stack([values_of(own, rows.table, rows.factors) for own in self.fits])
        if rows.bands:
            coef = np.concatenate([own.coef.ravel() for own in self.mixed_terms])
            values[:, 0] += Banded(rows.bands, len(values)).multiply(coef)
        values[rows.unknown] = np.nan
        return values

    def deviations(self, rows: NewRows, noise: Array | float) -> tuple[Array, Array]:
        """With random effects or smooths: the standard deviation of each row's prediction, with so
        many times the noise's variance added; and its degrees of freedom."""
        assert self.posterior is not None
        posterior = from_state(Posterior, self.posterior)
        known = posterior.variances(rows.bands, rows.table) + noise
        total = known
        squares = known**2 / posterior.df  # Satterthwaite's denominator
        for state, band in zip(self.random, rows.bands, strict=False):
            factor = from_state(RandomFactor, state)
            unseen = factor.unseen_variances(band) / (posterior.scale**2 or 1.0)
            total, squares = total + unseen, squares + unseen**2 / (len(factor.coef) - 1)
        dfs = np.divide(total**2, squares, out=np.ones(len(total)), where=squares > 0)
        return posterior.scale * np.sqrt(total), dfs

    def design(self, rows: NewRows) -> Design:
        """The rows as the fit's covariance takes them: less the effects, and any dropped column."""
        table = rows.table.without(np.array(self.dropped, dtype=np.intp))
        if self.projection is None or rows.factors is None:
            return Design(table, np.empty(0), None, False)
        shift, effects = self.projection
        table.set_shift(shift)
        return Design(
            ProjectedStorage(table, rows.factors.codes, effects), np.empty(0), None, False
        )


def _unseen(name: str, levels: list[Any]) -> str:
    return f"{name!r} has levels that training did not: {some(levels)}"


def nan_for(rows: Any, cause: str) -> str:
    count = np.count_nonzero(rows)
    return f"{count:,} prediction{'s are' if count > 1 else ' is'} NaN, as {cause}"
