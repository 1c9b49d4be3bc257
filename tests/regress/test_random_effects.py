"""Random effects, against closed forms and the n×n covariance of the rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dense_mixed import DenseMixed, small_design
from mixed_cases import frame_of
from numpy.testing import assert_allclose
from scipy.stats import t
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import fastreg as fr
from fastreg._solvers.likelihood import nesting

pytestmark = pytest.mark.filterwarnings("error")

PAIRS = pd.DataFrame({"g": list("aabbcc"), "y": [-1.0, 1, 1, 3, 3, 5], "w": 1.0})
SCHOOLS = frame_of("schools")
SOME = SCHOOLS[SCHOOLS.school < 18].reset_index(drop=True)


def variance(fit, name="g"):
    return fit.covariances[name].iloc[0, 0]


@pytest.mark.parametrize("seed", range(200))
def test_no_dense_search_finds_a_higher_likelihood(seed):
    formula, frame, options, model = small_design(seed)
    fit = fr.regress(formula, frame, **options)
    shares = [own.to_numpy() / fit.scale**2 for own in fit.covariances.values()]
    if "||" in formula:
        shares = [np.array([[own]]) for own in shares[0].diagonal()]
    assert fit.certificate.converged
    assert fit.log_likelihood == pytest.approx(model.log_likelihood(shares), abs=1e-8)
    assert fit.log_likelihood > model.maximum(np.random.default_rng(seed), starts=3) - 1e-6


@pytest.mark.parametrize("few", [0, 25, 10**6], ids=["by level", "both", "dense"])
@pytest.mark.parametrize("method", ["REML", "ML"])
def test_effects_and_intervals_are_those_of_the_rows_covariance(few, method, monkeypatch):
    monkeypatch.setattr(nesting, "FEW_EFFECTS", few)
    frame = SOME.assign(region=SOME.school // 3)
    formula = "y ~ z + f + (1 + z + x | school) + (1 | school:room) + (1 | teacher) + (1 | region)"
    fit = fr.regress(formula, frame, weights="w", method=method)
    new = frame.iloc[:4].assign(school=[frame.school[0], 99, 3, 5], teacher=[99, 1, 2, 3], z=0.7)
    both, n = pd.concat([frame, new]), len(frame)
    one, noise = np.ones((len(both), 1)), fit.scale**2
    X = np.column_stack([one, both.z, both.f == "b", both.f == "c"])
    terms = [(both.school.values, np.column_stack([one, both.z, both.x]))]
    terms += [(own.values, one) for own in (3 * both.school + both.room, both.teacher, both.region)]
    covariances = [own.to_numpy() for own in fit.covariances.values()]
    signal = DenseMixed(X, both.y, terms).signal(covariances)
    precision = np.linalg.inv(signal[:n, :n] + np.diag(noise / frame.w))
    cov = np.linalg.inv(X[:n].T @ precision @ X[:n])
    coef = cov @ X[:n].T @ precision @ frame.y.to_numpy()
    scores = precision @ (frame.y.to_numpy() - X[:n] @ coef)
    assert_allclose(fit.coef, coef, rtol=1e-9)
    assert_allclose(fit.summary.cov, cov, rtol=1e-8, atol=1e-13)
    assert_allclose(np.append(fit.fitted, fit.predict(new)), X @ coef + signal[:, :n] @ scores)
    sums = pd.DataFrame(terms[0][1][:n] * scores[:, None]).groupby(frame.school).sum()
    assert_allclose(fit.effects["school"], sums @ covariances[0], atol=1e-9)

    across = signal[n:, :n] @ precision
    left = X[n:] - across @ X[:n]
    errors = np.sqrt(np.diag(signal[n:, n:] - across @ signal[:n, n:] + left @ cov @ left.T))
    # At the level of one standard error, the degrees of freedom hardly matter.
    for kind, expected in [("mean", errors), ("observation", np.sqrt(errors**2 + noise / new.w))]:
        ends = fit.predict_interval(new, 0.01, kind, weights="w")
        assert_allclose(np.diff(ends).ravel() / 2 / t.ppf(0.505, n), expected, rtol=0.015)

    some = [(codes[:n], z[:n]) for codes, z in terms]
    model = DenseMixed(X[:n], frame.y, some, frame.w, method == "REML")
    shares = [own / noise for own in covariances]
    assert fit.log_likelihood == pytest.approx(model.log_likelihood(shares), abs=1e-8)
    for j, factor in np.ndindex(len(shares), 2):
        moved = [own * (1 + (k == j) * (factor - 0.5) / 100) for k, own in enumerate(shares)]
        assert model.log_likelihood(moved) < fit.log_likelihood + 1e-9


@pytest.mark.parametrize(("method", "expected"), [("REML", 3), ("ML", 5 / 3)])
def test_three_pairs_have_the_variances_of_their_analysis_of_variance(method, expected):
    fit = fr.regress("y ~ 1 + (1 | g)", PAIRS, method=method)
    assert (variance(fit), fit.scale**2) == pytest.approx((expected, 2), rel=1e-8)
    assert_allclose(fit.effects["g"], np.array([-2, 0, 2]) * expected / (expected + 1), atol=1e-8)
    assert fit.predict({"g": ["new"]}) == pytest.approx([2])


@pytest.mark.parametrize("method", ["REML", "ML"])
def test_weights_of_0_count_nowhere_and_a_common_factor_only_scales_the_noise(method):
    plain = fr.regress("y ~ (1 | g)", PAIRS, method=method)
    idle = pd.concat([PAIRS, pd.DataFrame({"g": "d", "y": [50, 60], "w": 0.0})])
    for frame in (idle, PAIRS.assign(w=1000.0)):
        fit = fr.regress("y ~ (1 | g)", frame, weights="w", method=method)
        assert list(fit.effects["g"].index) == list("abc")
        assert variance(fit) == pytest.approx(variance(plain))
        assert fit.log_likelihood == pytest.approx(plain.log_likelihood)
        assert_allclose([fit.stderr, fit.pvalues], [plain.stderr, plain.pvalues], rtol=1e-5)
        assert fit.scale == pytest.approx(plain.scale * frame.w.max() ** 0.5)


def test_a_variance_of_0_and_a_correlation_of_1_are_results_that_the_table_notes():
    fit = fr.regress("y ~ (1 | g)", PAIRS.assign(y=[0, 4, 1, 3, 0.5, 4]))
    assert fit.certificate.converged
    assert variance(fit) == 0
    assert not fit.effects["g"].any()
    assert fit.summary.df == pytest.approx([5])
    assert "the variance of intercept by g is 0" in " ".join(fit.summary.notes)
    x, g = np.tile([-1.5, -0.5, 0.5, 1.5], 6), np.repeat(range(6), 4)
    y = g * (1 + x) + np.tile([1, -1, -1, 1], 6)
    fit = fr.regress("y ~ x + (x | g)", {"x": x, "g": g, "y": y})
    (a, b), (_, c) = fit.covariances["g"].to_numpy()
    assert fit.certificate.converged
    assert b == pytest.approx(np.sqrt(a * c), rel=1e-12)
    assert "singular, as with a correlation" in " ".join(fit.summary.notes)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e6), (-3600, 1.7e9)])
def test_a_fit_depends_on_neither_units_nor_a_correlated_slopes_origin(unit, origin):
    formula = "y ~ z + (1 + z | school) + (0 + x | teacher)"
    plain = fr.regress(formula, SOME)
    moved = SOME.assign(z=SOME.z * unit + origin, x=SOME.x * unit, y=SOME.y * unit + origin)
    fit = fr.regress(formula, moved)
    assert_allclose((fit.predict(moved) - origin) / unit, plain.fitted, atol=1e-6)
    assert fit.stderr["z"] == pytest.approx(plain.stderr["z"], rel=1e-6)
    assert fit.summary.df[1] == pytest.approx(plain.summary.df[1], rel=1e-4)


def test_ill_conditioned_fixed_columns_give_the_fit_of_centred_ones():
    frame = SOME.assign(year=2000 + 10 * SOME.x)
    raw = fr.regress("y ~ year + I(year**2) + I(year**3) + (1 | school)", frame)
    centred = fr.regress(
        "y ~ " + "+".join(f"I((year - 2005)**{k})" for k in (1, 2, 3)) + "+ (1 | school)", frame
    )
    assert raw.log_likelihood == pytest.approx(centred.log_likelihood, abs=1e-5)
    assert raw.stderr.iloc[-1] == pytest.approx(centred.stderr.iloc[-1], rel=1e-6)
    assert_allclose(raw.predict_interval(frame), centred.predict_interval(frame), atol=1e-5)


def test_two_bars_give_each_column_of_a_factor_a_variance_and_no_correlation():
    covariance = fr.regress("y ~ f + (1 + f || school)", SCHOOLS).covariances["school"]
    assert list(covariance) == ["intercept", "f[T.b]", "f[T.c]"]
    assert not np.triu(covariance, 1).any()


def test_many_nested_levels_need_no_dense_matrix_and_threads_change_nothing():
    rng, rows = np.random.default_rng(0), np.random.default_rng(1).permutation(8000 * 3 * 2)
    a, b = rows // 6, rows // 2
    y = 2 * rng.normal(size=8000)[a] + rng.normal(size=24000)[b] + rng.normal(size=len(a))
    data = {"y": y, "a": a, "b": b % 3}
    fit = fr.regress("y ~ (1 | a/b)", data)
    cube = y[np.argsort(rows)].reshape(8000, 3, 2)
    within, middle = cube.var(2, ddof=1).mean(), cube.mean(2).var(1, ddof=1).mean()
    expected = within, middle - within / 2, cube.mean((1, 2)).var(ddof=1) - middle / 3
    assert_allclose([fit.scale**2, variance(fit, "a:b"), variance(fit, "a")], expected, rtol=1e-4)
    assert fit.summary.df == pytest.approx([7999], rel=1e-3)
    with threadpool_limits(1):
        assert np.array_equal(fr.regress("y ~ (1 | a/b)", data).fitted, fit.fitted)


def test_gaps_collinear_columns_polars_and_pickles():
    formula = "y ~ z + twice + (z | school)"
    frame = SOME.assign(twice=2 * SOME.z, school=SOME.school.astype(str).where(SOME.index > 4))
    fit = pickle.loads(pickle.dumps(fr.regress(formula, pl.from_pandas(frame))))
    plain = fr.regress("y ~ z + (z | school)", SOME[5:])
    assert np.isnan([fit.coef["twice"], fit.stderr["twice"], *fit.fitted[:5]]).all()
    assert_allclose(fit.pvalues[:2], plain.pvalues, rtol=1e-4)
    assert_allclose(fit.predict_interval(frame[5:]), plain.predict_interval(SOME[5:]), rtol=1e-6)
    assert fit.test("z = 0.3").pvalue == pytest.approx(plain.test("z = 0.3").pvalue, rel=1e-4)
    assert plain.slopes("z", SOME)["pvalue"].item() == pytest.approx(plain.pvalues["z"])


def test_a_table_labels_restricted_likelihoods_which_a_unit_moves():
    fits = [fr.regress("y ~ x + z + (1 | school)", SOME.assign(z=SOME.z * k)) for k in (1, 1000)]
    assert fits[0].log_likelihood - fits[1].log_likelihood == pytest.approx(np.log(1000))
    table = fr.table([fr.regress("y ~ x + (1 | school)", SOME), *fits])
    assert (
        table.to_frame().loc["Restricted log-likelihood", "(2)"] == f"{fits[0].log_likelihood:.3f}"
    )
    assert "do not compare across fixed terms" in " ".join(str(table).split())
    fits = [fr.regress(own, SOME, method="ML") for own in ("y ~ 1", "y ~ (1 | school)")]
    shown = fr.table(fits).to_frame().loc["Log-likelihood"].tolist()
    assert shown == [f"{own.log_likelihood:.3f}" for own in fits]


def test_a_variance_that_the_data_cannot_show_is_noted():
    fit = fr.regress("y ~ C(school) + (1 | school) + (1 | teacher)", SOME)
    assert "do not determine the variances of school:" in " ".join(fit.summary.notes)


def test_a_response_without_noise_warns():
    with pytest.warns(ConvergenceWarning, match="rounding hides the noise"):
        fr.regress("y ~ (1 | school)", SOME.assign(y=SOME.school**2))
    exact = fr.regress("y ~ z + (1 | school)", SOME.assign(y=2 * SOME.z + 1))
    assert (exact.coef["z"], exact.scale, variance(exact, "school")) == pytest.approx((2, 0, 0))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | one)", {}, r"\(1 \| one\): one has one level"),
        ("y ~ (1 | row)", {}, r"\(1 \| row\): row has a level for every row"),
        ("y ~ (one | school)", {}, "one is constant"),
        ("y ~ (0 | school)", {}, "has no effects"),
        ("y ~ (1 | school) + (z | school)", {}, "a variance twice"),
        ("y ~ (1 | school) + (0 + f | school)", {}, "a variance twice"),
        ("y ~ z * (1 | school)", {}, "a term of its own"),
        ("y ~ (1 | scool)", {}, "did you mean 'school'"),
        ("y ~ (1 | school) | f", {}, "beside absorbed factors"),
        ("y + x ~ (1 | school)", {}, "one response"),
        (
            "y ~ (1 | school)",
            {"estimator": fr.HuberRegressor()},
            r"\(1 \| school\) is for least sq",
        ),
        ("y ~ (1 | school)", {"cluster": "f"}, "leave cluster out"),
        ("y ~ (1 | school)", {"cov": "HC1"}, "leave cov out"),
        ("y ~ (1 | school)", {"method": "reml"}, "method"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.regress(formula, SOME.assign(one=1, row=SOME.index), **options)


def test_two_large_crossed_factors_are_refused_with_their_size():
    rows = np.arange(40_000)
    data = {"y": np.sin(rows), "a": rows % 9001, "b": rows % 7001}
    with pytest.raises(MemoryError, match="b makes 7,001 of 7,003 columns"):
        fr.regress("y ~ (1 | a) + (1 | b)", data)
