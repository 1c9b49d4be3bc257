"""Agreement with the values that paper_fixest.R and paper_sandwich.R have written."""

import json
from pathlib import Path

import pytest
from fixest_cases import frame_of
from paper_cases import FIXEST, SANDWICH

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:With only", "ignore:The instruments")
EXPECTED = {
    name: json.loads(Path(__file__).with_name(f"paper_{name}.json").read_text())
    for name in ("fixest", "sandwich")
}


def fitted(case, request):
    case = dict(case)
    if not case["data"].startswith("panel"):
        request.getfixturevalue("shared")
    return fr.regress(case.pop("formula"), frame_of(case.pop("data")), **case)


@pytest.mark.parametrize("name", FIXEST)
def test_instruments_and_errors_for_panels_are_fixests(name, request):
    fit, expected = fitted(FIXEST[name], request), EXPECTED["fixest"][name]
    assert fit.coef.to_dict() == pytest.approx(expected["coef"], rel=1e-8)
    assert fit.stderr.to_dict() == pytest.approx(expected["stderr"], rel=1e-6)
    assert fit.pvalues.to_dict() == pytest.approx(expected["pvalues"], rel=1e-5, abs=1e-12)
    assert fit.first_stage_f.to_dict() == pytest.approx(expected.get("first_stage_f", {}), rel=1e-6)


@pytest.mark.parametrize("name", SANDWICH)
def test_cr2_is_clubsandwichs_and_cr3_the_jackknife(name, request):
    fit, expected = fitted(SANDWICH[name], request), EXPECTED["sandwich"][name]
    slopes = list(expected["stderr"])
    assert fit.stderr[slopes].to_dict() == pytest.approx(expected["stderr"], rel=1e-6)
    if "df" in expected:
        assert fit.summary.df[-len(slopes) :] == pytest.approx(list(expected["df"].values()), 1e-6)
        assert fit.pvalues[slopes].to_dict() == pytest.approx(expected["pvalues"], rel=1e-5)
        test = fit.test(slopes)
        assert [test.statistic, test.pvalue, test.df_denom] == pytest.approx(
            expected["joint"], 1e-5
        )
