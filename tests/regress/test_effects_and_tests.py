"""`test` with text, `anova` and `slopes`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from panels import panel
from statsmodels.stats.anova import anova_lm

import fastreg as fr


@pytest.mark.parametrize(
    ("text", "R", "r"),
    [
        ("x = 2 * z", [[0, 1, -2, 0, 0, 0]], 0),
        ("(x + z) / 2 - 1e-1 == -intercept", [[1, 0.5, 0.5, 0, 0, 0]], 0.1),
        ("x = z = 1", [[0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]], 1),
        ("kind[T.b] = kind[T.c], I(x^2) = 3", [[0, 0, 0, 1, -1, 0], [0, 0, 0, 0, 0, 1]], [0, 3]),
        (["`x`-z=0", "kind"], [[0, 1, -1, 0, 0, 0], [0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 0]], 0),
    ],
)
def test_text_is_the_matrix_that_it_spells(text, R, r):
    fit = fr.regress("y ~ x + z + kind + I(x**2)", panel(), cov="HC1")
    assert vars(fit.test(text)) == pytest.approx(vars(fit.test(R, r)))


def test_names_with_signs_in_them_are_names():
    frame = panel().rename(columns={"x": "a-b", "z": "a", "w": "b = 1"})
    fit = fr.regress("y ~ `a-b` + a + `b = 1`", frame)
    assert fit.test("b = 1").pvalue == pytest.approx(fit.pvalues["b = 1"])
    assert fit.test("a-b = a") == fit.test([[0, 1, -1, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x * z = 1", "not linear"),
        ("1 / x = 1", "not linear"),
        ("x = zz", "'zz'"),
        ("x = x", "says nothing"),
        ("x = 1 / 0", "says nothing"),
        ("x = ", "cannot be read"),
        ("x = 1, z", "no '='"),
        ("kind = 0", "several columns"),
        ("x = print(1)", "not a number or one of"),
    ],
)
def test_text_that_is_no_linear_hypothesis_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        fr.regress("y ~ x + z + kind", panel()).test(text)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("terms", ["kind * C(year) + x", "kind * x * z", "x + I(x ** 2) + kind"])
def test_anova_is_statsmodels_type_two(terms, cov):
    frame = panel()
    found = fr.regress(f"y ~ {terms}", frame, cov=cov).anova()
    robust = None if cov == "classical" else "hc3"
    expected = anova_lm(smf.ols(f"y ~ {terms}", frame).fit(), typ=2, robust=robust).loc[found.index]
    assert found.to_numpy() == pytest.approx(expected[["df", "F", "PR(>F)"]].to_numpy(), rel=1e-7)


@pytest.mark.parametrize("reference", [0, 1])
def test_anova_does_not_depend_on_a_reference_level(reference):
    a, b = np.divmod(np.repeat(np.arange(4), 5), 2)
    data = {"a": a.astype(str), "b": (b ^ reference).astype(str)}
    data["y"] = 2 * a * b + np.tile([-1, -0.5, 0, 0.5, 1], 4)
    assert fr.regress("y ~ a * b", data).anova().loc["a", "statistic"] == pytest.approx(8)


def test_anova_with_empty_cells_and_collinear_terms_compares_the_nested_fits():
    frame = panel().query("not (kind == 'b' and year == 2001)").eval("twice = 2 * x")
    found = fr.regress("y ~ x + twice + C(region) + firm + kind * C(year)", frame).anova()
    assert found["df"].tolist() == [0, 0, 0, 8, 2, 4, 7]
    full, both, one = (
        smf.ols(f"y ~ x + firm + {own}", frame).fit()
        for own in ("C(kind + year.astype(str))", "kind + C(year)", "C(year)")
    )
    assert found.loc["kind", "statistic"] == pytest.approx((one.ssr - both.ssr) / 2 / full.scale)
    assert found.iloc[-1]["statistic"] == pytest.approx((both.ssr - full.ssr) / 7 / full.scale)


def figures(fit, weights):
    contrast = fit.summary.contrast(weights)
    return [contrast.estimate, contrast.stderr, contrast.pvalue, contrast.lower, contrast.upper]


@pytest.mark.filterwarnings("ignore:With only")
@pytest.mark.parametrize("options", [{}, {"cov": "CR2", "cluster": "firm"}])
def test_slopes_follow_interactions_powers_and_logarithms(options):
    frame = panel().eval("w = w ** 20")  # from 1e-6 to 1e9
    fit = fr.regress("y ~ x * z + I(x^3) + log(w):kind | year", frame, **options)
    weights = {"x": 1, "x:z": frame["z"].mean(), "I(x ** 3)": 3 * (frame["x"] ** 2).mean()}
    assert fit.slopes("x", frame).loc["x"].tolist() == pytest.approx(figures(fit, weights), 1e-7)
    weights = {f"log(w):kind[{k}]": ((frame["kind"] == k) / frame["w"]).mean() for k in "abc"}
    assert fit.slopes("w", frame).loc["w"].tolist() == pytest.approx(figures(fit, weights), 1e-6)
    found = fit.slopes("x", frame, at={"z": [-1, 2], "x": [0.5]})
    assert found.index.tolist() == [(-1, 0.5), (2, 0.5)]
    weights = {"x": 1, "x:z": 2, "I(x ** 3)": 0.75}
    assert found.iloc[1].tolist() == pytest.approx(figures(fit, weights), 1e-7)


@pytest.mark.parametrize("basis", ["poly(year, 3)", "bs(year, df=3)", "bs(year, df=4)"])
def test_slopes_through_a_basis_are_those_of_the_cubic_that_it_fits(basis):
    frame = panel().eval("y = (year - 2001) ** 3 + x")
    fit = fr.regress(f"y ~ x + {basis}", frame)
    expected = (3 * (frame["year"] - 2001) ** 2).mean()
    assert fit.slopes("year", frame)["estimate"].item() == pytest.approx(expected, rel=1e-7)
    ends = fit.slopes("year", frame[:1], at={"year": [2000, 2004]})["estimate"]
    assert ends.to_dict() == pytest.approx({2000: 3, 2004: 27}, rel=1e-6)


def test_levels_and_flags_differ_from_their_reference_as_predictions_do():
    frame = panel().eval("flag = z > 0")
    fit = fr.regress("y ~ C(kind, Treatment('b')) * x * flag + ns(x, df=3):w", frame)
    means = {k: fit.predict(frame.assign(kind=k)).mean() for k in "abc"}
    expected = {k: means[k] - means["b"] for k in "ac"}
    assert fit.slopes("kind", frame)["estimate"].to_dict() == pytest.approx(expected)
    change = fit.predict(frame.assign(flag=True)) - fit.predict(frame.assign(flag=False))
    assert fit.slopes("flag", frame)["estimate"].item() == pytest.approx(change.mean())
    change = fit.predict(frame.eval("x = x + 1e-6")) - fit.predict(frame.eval("x = x - 1e-6"))
    assert fit.slopes("x", frame)["estimate"].item() == pytest.approx(change.mean() / 2e-6, 1e-7)


def test_a_slope_that_the_data_does_not_determine_is_nan():
    frame = panel().eval("grade = worker % 5")
    fit = fr.regress("y ~ x * grade | worker", frame)
    assert fit.slopes("x", frame).notna().all(axis=None)
    with pytest.warns(UserWarning, match="does not determine"):
        assert fit.slopes("grade", frame).isna().all(axis=None)


@pytest.mark.filterwarnings("ignore:.*depends on the other rows")
@pytest.mark.parametrize(
    ("terms", "name", "at", "message"),
    [
        ("x", "z", None, "no term is made of"),
        ("x", "x", {"z": [1]}, "at has 'z'"),
        ("x * kind", "x", {"kind": ["d"]}, "training did not"),
        ("I(year > 2002)", "year", None, "no derivative where year is 2002"),
        ("I(x - x.mean())", "x", None, "depends on the other rows"),
        ("x:kind | kind", "kind", None, "is absorbed"),
        ("x + x:year | year", "year", None, "is absorbed"),
    ],
)
def test_a_slope_without_a_meaning_is_refused(terms, name, at, message):
    frame = panel()
    with pytest.raises(ValueError, match=message):
        fr.regress(f"y ~ {terms}", frame).slopes(name, frame, at)


def test_slopes_skip_incomplete_rows_and_a_penalised_fit_has_estimates_only():
    frame = panel()
    fit = fr.regress("y ~ x * z", frame, estimator=fr.Ridge())
    found = fit.slopes("x", pd.concat([frame, frame[:9].assign(z=np.nan)])).loc["x"]
    assert found["estimate"] == pytest.approx(fit.coef["x"] + fit.coef["x:z"] * frame["z"].mean())
    assert found[1:].isna().all()
