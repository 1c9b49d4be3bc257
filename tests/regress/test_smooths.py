"""Smooths, against SciPy's B-splines and simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from mixed_cases import frame_of
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.optimize import minimize_scalar
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("error")

FRAME = frame_of("schools")[:500]


def sine(seed, n=300, noise=0.5, cycles=1):
    rng = np.random.default_rng(seed)
    truth = np.sin(2 * np.pi * cycles * (x := rng.uniform(size=n)))
    return pd.DataFrame({"x": x, "truth": truth, "y": truth + noise * rng.normal(size=n)})


def notes(fit):
    return " ".join(fit.summary.notes)


def test_a_curve_is_the_penalised_spline_of_greatest_restricted_likelihood():
    frame, k = sine(0), 12
    low, high = frame.x.min() - 0.001 * np.ptp(frame.x), frame.x.max() + 0.001 * np.ptp(frame.x)
    splines = BSpline(low + (high - low) / (k - 3) * np.arange(-3, k + 1), np.eye(k), 3)
    B, D, y = splines(frame.x), np.diff(np.eye(k), 2, axis=0), frame.y.to_numpy()

    def solved(strength):
        matrix = B.T @ B + np.exp(strength) * D.T @ D
        coef = np.linalg.solve(matrix, B.T @ y)
        deviance = np.linalg.slogdet(matrix)[1] - (k - 2) * strength
        return deviance + (len(y) - 2) * np.log(y @ (y - B @ coef)), coef, matrix

    _, coef, matrix = solved(minimize_scalar(lambda own: solved(own)[0], (-2, 2), tol=1e-10).x)
    fit = pickle.loads(pickle.dumps(fr.regress("y ~ s(x,  k = 12)", frame)))
    assert_allclose(fit.fitted, B @ coef, atol=1e-6)
    assert fit.edf == pytest.approx(
        {"s(x,  k = 12)": np.trace(np.linalg.solve(matrix, B.T @ B)) - 1}
    )
    assert fit.coef["intercept"] == pytest.approx(y.mean())
    beyond = np.array([-3.0, 5.0])
    lines = (
        splines([low, high]) + splines([low, high], 1) * (beyond - [low, high])[:, None]
    ) @ coef
    assert_allclose(fit.predict({"x": beyond}), lines, rtol=1e-5)


def test_bands_cover_the_sine_at_their_level():
    covered = []
    for seed in range(100):
        frame = sine(seed)
        low, high = fr.regress("y ~ s(x)", frame).predict_interval(frame, kind="mean").T
        covered.append(((low < frame.truth) & (frame.truth < high)).mean())
    assert 0.92 < np.mean(covered) < 0.98


def test_a_cyclic_curve_repeats():
    fit = fr.regress("y ~ s(hour, period=2 * 12)", FRAME)
    hours = np.array([0, 1e-9, 3.3, 23.5])
    for turns in (-2, 1, 1000):
        assert_allclose(fit.predict({"hour": hours + 24 * turns}), fit.predict({"hour": hours}))


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(x, z, k=5)", "y ~ f + s(x, by=f)"])
def test_a_fit_depends_on_neither_units_nor_origins(formula):
    moved = FRAME.assign(x=1.7e9 - FRAME.x * 1e5, z=FRAME.z * 1e-12, y=FRAME.y * 1e40)
    assert_allclose(
        fr.regress(formula, moved).fitted / 1e40, fr.regress(formula, FRAME).fitted, atol=1e-6
    )


def test_a_line_is_found_to_be_one():
    x = np.linspace(0, 1, 200)
    fit = fr.regress("y ~ s(x)", {"x": x, "y": 3 * x + (-1) ** np.arange(200)})
    assert fit.certificate.converged
    assert fit.edf["s(x)"] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_a_line_without_noise_is_fitted_and_warns(seed):
    x = np.random.default_rng(seed).uniform(0, 10, 100)
    with pytest.warns(ConvergenceWarning, match="rounding hides the noise"):
        fit = fr.regress("y ~ s(x)", {"x": x, "y": 2 * x + 1e-9 * (seed % 2) * np.sin(99 * x)})
    assert_allclose(fit.fitted, 2 * x, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_a_level_of_one_or_two_rows_is_fitted_exactly_and_changes_nothing_else(seed, rows):
    frame = sine(seed).assign(g=["rare"] * rows + ["usual"] * (300 - rows))
    frame.loc[: rows - 1, "x"] = [0.3, 0.6][:rows]
    fit, rest = fr.regress("y ~ g + s(x, by=g)", frame), fr.regress("y ~ s(x)", frame[rows:])
    assert fit.certificate.converged
    assert "Taken as straight: s(x, by=g) in rare" in notes(fit)
    assert fit.edf["s(x, by=g)"] == pytest.approx(rest.edf["s(x)"] + rows - 1, rel=1e-6)
    assert_allclose(fit.fitted, np.append(frame.y[:rows], rest.fitted), atol=1e-6)
    widths = np.diff(fit.predict_interval(frame[:rows], kind="mean"))
    assert_allclose(widths, 2 * 1.968 * fit.scale, rtol=1e-3)


def test_a_note_says_when_k_is_too_small():
    frame = sine(1, 1000, 0.3, cycles=6)
    assert "k is probably too small in s(x)" in notes(fr.regress("y ~ s(x)", frame))
    assert "too small" not in notes(fr.regress("y ~ s(x, k=40)", frame))
    assert not any("too small" in notes(fr.regress("y ~ s(x)", sine(seed))) for seed in range(20))


def test_one_far_value_brings_a_warning_with_the_range():
    frame = sine(0, noise=0.1)
    frame.loc[0, "x"] = 1000
    with pytest.warns(UserWarning, match=r"s\(x\): x has the range 0.000\d+ to 1000,"):
        fr.regress("y ~ s(x)", frame)


def test_curves_by_a_factor_warn_unless_it_is_a_term_too():
    frame = sine(0, noise=0.1).assign(g=["a", "b"] * 150)
    frame["y"] += 10 * (frame.g == "b")
    with pytest.warns(UserWarning, match="add g to the formula"):
        fr.regress("y ~ s(x, by=g)", frame)
    fit = fr.regress("y ~ g + s(x, by=g)", frame)
    assert fit.coef["g[T.b]"] == pytest.approx(10, abs=0.05)
    with pytest.warns(UserWarning, match="'g' has levels that training did not"):
        assert np.isnan(fit.predict({"x": [0.5, 0.5], "g": ["c", "a"]})).tolist() == [True, False]


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_a_shared_straight_part_is_counted_once_and_named(method):
    plain, fit = (fr.regress(own, FRAME, method=method) for own in ("y ~ s(x)", "y ~ x + s(x)"))
    assert_allclose(fit.predict(FRAME), plain.fitted, atol=1e-7)
    assert fit.edf["s(x)"] == pytest.approx(plain.edf["s(x)"] - 1)
    assert "s(x) is shared with x" in notes(fit)
    first, second = (
        fr.regress(own, FRAME, method=method)
        for own in ("y ~ s(x) + s(x, hour, k=5)", "y ~ s(x, hour, k=5) + s(x)")
    )
    assert_allclose(first.fitted, second.fitted, atol=1e-6)
    assert first.edf == pytest.approx(second.edf, rel=1e-5)
    assert "s(x, hour, k=5) is shared with s(x)" in notes(second)


def test_a_row_that_breaks_a_shared_part_is_not_predicted():
    fit = fr.regress("y ~ twin + s(x)", FRAME.assign(twin=FRAME.x))
    with pytest.warns(UserWarning, match="does not determine"):
        assert np.isnan(fit.predict({"x": [0.5, 0.5], "twin": [0.5, 0.6]})).tolist() == [
            False,
            True,
        ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(room)", r"s\(room\): room has 3 distinct values.*a factor"),
        ("y ~ s(teacher, k=30)", "lower k to 25"),
        ("y ~ s(f)", "f is not one column of numbers"),
        ("y ~ s(x, by=z)", "by needs a factor"),
        ("y ~ s(x, k=3)", "4 or more"),
        ("y ~ s(x, 20)", "uses no column"),
        ("y ~ s(x, period=0)", "positive number for period"),
        ("y ~ s(x, bs='cr')", "takes only k, period and by"),
        ("y ~ s(x, z, hour)", "one variable or two"),
        ("y ~ f:s(x)", "a term of its own"),
        ("y ~ s(log(z))", "gives NaN"),
    ],
)
def test_what_cannot_be_smoothed_is_refused_by_name(formula, message):
    with pytest.raises(ValueError, match=message):
        fr.regress(formula, FRAME)


def test_a_huge_k_and_slopes_through_a_smooth_are_refused():
    with pytest.raises(MemoryError, match=r"s\(x, z, k=100\) makes 10,000"):
        fr.regress("y ~ s(x, z, k=100)", FRAME)
    with pytest.raises(ValueError, match="slopes takes no smooths"):
        fr.regress("y ~ x + s(x)", FRAME).slopes("x", FRAME)


@pytest.mark.filterwarnings("ignore")
def test_a_phase_that_overflows_predicts_nan():
    hours = np.linspace(0, 0.1, 200, endpoint=False)
    noise = np.random.default_rng(0).normal(size=200) / 100
    fit = fr.regress("y ~ s(h, period=0.1)", {"h": hours, "y": np.sin(20 * np.pi * hours) + noise})
    found = fit.predict({"h": [0.025, 1e308, -1e308]})
    assert_allclose(found, [1, np.nan, np.nan], atol=0.02)
