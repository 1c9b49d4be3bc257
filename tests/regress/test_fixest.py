"""Agreement with R's fixest, whose values fixest.R has written to fixest.json."""

import json
from pathlib import Path

import pytest
from fixest_cases import CASES, frame_of

import fastreg as fr

FIXEST = json.loads(Path(__file__).with_name("fixest.json").read_text())


@pytest.mark.filterwarnings("ignore:With only")
@pytest.mark.parametrize("name", CASES)
def test_the_table_is_fixests(name, request):
    case, expected = dict(CASES[name]), FIXEST[name]
    if not name.startswith("panel"):
        request.getfixturevalue("shared")
    fit = fr.regress(case.pop("formula"), frame_of(case.pop("data")), **case)
    assert fit.n_rows == expected["n_rows"]
    assert fit.coef.dropna().to_dict() == pytest.approx(expected["coef"], rel=1e-8)
    assert fit.stderr.dropna().to_dict() == pytest.approx(expected["stderr"], rel=1e-6)
    assert fit.pvalues.dropna().to_dict() == pytest.approx(expected["pvalues"], rel=1e-5, abs=1e-12)
    assert fit.summary.r2 == pytest.approx(expected["r2"], rel=1e-8)
    assert fit.summary.within_r2 == pytest.approx(expected["within_r2"], rel=1e-7)
