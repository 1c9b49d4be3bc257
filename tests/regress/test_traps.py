"""Inputs on which a table or a prediction could mislead."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import fastreg as fr

FRAME = panel()


def event_study():
    unit, period = np.repeat(range(4), 4), np.tile(range(1, 5), 4)
    time = period - np.array([2, 2, 3, 3])[unit]
    events = {name: 1.0 * (time == k) for name, k in {"m2": -2, "p0": 0, "p1": 1, "p2": 2}.items()}
    return pd.DataFrame({"unit": unit, "period": period, "y": 1.0 * (time >= 0), **events})


@pytest.mark.parametrize(
    ("terms", "expected"),
    [("m2 + p0 + p1 + p2", [1 / 3, 2 / 3, 1 / 3]), ("p0 + p1 + p2 + m2", [1, 1, 1])],
)
def test_the_last_of_a_collinear_set_is_dropped_and_the_whole_set_is_named(terms, expected):
    fit = fr.regress(f"y ~ {terms} | unit + period", event_study())
    assert_allclose(fit.coef, [*expected, np.nan])
    (note,) = [note for note in fit.summary.notes if note.startswith("Collinear")]
    assert terms.replace(" +", ",") in note
    assert "relative" in note


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("factors", [*permutations(["worker", "year", "firm"])], ids="+".join)
def test_a_column_that_is_constant_within_a_level_is_nan_in_any_unit(factors, unit):
    frame = FRAME.assign(grade=unit * (7 + np.sin(FRAME["worker"])))
    fit = fr.regress(f"y ~ grade + x | {' + '.join(factors)}", frame)
    without = fr.regress("y ~ x | worker + year + firm", frame)
    assert_allclose([fit.coef, fit.stderr], [[np.nan, *without.coef], [np.nan, *without.stderr]])
    assert "grade" in " ".join(fit.summary.notes)
    assert_allclose(fit.predict(frame), without.fitted, atol=1e-9)
    with pytest.warns(match="does not determine"):
        assert np.isnan(fit.predict(frame.assign(grade=frame["grade"] + unit))).all()


def test_levels_that_no_rows_connect_are_not_predicted():
    frame = {"worker": [1, 1, 2, 2, 3, 3, 4, 4], "firm": list("ABABCDCD"), "y": np.arange(8.0) ** 2}
    fit = fr.regress("y ~ 1 | worker + firm", frame)
    with pytest.warns(match="1 prediction is NaN.*does not determine"):
        found = fit.predict({"worker": [1, 1], "firm": ["C", "B"]})
    assert_allclose(found, [np.nan, 2])
    assert_allclose(fit.effects["firm"], [0, 3, 0, 11])
    assert fit.summary.df == 2
    assert "2 connected components" in " ".join(fit.summary.notes)


def test_an_empty_cell_is_not_predicted():
    frame = pd.DataFrame({"a": list("ppppqq"), "b": list("uuvvuu"), "y": [1, 3, 4, 6, 7, 9]})
    fit = fr.regress("y ~ a * b", frame)
    new = {"a": ["q", "q"], "b": ["v", "u"]}
    with pytest.warns(match="does not determine"):
        assert_allclose(fit.predict(new), [np.nan, 8])
    with pytest.warns(match="does not determine"):
        assert np.isnan(fit.predict_interval(new)).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("pair", ["a:b", "a^b", "a ^ b"])
def test_pairs_of_levels_stay_apart_and_incomplete_ones_are_dropped(pair):
    frame = pd.DataFrame({
        "a": ["1_2", "1_2", "1", "1", "1", "1"],
        "b": ["3", "3", "2_3", "2_3", None, None],
        "x": [0, 1, 0, 1, 0, 1],
        "y": [0, 1, 10, 13, 50, 90],
    })  # fmt: skip
    fit = fr.regress(f"y ~ x | {pair}", frame)
    assert fit.effects[pair].to_dict() == pytest.approx({("1", "2_3"): 10.5, ("1_2", "3"): -0.5})
    assert "Dropped 2 of 6 rows for missing values: b 2." in fit.summary.notes


def test_a_power_before_the_bar_still_crosses_terms():
    assert list(fr.regress("y ~ (x + z)^2 | firm^year", FRAME).coef.index) == ["x", "z", "x:z"]


@pytest.mark.parametrize("estimator", [None, fr.Ridge(), fr.Lasso()], ids=repr)
def test_effects_alone_are_weighted_means(estimator):
    frame = {"g": list("aabb"), "y": [1, 3, 2, 6], "w": [3, 1, 1, 3]}
    fit = fr.regress("y ~ 1 | g", frame, weights="w", estimator=estimator)
    assert_allclose([fit.fitted, fit.predict(frame)], [[1.5, 1.5, 5, 5]] * 2)
    assert fit.coef.empty


def test_a_row_of_weight_zero_is_neither_a_level_nor_company_for_a_singleton():
    extra = FRAME.groupby("worker").head(1).assign(w=0.0, y=99.0, firm="new", kind="new")
    options = {"weights": "w", "cluster": "worker"}
    fit = fr.regress("y ~ x + kind | worker + firm", pd.concat([FRAME, extra]), **options)
    expected = fr.regress("y ~ x + kind | worker + firm", FRAME, **options)
    assert fit.n_rows == expected.n_rows
    assert_allclose(fit.summary.to_frame(), expected.summary.to_frame())
    assert "new" not in fit.effects["firm"]


@pytest.mark.parametrize("kind", ["dict", "masked", "polars", "arrow", "pandas on arrow"])
def test_a_gap_among_large_identifiers_merges_none_of_them(kind):
    import polars as pl

    rng, small = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    data = {"x": rng.normal(size=120), "y": small + rng.normal(size=120)}
    expected = fr.regress("y ~ x | id", pd.DataFrame(data | {"id": small})[1:], cluster="id")
    data["id"] = [None, *(10**17 + small[1:]).tolist()]
    table = pl.DataFrame(data)
    data = {
        "dict": data,
        "masked": data | {"id": np.ma.array(10**17 + small, mask=np.arange(120) == 0)},
        "polars": table,
        "arrow": table.to_arrow(),
        "pandas on arrow": table.to_pandas(use_pyarrow_extension_array=True),
    }[kind]
    fit = fr.regress("y ~ x | id", data, cluster="id")
    assert fit.stderr["x"] == pytest.approx(expected.stderr["x"])
    with pytest.warns(UserWarning, match="missing"):
        assert fit.predict(data)[1:] == pytest.approx(expected.fitted)
    with pytest.raises(ValueError, match="too large for float64"):
        fr.regress("y ~ x | id", table.to_pandas())
