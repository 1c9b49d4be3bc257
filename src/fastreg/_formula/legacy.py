"""Transform by a `Formula` that was stored before its state had a `layout`.

The estimator beside it was fitted to the columns that formulaic made, in which ^ is xor and the sum
of two comparisons is their logical or. So it must go on getting those: do not mend them here.
"""

import warnings
from copy import deepcopy
from typing import Any

import formulaic
import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor
from formulaic.transforms import C

from .._data.frames import is_pandas
from .._kernels import Array
from .aliases import restored, with_aliases
from .coding import require_finite
from .columns import kind_of
from .frame import Frame
from .functions import State
from .materialize import unseen_caution


def apply(state: State, frame: Frame, names: list[str]) -> tuple[Array, list[str]]:
    """The design of new rows, whose columns have these `names`, and the warnings to give."""
    aliases, levels, data = state["aliases"], state["levels"], {}
    for name, whole in frame.complete_columns(list(state["numeric"])).items():
        column = whole.values
        column = _plain(column if is_pandas(frame.table) else _bare(frame.table[name], column))
        if state["numeric"][name] and column.dtype != float:
            raise ValueError(f"X's column {name!r} was numeric in training, but is not now")
        if aliases.get(name, name) in levels:
            column = _whole(column).astype(object)
        data[name] = data[aliases.get(name, name)] = column

    context = {"C": lambda values, *rest, **options: C(_whole(values), *rest, **options)}
    materializer = PandasMaterializer(pd.DataFrame(data), context=context)
    available = [aliases.get(name, name) for name in state["columns"]]
    spec = formulaic.ModelSpec(
        formula=formulaic.Formula(
            with_aliases(state["formula"], aliases),
            _context={"__formulaic_variables_available__": available},
        ),
        output="numpy",
        na_action="ignore",
        transform_state=deepcopy(state["transforms"]),
        encoder_state={
            text: (Factor.Kind.CATEGORICAL, {"categories": own}) for text, own in levels.items()
        },
    )
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", DataMismatchWarning)
            warnings.filterwarnings("ignore", "Constructing a Categorical")
            matrix: Any = materializer.get_model_matrix(spec)
    except (FormulaicError, TypeError, ValueError) as error:
        cause = restored(str(error), state["columns"])
        raise ValueError(f"formula {state['formula']!r} is not usable: {cause}") from error

    kept = [j for term, own in matrix.model_spec.term_indices.items() if term.degree for j in own]
    design = np.asarray(matrix.__wrapped__[:, kept], dtype=np.float64)
    require_finite(design, names)
    cautions = []
    for text, own in levels.items():
        found = pd.Series(materializer.factor_cache[text].values.__wrapped__).unique().tolist()
        known = set(own)
        if unseen := [value for value in found if value not in known]:
            cautions.append(unseen_caution(restored(text, state["columns"]), unseen))
    return design, cautions


def _bare(series: Any, column: Any) -> Any:
    """Other libraries' dictionaries were read as text, and their times as UTC."""
    if series.dtype == narwhals.Categorical:
        return column.astype(object)
    return column.dt.tz_convert(None) if isinstance(column.dtype, pd.DatetimeTZDtype) else column


def _plain(column: Any) -> Any:
    if (kind := kind_of(column)) == "categorical":
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "mM":
        return column
    return column.astype(np.float64 if kind in ("numeric", "boolean") else object)


def _whole(values: Any) -> Any:
    values = pd.Series(values.__wrapped__ if isinstance(values, formulaic.FactorValues) else values)
    whole = values.dtype.kind == "f" and (values % 1 == 0).all()
    return values.astype(np.int64) if whole else values
