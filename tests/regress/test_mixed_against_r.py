"""Agreement with R's lme4, lmerTest and mgcv, whose values mixed.R has written to mixed.json."""

import json
from pathlib import Path

import numpy as np
import pytest
from mixed_cases import RANDOM, SMOOTHS, frame_of
from numpy.testing import assert_allclose
from scipy.stats import t

import fastreg as fr

R = json.loads(Path(__file__).with_name("mixed.json").read_text())


def fitted(case, request):
    if case["data"] != "schools":
        request.getfixturevalue("shared")
    frame = frame_of(case["data"])
    fit = fr.regress(case["formula"], frame, method=case["method"], weights=case.get("weights"))
    assert fit.certificate.converged
    return fit, frame


@pytest.mark.parametrize("name", RANDOM)
def test_random_effects_are_lme4s(name, request):
    (fit, frame), expected = fitted(RANDOM[name], request), R[name]
    assert -1e-6 < fit.log_likelihood - expected["log_likelihood"] < 1e-5
    assert fit.scale == pytest.approx(expected["scale"], rel=1e-5)
    assert_allclose(fit.coef, expected["coef"], rtol=1e-4)
    assert_allclose(fit.stderr, expected["stderr"], rtol=1e-4)
    assert_allclose(fit.summary.df, expected["df"], rtol=1e-3)
    entries = np.concatenate([np.tril(own).ravel() for own in fit.covariances.values()])
    nonzero = [own for own in expected["covariances"] if abs(own) > 1e-12]
    assert_allclose(np.sort(entries[entries != 0]), nonzero, rtol=1e-3)
    for found in (fit.fitted[expected["rows"]], fit.predict(frame.iloc[expected["rows"]])):
        assert_allclose(found, expected["fitted"], rtol=1e-4, atol=1e-4)
    # Beside an interaction, lmerTest's type II hypotheses are those of least squares.
    if expected["f"] and "*" not in name:
        assert_allclose(fit.anova()["statistic"], expected["f"], rtol=1e-3)


def test_a_joint_test_has_lmertests_degrees_of_freedom(request):
    name = "schools: y ~ z + f + (1 | school/room), REML, w"
    terms = fitted(RANDOM[name], request)[0].anova()
    assert_allclose(terms["pvalue"], R[name]["f_pvalues"], rtol=1e-3)


@pytest.mark.parametrize("name", SMOOTHS)
def test_smooths_are_mgcvs(name, request):
    (fit, frame), expected = fitted(SMOOTHS[name], request), R[name]
    spread, rows = frame[SMOOTHS[name]["formula"].split()[0]].std(), frame.iloc[expected["rows"]]
    assert_allclose(fit.predict(rows), expected["fitted"], rtol=0, atol=1e-3 * spread)
    assert_allclose(fit.coef, expected["coef"], rtol=1e-3)
    assert fit.scale == pytest.approx(expected["scale"], rel=1e-3)
    assert sum(fit.edf.values()) == pytest.approx(expected["edf"], rel=2e-3)
    half_widths = np.diff(fit.predict_interval(rows, kind="mean")).ravel() / 2
    errors = half_widths / t.ppf(0.975, len(frame) - expected["edf"] - len(fit.coef))
    assert_allclose(errors / fit.scale, expected["errors"], rtol=3e-3)
