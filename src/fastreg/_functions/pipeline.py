"""See through a pipeline to its final estimator, the columns that it gets, and their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

Terms = dict[str, list[str]]


def _steps(model: Any) -> Iterator[Any]:
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from _steps(step)
    elif model is not None and not isinstance(model, str):
        yield model


@dataclass
class Chain:
    """A fitted estimator, pipeline or grid search, as transformers and a final estimator."""

    transformers: list[Any]
    final: Any

    @classmethod
    def of(cls, model: Any, name: str) -> "Chain":
        steps = list(_steps(model))
        if not (steps and hasattr(steps[-1], "fit") and hasattr(steps[-1], "predict")):
            raise TypeError(f"{name} must be a fitted estimator or pipeline; got {model!r}")
        check_is_fitted(steps[-1])
        return cls(steps[:-1], steps[-1])

    def transform(self, X: Any) -> Any:
        for step in self.transformers:
            X = step.transform(X)
        return X

    def every_transformer(self) -> Iterator[Any]:
        """The transformers, and those within the parts of a `ColumnTransformer` or a union."""
        steps = list(self.transformers)
        for step in steps:
            yield step
            if isinstance(step, ColumnTransformer):
                for name, span in step.output_indices_.items():
                    if span.stop > span.start:
                        steps.extend(_steps(step.named_transformers_[name]))
            elif isinstance(step, FeatureUnion):
                steps.extend(inner for _, part in step.transformer_list for inner in _steps(part))

    def names(self) -> tuple[list[str] | None, Terms]:
        """The final estimator's column names, or None if a step loses them; and their terms."""
        names, terms = _follow(self.transformers, None, {})
        if names is None and hasattr(self.final, "feature_names_in_"):
            names = list(self.final.feature_names_in_)
        return names, terms


def _follow(
    steps: list[Any], names: list[str] | None, terms: Terms
) -> tuple[list[str] | None, Terms]:
    """The names and terms of the columns after these steps, given those before them."""
    for step in steps:
        given = None if hasattr(step, "feature_names_in_") else names
        try:
            names = [str(name) for name in step.get_feature_names_out(given)]
        except AttributeError:  # the step, or a part of it, does not name its columns
            names, terms = None, {}
            continue
        if hasattr(step, "_terms"):
            terms = step._terms(given)
        elif isinstance(step, ColumnTransformer):
            terms = _side_by_side(step, names)
        else:  # a scaler keeps every name, a selector some, and most others none
            left = set(names)
            kept = {term: [name for name in own if name in left] for term, own in terms.items()}
            terms = {term: own for term, own in kept.items() if own}
    return names, terms


def _side_by_side(step: Any, names: list[str]) -> Terms:
    """The terms of a `ColumnTransformer` with these output names: its parts, and their own."""
    terms: Terms = {}
    parts = {part: names[span] for part, span in step.output_indices_.items() if names[span]}
    for part, outer in parts.items():
        inner, within = _follow(list(_steps(step.named_transformers_[part])), None, {})
        if inner is not None:
            renamed = dict(zip(inner, outer, strict=True))
            for term, own in within.items():
                terms.setdefault(term, []).extend(renamed[name] for name in own)
    return parts | terms
