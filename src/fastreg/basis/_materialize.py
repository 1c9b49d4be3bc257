"""Evaluate a formula with formulaic.

What is learnt is kept as plain containers, not as formulaic's objects, so that a stored model does
not depend on their layout.
"""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from .._design.validation import describe_entry
from .._kernels import Array
from ._aliases import aliases_for, disguised, restored

try:
    import formulaic
    import narwhals.stable.v1 as narwhals
    import pandas as pd
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.materializers import PandasMaterializer
    from formulaic.parser.types import Factor
    from formulaic.transforms import C
except ImportError as error:
    raise ImportError("Formula needs fastreg's extra 'formula': pip install formulaic") from error

State = dict[str, Any]

# From here on, neighbouring whole numbers share a float64.
_EXACT_INTEGERS = 2**53
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_LEVELS_NAMED = 10


def as_frame(X: Any) -> Any:
    """A pandas frame whose rows are numbered from zero, and whose columns are named by strings."""
    if isinstance(X, Mapping):
        X = pd.DataFrame(X)
    elif not isinstance(X, pd.DataFrame):
        table = narwhals.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(table, narwhals.DataFrame):
            raise TypeError(f"X must be a data frame with named columns; got {type(X).__name__}")
        X = pd.DataFrame({name: _from_narwhals(table[name]) for name in table.columns})
    frame = X.reset_index(drop=True).set_axis([str(name) for name in X.columns], axis=1)
    if not frame.columns.is_unique:
        raise ValueError(
            f"X has two columns named {frame.columns[frame.columns.duplicated()][0]!r}"
        )
    if not len(frame):
        raise ValueError("X has no rows")
    return frame


def _from_narwhals(column: Any) -> Any:
    if column.dtype == narwhals.Enum:
        return pd.Categorical(column.to_list(), column.cat.get_categories().to_list())
    return column.to_list() if column.dtype == narwhals.Categorical else column.to_numpy()


def _plain(column: Any) -> Any:
    """Numbers as float64, in which products cannot wrap around, and text as objects."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if column.dtype.kind in "mM":
        return column
    if pd.api.types.infer_dtype(column) in _NUMERIC:
        column = column.mask(column.isna(), np.nan) if column.dtype == object else column
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), name=column.name)
    return column.astype(object)


def _as_levels(values: Any) -> Any:
    """Whole numbers as integers, so that a level is named 2 and not 2.0."""
    values = pd.Series(getattr(values, "__wrapped__", values))
    if values.dtype.kind != "f" or not (values % 1 == 0).all():
        return values
    if values.abs().max() >= _EXACT_INTEGERS:
        raise ValueError(f"X's levels in column {values.name!r} are too large: make them text")
    return values.astype(np.int64)


def _categorical(values: Any, *arguments: Any, **options: Any) -> Any:
    return C(_as_levels(values), *arguments, **options)


def _with_reference(column: Any, level: Any) -> Any:
    column = _as_levels(column).astype("category")
    levels = column.cat.categories.tolist()
    if level not in levels:
        raise ValueError(
            f"reference names the level {level!r}, but column {column.name!r} has {_some(levels)}"
        )
    return column.cat.reorder_categories(sorted(levels, key=lambda other: other != level))


def _some(levels: list[Any]) -> str:
    more = len(levels) - _LEVELS_NAMED
    return ", ".join(map(repr, levels[:_LEVELS_NAMED])) + (f" and {more:,} more" * (more > 0))


def _check_complete(frame: Any, names: Iterable[str]) -> None:
    for name in names:
        if (missing := frame[name].isna()).any():
            raise ValueError(
                f"X has NaN or a missing value in column {name!r} (row {missing.argmax()}): "
                "impute or drop it first"
            )


def learn(
    formula: str, frame: Any, reference: Mapping[str, Any]
) -> tuple[Array, dict[str, list[str]], State]:
    """The design, the names of each term's columns, and what `apply` needs."""
    frame = pd.DataFrame({name: _plain(column) for name, column in frame.items()})
    for name, level in reference.items():
        if name not in frame:
            raise ValueError(f"reference names the column {name!r}, which X does not have")
        frame[name] = _with_reference(frame[name], level)
    state: State = {
        "formula": formula,
        "columns": list(frame.columns),
        "aliases": (aliases := aliases_for(frame.columns)),
        "levels": {},
        "transforms": {},
    }
    values, spec, factors = _evaluate(state, frame)
    used = {str(name).split(".")[0] for name in spec.variables} | set(map(str, spec.variables))
    state["numeric"] = {
        name: frame[name].dtype == float for name in frame if {name, aliases.get(name)} & used
    }
    state["transforms"] = spec.transform_state
    state["levels"] = {
        factor: pd.Index(encoder["categories"]).tolist()
        for factor, (_, encoder) in spec.encoder_state.items()
        if "categories" in encoder
    }
    terms = {
        restored(str(term), aliases): [restored(name, aliases) for name in names]
        for term, _, names in spec.structure
        if term.degree and names
    }
    if not terms:
        raise ValueError(
            f"formula {formula!r} makes no columns: it needs a number, or text with two levels"
        )
    _check_complete(frame, state["numeric"])
    return _checked(values, spec, factors, state), terms, state


def named_levels(state: State) -> dict[str, list[Any]]:
    return {restored(factor, state["aliases"]): own for factor, own in state["levels"].items()}


def apply(state: State, frame: Any) -> Array:
    if missing := [name for name in state["numeric"] if name not in frame]:
        raise ValueError(f"X lacks columns that the formula uses: {_some(missing)}")
    _check_complete(frame, state["numeric"])
    frame = pd.DataFrame({name: _plain(frame[name]) for name in state["numeric"]})
    for name, numeric in state["numeric"].items():
        if numeric and frame[name].dtype != float:
            raise ValueError(f"X's column {name!r} was numeric in training, but is not now")
        if state["aliases"].get(name, name) in state["levels"]:
            frame[name] = _as_levels(frame[name]).astype(object)
    return _checked(*_evaluate(state, frame), state)


def _evaluate(state: State, frame: Any) -> tuple[Any, Any, dict[str, Any]]:
    """The matrix, its specification, and each factor's values before encoding."""
    aliases = state["aliases"]
    columns = [aliases.get(name, name) for name in state["columns"]]
    if hidden := [name for name in frame if name in aliases]:  # Q("a b") needs the name itself too
        frame = pd.concat([frame, frame[hidden].rename(columns=aliases)], axis=1)
    materializer = PandasMaterializer(frame, context={"C": _categorical})
    try:
        parsed = formulaic.Formula(
            disguised(state["formula"], aliases),
            _context={"__formulaic_variables_available__": columns},
        )
        if not isinstance(parsed, formulaic.SimpleFormula):
            raise ValueError("give only the right-hand side, with no '~' or '|', and pass y to fit")
        spec = formulaic.ModelSpec(
            formula=parsed,
            output="numpy",
            na_action="ignore",
            transform_state=deepcopy(state["transforms"]),
            encoder_state={
                factor: (Factor.Kind.CATEGORICAL, {"categories": levels})
                for factor, levels in state["levels"].items()
            },
        )
        # _checked reports the same faults, with the name of the column.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", DataMismatchWarning)
            warnings.filterwarnings("ignore", "Constructing a Categorical")
            matrix: Any = materializer.get_model_matrix(spec)
    except (FormulaicError, SyntaxError, TypeError, ValueError) as error:
        _factors(materializer, aliases)
        cause = restored(str(error), aliases).replace("``", "`")
        raise ValueError(f"formula {state['formula']!r} is not usable: {cause}") from error
    return matrix.__wrapped__, matrix.model_spec, _factors(materializer, aliases)


def _factors(materializer: Any, aliases: dict[str, str]) -> dict[str, Any]:
    """The values of the factors evaluated so far. Dates are refused, unless they are levels."""
    factors = {}
    for name, factor in materializer.factor_cache.items():
        factors[name] = values = getattr(factor.values, "__wrapped__", factor.values)
        dates = isinstance(values, pd.Series) and values.dtype.kind in "mM"
        if dates and factor.metadata.kind is not Factor.Kind.CATEGORICAL:
            raise ValueError(
                f"X's {restored(name, aliases)!r} holds dates or durations: make them numbers first"
            )
    return factors


def _checked(matrix: Any, spec: Any, factors: dict[str, Any], state: State) -> Array:
    """The columns but the intercept's, once they are known to be finite numbers."""
    for factor, values in factors.items():
        if factor in state["levels"]:
            known = set(state["levels"][factor])
            if unseen := [v for v in pd.Series(values).unique().tolist() if v not in known]:
                name = restored(factor, state["aliases"])
                warnings.warn(
                    f"{name!r} has levels that training did not: {_some(unseen)}. "
                    "They get zero in all of its columns, as the reference level does.",
                    stacklevel=5,
                )
    kept = [j for term, columns in spec.term_indices.items() if term.degree for j in columns]
    design: Array = np.asarray(matrix[:, kept], dtype=np.float64)
    if not (finite := np.isfinite(design)).all():
        row, column = np.argwhere(~finite)[0]
        name = restored(spec.column_names[kept[column]], state["aliases"])
        raise ValueError(
            f"formula gives {describe_entry(design[row, column])} for {name!r} in row {row} of X"
        )
    return design
