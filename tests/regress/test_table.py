"""Fits side by side."""

import pickle
from xml.etree import ElementTree

import pytest
from panels import panel

import fastreg as fr

ODD = "a_b & <c>|d"


@pytest.fixture(scope="module")
def fits():
    frame = panel().rename(columns={"z": ODD}).eval("w = w * 1e4")
    return {
        "plain": fr.regress("y ~ x + w", frame),
        "[50%]": fr.regress(f"y ~ x + `{ODD}` | worker + year", frame, cluster="worker"),
    }


def test_the_cells_are_the_fits(fits):
    frame, (plain, within) = fr.table(fits, stars=True).to_frame(), fits.values()
    assert frame.columns.tolist() == list(fits)
    assert frame.index[:8].tolist() == ["intercept", "", "x", "", "w", "", ODD, ""]
    assert frame.loc["x"].tolist() == [f"{fit.coef['x']:.3f}***" for fit in fits.values()]
    assert frame.iloc[3].tolist() == [f"({fit.stderr['x']:.3f})" for fit in fits.values()]
    assert float(frame.iloc[5, 0].strip("()")) == pytest.approx(plain.stderr["w"], rel=0.05)
    assert frame.loc[ODD, "plain"] == ""
    assert frame.loc["Absorbed: year"].tolist() == ["no", "yes"]
    assert frame.loc["Covariance"].tolist() == ["classical", "cluster: worker"]
    assert frame.loc["Rows"].tolist() == ["600", str(within.n_rows)]
    assert frame.loc["R²", "plain"] == f"{plain.summary.r2:.3f}"
    assert "*" not in str(fr.table(fits))


def test_names_stay_text_in_every_format(fits):
    table = pickle.loads(pickle.dumps(fr.table(fits, stars=True)))
    assert f"\n{ODD}  " in str(table)
    assert ODD in [cell.text for cell in ElementTree.fromstring(table._repr_html_()).iter("th")]
    assert r"a\_b \& \textless{}c\textgreater{}\textbar{}d &" in table.to_latex()
    assert r"{[}50\%{]} \\" in table.to_latex()
    assert r"| a\_b &amp; &lt;c&gt;\|d |" in table.to_markdown()


def test_lists_summaries_several_quantiles_and_dropped_columns():
    frame = panel().eval("twice = 2 * x")
    X, y = frame[["x"]], frame["y"]
    quantiles = fr.QuantileRegressor(quantile=[0.25, 0.75], alpha=0)
    table = fr.table([
        fr.regress("y ~ x + twice", frame),
        fr.regress("y ~ x", frame, estimator=quantiles),
        fr.Lasso(0.1).fit(X, y).summary(X, y),
    ])  # fmt: skip
    cells = table.to_frame()
    assert cells.columns.tolist() == ["(1)", "(2): 0.25", "(2): 0.75", "(3)"]
    assert cells.loc["twice", "(1)"] == "dropped"
    assert cells.loc["Estimator", "(3)"] == "Lasso"
    assert cells.iloc[3, 3] == ""
    assert "(1): Collinear: x, twice" in str(table)


@pytest.mark.parametrize(
    ("models", "error"), [([], ValueError), ({"a": fr.Ridge()}, TypeError), (3, TypeError)]
)
def test_what_is_no_fit_is_refused(models, error):
    with pytest.raises(error, match="models"):
        fr.table(models)
