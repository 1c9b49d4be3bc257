"""Two-stage least squares against its textbook formulas. test_against_r.py has fixest's values."""

import pickle

import numpy as np
import pandas as pd
import pytest
from panels import explicit
from scipy import stats

import fastreg as fr


def market(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 5)), columns=["x", "z1", "z2", "z3", "u"])
    frame["g"], frame["w"] = rng.integers(40, size=n), rng.uniform(0.5, 2, n)
    frame["e"] = frame.eval("z1 + z2 + x + u + g / 20") + rng.normal(size=n)
    frame["f"] = frame.eval("z3 - z1 + u") + rng.normal(size=n)
    frame["y"] = frame.eval("1 + x + 2 * e - f + g / 10 + u * (1 + abs(z1))")
    return frame


def matrices(frame, endogenous, instruments, absorbed, weights):
    """X, Z and y, times the roots of the weights."""
    root = np.sqrt(frame[["w"]].to_numpy()) if weights else 1
    frame = frame.assign(one=0)
    X, Z = (
        root * explicit(frame, [*own, "x"], [absorbed or "one"])
        for own in (endogenous, instruments)
    )
    return X, Z, (root * frame[["y"]].to_numpy())[:, 0]


def projected(Z, X):
    return Z @ np.linalg.lstsq(Z, X)[0]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorbed", ["", "g"])
@pytest.mark.parametrize("cov", ["classical", "HC0", "cluster"])
def test_the_fit_and_the_test_of_spare_instruments(cov, absorbed, weights):
    frame, formula = market(), f"y ~ x | {absorbed or 0} | e + f ~ z1 + z2 + z3"
    cluster = "g" if cov == "cluster" else None
    fit = fr.regress(formula, frame, cov=cov, cluster=cluster, weights=weights)
    X, Z, y = matrices(frame, ["e", "f"], ["z1", "z2", "z3"], absorbed, weights)
    coef = np.linalg.lstsq(projected(Z, X), y)[0]
    u = y - X @ coef
    assert fit.coef[["e", "f", "x"]].to_numpy() == pytest.approx(coef[:3], rel=1e-10)
    assert fit.residuals * np.sqrt(frame["w"].to_numpy() if weights else 1) == pytest.approx(
        u, abs=1e-10
    )
    assert fit.predict(frame.drop(columns=["z1", "z2", "z3"])) == pytest.approx(fit.fitted)
    assert np.isnan(fit.summary.log_likelihood)

    if cov == "classical":
        statistic = (len(y) - 40 * bool(absorbed)) * (u @ projected(Z, u)) / (u @ u)
        found = fit.summary.sargan, fit.summary.sargan_pvalue
    else:  # the minimum of two-step GMM, within the levels
        X, Z = (own[:, :k] - projected(Z[:, 4:], own[:, :k]) for own, k in ((X, 3), (Z, 4)))
        scores = (
            pd.DataFrame(Z * u[:, None]).groupby(frame[cluster] if cluster else frame.index).sum()
        )
        root = np.linalg.cholesky(scores.T @ scores)
        statistic = np.linalg.lstsq(np.linalg.solve(root, Z.T @ X), np.linalg.solve(root, Z.T @ y))[
            1
        ][0]
        found = fit.summary.hansen, fit.summary.hansen_pvalue
    assert found == pytest.approx((statistic, stats.chi2.sf(statistic, 1)), rel=1e-8)


def test_the_first_stage_is_that_regression_and_the_table_shows_it():
    frame = market()
    fit = pickle.loads(pickle.dumps(fr.regress("y ~ x | g | e ~ z1 + z2", frame, cov="HC1")))
    first = fr.regress("e ~ x + z1 + z2 | g", frame, cov="HC1")
    assert fit.first_stage["e"].stderr == pytest.approx(first.summary.stderr)
    assert fit.first_stage_f["e"] == pytest.approx(first.test(["z1", "z2"]).statistic)
    assert f"First-stage F: e {fit.first_stage_f['e']:.2f}" in str(fit)
    assert "Hansen's J" in str(fit)


def test_columns_with_the_same_first_stage_are_weak_though_each_f_is_large():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 5)), columns=["z1", "z2", "a", "b", "y"])
    frame[["a", "b"]] += (frame["z1"] + frame["z2"]).to_numpy()[:, None]
    with pytest.warns(UserWarning, match="weak for a, b"):
        fit = fr.regress("y ~ 1 | a + b ~ z1 + z2", frame)
    assert fit.first_stage_f.min() > 800
    # Sanderson and Windmeijer: the residual of a on b by two stages, on the instruments.
    Z, B = (explicit(frame.assign(one=0), own, ["one"]) for own in (["z1", "z2"], ["b"]))
    rest = frame["a"].to_numpy() - B @ np.linalg.lstsq(projected(Z, B), frame["a"])[0]
    explained = projected(Z, rest) @ rest
    assert f"columns: a {explained / (rest @ rest - explained) * 997:.2f}," in " ".join(
        fit.summary.notes
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_the_first_stage_of_an_interaction_is_exact_outside_its_level(seed):
    frame = market().sample(frac=1, random_state=seed).assign(c=lambda own: own["g"] % 3)
    fit = fr.regress("y ~ C(c) | e + e:C(c) ~ z1 + z1:C(c)", frame, cov="HC0")
    alone = fr.regress("e ~ z1", frame.query("c == 1"), cov="HC0")
    assert fit.first_stage_f["e:C(c)[T.1]"] == pytest.approx(alone.test("z1").statistic / 3)
    first = fit.first_stage["e:C(c)[T.1]"]
    assert np.isnan(first.stderr[first.names.index("z1")])


@pytest.mark.parametrize("idle", ["z1 + 10", "g * 1e6"])
def test_instruments_count_by_rank_after_absorbing(idle):
    frame = market().eval(f"z2 = {idle}")
    both, one = (fr.regress(f"y ~ x | g | e ~ {own}", frame) for own in ("z1 + z2", "z1"))
    assert both.stderr.to_dict() == pytest.approx(one.stderr.to_dict())
    assert both.first_stage_f["e"] == pytest.approx(one.first_stage_f["e"])
    assert np.isnan(both.summary.sargan)
    with pytest.raises(ValueError, match="too few instruments: 0 for 1 endogenous column, e"):
        fr.regress("y ~ x | g | e ~ z1 + z2", frame.eval("z1 = g ** 2").eval(f"z2 = {idle}"))


def test_singletons_gaps_and_collinear_controls_change_nothing():
    frame = market().eval("twice = 2 * x")
    plain = fr.regress("y ~ x | g | e ~ z1 + z2", frame, cluster="g")
    extra = pd.concat([frame.iloc[:1].assign(g=99), frame.iloc[:3].assign(z2=np.nan), frame])
    fit = fr.regress("y ~ x + twice | g | e ~ z1 + z2", extra, cluster="g")
    assert fit.stderr.dropna().to_dict() == pytest.approx(plain.stderr.to_dict())
    assert fit.summary.hansen == pytest.approx(plain.summary.hansen)
    assert fit.residuals[4:] == pytest.approx(plain.residuals)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | e + f ~ z1", {}, "too few instruments: 1 for 2"),
        ("y ~ x | e ~ x", {}, "too few instruments: 0 for 1"),
        ("y ~ e | e ~ z1", {}, "both endogenous and exogenous"),
        ("y ~ x | e ~ e + z1", {}, "both endogenous and an instrument"),
        ("y ~ e ~ z1", {}, "instruments come last"),
        ("y ~ x | e ~ z1 | g", {}, "instruments come last"),
        ("y ~ x | g | I(2 * g) ~ z1", {}, "nothing is left to instrument"),
        ("y ~ x | e ~ z1", {"cov": "HC3"}, "with instruments"),
        ("y ~ x | e ~ z1", {"cov": "wild", "cluster": "g"}, "with instruments"),
        ("y ~ x | e ~ z1", {"influence": True}, "without instruments"),
        ("y ~ x | e ~ z1", {"estimator": fr.Ridge()}, "least squares"),
        ("y ~ x | e ~ z1", {"estimator": fr.LinearRegression(positive=True)}, "least squares"),
    ],
)
def test_what_cannot_be_instrumented_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fr.regress(formula, market(), **options)


def test_a_control_that_is_made_of_an_endogenous_column_warns():
    with pytest.warns(UserWarning, match="taken as exogenous"):
        fr.regress("y ~ x:e | e ~ z1", market())
