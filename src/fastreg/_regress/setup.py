"""From a request and a frame to a design."""

from dataclasses import dataclass

from .._data.absorbed.factors import Factors
from .._data.absorbed.projection import absorb
from .._data.bands import Adjacent, Splines
from .._data.design import Design
from .._data.storage.table import TableStorage
from .._estimators.base import LinearModel
from .._formula.aliases import restored
from .._formula.cells import Cells, Remembered, cells_of, remembered_levels
from .._formula.frame import Frame
from .._kernels import Array
from .columns import Columns, columns_of, responses_of
from .mixed.random_factor import RandomFactor, learn_random_factors
from .mixed.smooth import Smooth
from .request import Request
from .sample import Sample, choose_rows
from .times import Timing


@dataclass
class Setup:
    request: Request
    sample: Sample
    notes: list[str]
    responses: list[str]
    y: Array
    columns: Columns
    instruments: Columns | None
    """The columns of the first stage."""
    absorbed: dict[str, Remembered]
    """The levels of each absorbed factor."""
    factors: Factors | None
    clusters: dict[str, Cells]
    timing: Timing | None
    random: list[tuple[RandomFactor, Adjacent]]
    smooths: list[tuple[Smooth, Splines]]
    """Each of these and of the random factors with its columns."""

    def design(self, table: TableStorage) -> Design:
        """The design of these columns, less any absorbed factors. It takes the table over."""
        names, weights = tuple(self.columns.names) or None, self.sample.weights
        if self.factors is None:
            return Design(table, self.y, weights, self.request.has_intercept, names)
        return absorb(table, self.y, weights, self.factors, names)


def sample_of(request: Request, frame: Frame, estimator: LinearModel) -> Sample:
    frame.read(request.used, request.factors)
    chosen = request.used, request.weights, request.drops_missing
    return choose_rows(frame, *chosen, estimator._weights)


def set_up(request: Request, whole: Frame, estimator: LinearModel) -> Setup:
    sample = sample_of(request, whole, estimator)
    notes, frame, formula = sample.dropped.notes(request.weights), sample.frame, request.formula
    if frame is not whole:
        frame.read(request.used, request.factors)
    coding = frame, bool(request.absorbed), estimator._shrinks(), request.is_mixed
    cautions: list[str] = []
    setup = Setup(
        request,
        sample,
        notes,
        [restored(text, frame.names) for text in request.responses],
        responses_of(formula, request.responses, frame),
        columns_of(formula, request.terms, *coding),
        None if request.first_stage is None else columns_of(formula, request.first_stage, *coding),
        *_absorbed(frame, request.absorbed),
        {name: cells_of(frame, own) for name, own in request.clusters.items()},
        None if request.time is None else Timing.of(frame, request.time, request.unit),
        learn_random_factors(formula, request.random, frame, sample.weights, cautions),
        [Smooth.learn(formula, own, frame, cautions) for own in request.smooths],
    )
    setup.columns.cautions += cautions
    for own in (whole, frame):
        own.release()
    return setup


def _absorbed(
    frame: Frame, crossed: dict[str, list[str]]
) -> tuple[dict[str, Remembered], Factors | None]:
    """From the columns that each factor crosses: what a fit remembers of them, and their codes."""
    cells = [cells_of(frame, names) for names in crossed.values()]
    remembered = {
        name: remembered_levels(frame, columns, own)
        for (name, columns), own in zip(crossed.items(), cells, strict=True)
    }
    codes, sizes = [own.codes for own in cells], [own.size for own in cells]
    return remembered, Factors.of(codes, sizes) if cells else None
