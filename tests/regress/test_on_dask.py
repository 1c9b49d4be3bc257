"""On Dask, `regress` and `summary` give what they give in memory, in few passes."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from panels import panel

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:With only")
ERRORS = [{}, {"cov": "HC0"}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "firm"}]
FIGURES = "n_rows", "r2", "f_statistic", "residual_stderr", "log_likelihood", "df"


def in_parts(frame, reads=None):
    """Unequal partitions, one of them empty. Each read of the first is listed."""

    def read(start, stop):
        if reads is not None and not start:
            reads.append(start)
        return frame.iloc[start:stop]

    cuts = [0, 3, 150, 150, 400, len(frame)]
    parts = [dask.delayed(read)(*cuts[k : k + 2]) for k in range(5)]
    return dd.from_delayed(parts, meta=frame[:0])


def assert_same(found, expected):
    assert found.names == expected.names
    assert found.coef == pytest.approx(expected.coef, rel=1e-8, nan_ok=True)
    assert found.stderr == pytest.approx(expected.stderr, rel=1e-8, nan_ok=True)
    assert found.notes == expected.notes
    for name in FIGURES:
        assert getattr(found, name) == pytest.approx(getattr(expected, name), 1e-8, nan_ok=True), (
            name
        )


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "has_levels"),
    [
        ("y ~ x + exp(z) + I(year * 1e3)", False),
        ("y ~ 0 + x + z + I(2 * x)", False),
        ("y ~ 1", False),
        ("y ~ x * kind + C(year) + lone", True),
        ("y ~ 0 + kind + x + C(region)", True),
    ],
)
def test_regress_is_that_in_memory(formula, has_levels, weights, errors):
    frame = panel().sort_values("kind", ascending=False, ignore_index=True)
    frame["lone"] = 1.0 * (frame.index == 300)
    frame.loc[[0, 1, 2, 200], "y"], frame.loc[[5, 500], "w"] = np.nan, 0
    reads = []
    fit = fr.regress(formula, in_parts(frame, reads), weights=weights, **errors)
    expected = fr.regress(formula, frame, weights=weights, **errors)
    assert_same(fit.summary, expected.summary)
    assert fit.predict_interval(frame) == pytest.approx(
        expected.predict_interval(frame), nan_ok=True
    )
    # Only a parameter that one cluster has to itself takes a pass more.
    is_own = "cluster" in errors and "lone" in formula
    assert len(reads) == 1 + has_levels + bool(errors) + is_own


@pytest.mark.parametrize("cov", ["classical", "HC2", "cluster"])
@pytest.mark.parametrize("kind", ["frame", "array"])
def test_summary_is_that_in_memory(cov, kind):
    frame, reads = panel(), []
    frame.loc[7, "w"], lazy = 0, in_parts(frame, reads)
    names = ["x", "year"], ["y", "z"], "w", "firm" if kind == "frame" else "worker"
    given, remote = [frame[own] for own in names], [lazy[own] for own in names]
    if kind == "array":
        given = [own.to_numpy() for own in given]
        remote = [
            da.from_array(own, chunks=k) for own, k in zip(given, (100, 250, 600, 77), strict=True)
        ]
    model = fr.LinearRegression().fit(*given[:3])
    found, expected = (
        model.summary(*own[:3], cov=cov, groups=own[3] if cov == "cluster" else None)
        for own in (remote, given)
    )
    for k in range(2):
        assert_same(found[k], expected[k])
    assert len(reads) == (kind == "frame") * (1 + (cov != "classical"))
    with pytest.raises(ValueError, match="not the data"):
        model.summary(*remote[:2])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | firm", {}, "cannot be absorbed on a Dask frame"),
        ("y ~ 1 | x ~ z", {}, "no instruments"),
        ("y ~ x", {"estimator": fr.Lasso()}, "only plain least squares"),
        ("y ~ x", {"cov": "CR2", "cluster": "firm"}, "on Dask"),
        ("y ~ x", {"cluster": ["firm", "year"]}, "one column"),
        ("y ~ poly(x, 2)", {}, "learns from all the rows"),
        ("y ~ I(x - x.mean())", {}, "learns from all the rows"),
        ("I(y / y.max()) ~ x", {}, "learns from all the rows"),
        ("y ~ gap", {}, "no rows are left"),
        ("y ~ gap", {"missing": "raise"}, "missing value in column 'gap'"),
        ("kind ~ x", {}, "text or categories"),
    ],
)
def test_what_needs_the_rows_in_memory_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.regress(formula, in_parts(panel().assign(gap=np.nan)), **options)


def test_categories_keep_their_order():
    frame = panel().astype({"kind": pd.CategoricalDtype(["c", "a", "d", "b"])})
    found, expected = (fr.regress("y ~ kind", own) for own in (dd.from_pandas(frame, 3), frame))
    assert_same(found.summary, expected.summary)
