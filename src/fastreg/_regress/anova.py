"""Type II tests: each term, given all those that do not contain it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._formula.aliases import restored
from .._formula.terms import is_number
from .._inference.tables.summary import Summary
from .._kernels import Array
from .._warn import warn
from .predictor import Predictor

# The rounding of an entry of a null vector, as a share of it.
_SLACK = 1e-9


def anova(summary: Summary, predictor: Predictor) -> Any:
    state = predictor.terms
    factors = {
        ":".join(restored(text, state["columns"]) for text in term): {
            t for t in term if not is_number(t)
        }
        for term, _ in state["layout"]
    }
    if not summary._terms:
        raise ValueError("the formula has no terms to test")
    summary._require_tests()
    rows = []
    for name, columns in summary._terms.items():
        containing = [
            column
            for other, own in summary._terms.items()
            if factors[name] < factors[other]
            for column in own
        ]
        given = _estimable(summary, predictor, containing)
        both = _estimable(summary, predictor, columns + containing)
        rows.append([len(both) - len(given), *_test(summary, name, both, given)])
    return pd.DataFrame(rows, list(summary._terms), ["df", "statistic", "pvalue"])


def _estimable(summary: Summary, predictor: Predictor, columns: list[str]) -> Array:
    """The estimable combinations of these columns alone, as rows of weights on the coefficients."""
    places = {name: j for j, name in enumerate(summary.names)}
    rows = np.eye(len(places))[[places[name] for name in columns]]
    uncertainty = summary._uncertainty
    if predictor.dropped:
        null = np.pad(predictor.null_vectors(), ((1, 0), (0, 0)))
        found = {"non_estimable": null, "slack": _SLACK * np.abs(null), "nullity": null.shape[1]}
        uncertainty = replace(uncertainty, **found)
    rows = uncertainty.estimable_part(summary._centred(rows)) @ rows
    rows[:, np.isnan(summary.coef)] = 0
    return rows


def _test(summary: Summary, name: str, both: Array, given: Array) -> tuple[float, float]:
    """Test the mixtures of `both` whose estimates are uncorrelated with those `given`."""
    if len(both) == len(given):
        return np.nan, np.nan
    try:
        if len(given):
            _, loadings, floor = summary._testable(both, partly=False)
            summary._f_statistic(np.zeros(len(both)), loadings, floor)
            basis, triangle = np.linalg.qr(loadings.T)
            others = np.linalg.qr(summary._testable(given, partly=False)[1].T)[0]
            mixtures = np.linalg.qr(basis.T @ others, mode="complete")[0][:, len(given) :]
            both = np.linalg.solve(triangle, mixtures).T @ both
        test = summary.test(both)
    except ValueError as error:
        warn(f"{name} has no test: {error}")
        return np.nan, np.nan
    return test.statistic, test.pvalue
