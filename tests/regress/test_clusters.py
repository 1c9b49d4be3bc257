"""Clustered and panel errors, against brute force. test_against_r.py has R's values."""

import itertools
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from panels import explicit, panel

import fastreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:With only", "ignore:The covariance had")


def enumerated(frame, factors, weights, R, r):
    """The share of all patterns of signs whose refit has at least the data's Wald statistic."""
    root = np.sqrt(frame[weights].to_numpy()) if weights else np.ones(len(frame))
    X = root[:, None] * explicit(frame.assign(one=0), ["x", "z"], factors or ["one"])
    y, members = root * frame["y"].to_numpy(), pd.get_dummies(frame["firm"]).to_numpy(float)
    R, bread = np.pad(R, ((0, 0), (0, X.shape[1] - 2))), np.linalg.inv(X.T @ X)

    def wald(y):
        coef = bread @ X.T @ y
        scores = members.T @ (X * (y - X @ coef)[:, None]) @ bread @ R.T
        return (R @ coef - r) @ np.linalg.solve(scores.T @ scores, R @ coef - r)

    coef = bread @ X.T @ y
    fitted = X @ (coef - bread @ R.T @ np.linalg.solve(R @ bread @ R.T, R @ coef - r))
    patterns = itertools.product([-1, 1], repeat=members.shape[1])
    draws = np.array([wald(fitted + members @ signs * (y - fitted)) for signs in patterns])
    return np.mean(draws >= wald(y) * (1 - 1e-9))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [[], ["firm"], ["firm", "year"], ["worker", "kind"]])
def test_the_wild_bootstrap_is_the_enumeration_on_eight_clusters(factors, weights):
    frame = panel(300, 20, firms=8).eval("y = y - 0.9 * x + 0.4 * z")
    formula = f"y ~ x + z | {' + '.join(factors) or 0}"
    fit = fr.regress(formula, frame, cov="wild", cluster="firm", weights=weights)
    fit, unit = pickle.loads(pickle.dumps(fit)), np.eye(2)

    def expected(R, r=0.0):
        return enumerated(frame, factors, weights, R, r)

    assert fit.pvalues[["x", "z"]].tolist() == [expected(unit[:1]), expected(unit[1:])]
    assert fit.test("x - z = 0.3").pvalue == expected(np.array([[1.0, -1]]), 0.3)
    assert fit.test("x = 0.2, z = 0").pvalue == expected(unit, np.array([0.2, 0]))
    plain = fr.regress(formula, frame, cluster="firm", weights=weights)
    assert fit.stderr.to_dict() == pytest.approx(plain.stderr.to_dict())
    for end, outward in zip(fit.summary.conf_int(0.9)[-1], (-1e-6, 1e-6), strict=True):
        assert expected(unit[1:], end + outward) <= 0.1 < expected(unit[1:], end - outward)


@pytest.mark.parametrize("effect", [100, 1e6])
def test_four_clusters_cannot_reject_at_five_percent(effect):
    frame = panel(firms=4).eval(f"y = y + {effect} * x")
    fit = fr.regress("y ~ x", frame, cov="wild", cluster="firm")
    assert fit.pvalues["x"] == 2 / 16
    assert fit.summary.conf_int()[1].tolist() == [-np.inf, np.inf]
    assert "unbounded" in str(fit)


def test_random_signs_follow_the_seed_and_approach_the_enumeration():
    frame = panel(firms=14).eval("y = y - 1.55 * x")
    fits = [
        fr.regress("y ~ x + z", frame, cov="wild", cluster="firm", **options).pvalues
        for options in ({}, {}, {"random_state": 1}, {"n_resamples": 2**14})
    ]
    assert fits[0]["x"] == fits[1]["x"] != fits[2]["x"]
    assert fits[0]["x"] == pytest.approx(fits[3]["x"], abs=0.02)
    assert fits[0].min() >= 1 / 10_000


@pytest.mark.slow
def test_cr2_and_the_bootstrap_keep_their_size_on_ten_unequal_clusters():
    rng, sizes = np.random.default_rng(0), np.geomspace(10, 300, 10).round().astype(int)
    groups, model = np.repeat(np.arange(10), sizes), fr.LinearRegression()
    rejected = dict.fromkeys(["cluster", "CR2", "wild"], 0)
    for _ in range(2000):
        x, y = rng.normal(size=(2, 10))[:, groups] + rng.normal(size=(2, len(groups)))
        model.fit(X := x[:, None], y)
        for cov in rejected:
            rejected[cov] += (model.summary(X, y, cov=cov, groups=groups).pvalues[1] <= 0.05) / 2000
    assert 0.03 <= rejected["CR2"] <= 0.08
    assert 0.03 <= rejected["wild"] <= 0.08 < rejected["cluster"]


@pytest.mark.parametrize("cov", ["cluster", "CR2", "CR3", "wild"])
def test_arrays_get_the_same_and_units_do_not_matter(cov):
    frame, names = panel(), ["firm", "year"] if cov == "cluster" else "firm"
    fit = fr.regress("y ~ x + z", frame, cov=cov, cluster=names, weights="w")
    X = frame[["x", "z"]].to_numpy() * [1e-8, 1e8] + [0, 1e11]
    for groups in (frame[names], frame[names].to_numpy()):
        data = X, frame["y"], frame["w"]
        table = fr.LinearRegression().fit(*data).summary(*data, cov=cov, groups=groups)
        assert table.stderr[1:] * [1e-8, 1e8] == pytest.approx(fit.summary.stderr[1:], rel=1e-8)
        assert table.conf_int()[1] * 1e-8 == pytest.approx(fit.summary.conf_int()[1], rel=1e-7)


@pytest.mark.parametrize("cov", ["CR2", "CR3", "wild"])
def test_nearly_collinear_columns_cost_the_others_no_digits(cov):
    frame = panel().eval("near = z + 1e-6 * w")
    fits = [
        fr.regress(f"y ~ x + z + {own}", frame, cov=cov, cluster="firm") for own in ("w", "near")
    ]
    assert fits[1].summary.conf_int()[1] == pytest.approx(fits[0].summary.conf_int()[1], rel=1e-7)


def raw_two_way(frame, X, first, second):
    residuals = frame["y"].to_numpy() - X @ np.linalg.lstsq(X, frame["y"])[0]
    related = np.equal.outer(*[frame[first].to_numpy()] * 2) | np.equal.outer(
        *[frame[second].to_numpy()] * 2
    )
    moves, count = np.linalg.pinv(X) * residuals, frame[[first, second]].nunique().min()
    return moves @ related @ moves.T * count / (count - 1) * (len(X) - 1) / (len(X) - X.shape[1])


@pytest.mark.parametrize("units", [[1, 1, 1, 1], [1, 1e6, 1e-6, 1]])
def test_negative_eigenvalues_of_two_way_clusters_are_set_to_zero(units):
    frame = panel(seed=2)
    raw = raw_two_way(
        frame, frame.assign(one=1)[["one", "x", "z", "w"]].to_numpy(), "kind", "region"
    )
    assert np.linalg.eigvalsh(raw)[0] < 0
    with mpmath.workdps(60):
        values, vectors = mpmath.eigsy(mpmath.matrix(raw / np.outer(units, units)))
        repaired = vectors * mpmath.diag([max(value, 0) for value in values]) * vectors.T
    frame[["x", "z", "w"]] *= units[1:]
    fit = fr.regress("y ~ x + z + w", frame, cluster=["kind", "region"])
    assert fit.stderr.to_numpy() ** 2 == pytest.approx(
        [float(repaired[j, j]) for j in range(4)], 1e-7, 0
    )
    assert "depend on the columns' units" in " ".join(fit.summary.notes)
    assert fit.summary.df == fit.test("x").df_denom == 2


def test_a_variance_that_the_repair_makes_zero_is_nan():
    rng, (g, t) = np.random.default_rng(33), np.divmod(np.arange(300), 10)
    data = {"g": g, "t": t, "x": rng.normal(size=300), "y": rng.normal(size=300)}
    with pytest.warns(UserWarning, match="negative variance"):
        fit = fr.regress("y ~ x | g + t", data, cluster=["g", "t"])
    assert np.isnan([fit.stderr["x"], fit.pvalues["x"]]).all()
    assert "negative eigenvalues" in str(fr.table(fit))


def event_study(units=20, periods=6, treated=10):
    unit, period = np.divmod(np.arange(units * periods), periods)
    x, y = np.random.default_rng(0).normal(size=(2, len(unit)))
    frame = pd.DataFrame({"unit": unit, "period": period, "x": x, "y": y})
    return frame.assign(treated=1.0 * (unit < treated), post=1.0 * (period > 2))


@pytest.mark.parametrize("cov", ["cluster", "CR2", "CR3", "wild"])
@pytest.mark.parametrize(
    "effects", ["| unit + period", "+ C(period) | unit", "+ C(unit) + C(period)"]
)
def test_one_treated_unit_has_no_clustered_error(cov, effects):
    formula = f"y ~ x + treated:post {effects}"
    fit = fr.regress(formula, event_study(treated=1), cov=cov, cluster="unit")
    assert np.isnan([fit.stderr["treated:post"], fit.pvalues["treated:post"]]).all()
    assert fit.stderr["x"] > 0
    assert "absorbs that group's noise" in " ".join(fit.summary.notes)
    assert (
        fr.regress(formula, event_study(treated=2), cov=cov, cluster="unit").stderr["treated:post"]
        > 0
    )


def test_an_effect_for_each_period_has_no_driscoll_kraay_error():
    formula, frame = "y ~ x + treated:C(period) | unit + period", event_study()
    fit = fr.regress(formula, frame, cov="DK", time="period", lags=1)
    assert fit.stderr.dropna().index.tolist() == ["x"]
    assert "absorbs that time's noise" in " ".join(fit.summary.notes)


@pytest.mark.parametrize("weight", [1e-3, 1, 30])
@pytest.mark.parametrize(
    "options", [{"cov": "HC1"}, {"cov": "sandwich", "estimator": fr.HuberRegressor(alpha=0)}]
)
def test_a_dummy_for_one_row_has_no_robust_error_beside_absorbed_factors(weight, options):
    lone = np.arange(120) == 7
    frame = event_study().assign(lone=lone, w=np.where(lone, weight, 1.0))
    fit = fr.regress("y ~ x + lone | unit + period", frame, weights="w", **options)
    assert fit.stderr.dropna().index.tolist() == ["x"]
    assert "Row 7 has leverage 1" in " ".join(fit.summary.notes)


TIMES = np.array([0, 1, 2, 5, 6, 7])


@pytest.mark.parametrize("cov", ["HAC", "DK"])
@pytest.mark.parametrize("lags", [1, 3])
@pytest.mark.parametrize(
    ("times", "step"),
    [
        (TIMES, "1"),
        (1990 + 5 * TIMES, "5"),
        (0.1 * TIMES, "0.1"),
        (pd.date_range("2020-01-01", periods=8, freq="MS")[TIMES], "1 month"),
        (pd.date_range("2020-03-27", periods=8, tz="Europe/Paris")[TIMES], "1 days"),
        (pd.date_range("2020-01-01", periods=8, freq="h")[TIMES], "0 days 01:00:00"),
        (pd.period_range("2020Q1", periods=8, freq="Q")[TIMES], "1 × Q-DEC"),
    ],
)
def test_a_gap_in_time_is_a_gap(cov, lags, times, step):
    frame = event_study().sample(frac=1, random_state=0)
    frame["when"] = times[frame["period"]]
    fit = fr.regress("y ~ x", frame, cov=cov, time="when", unit="unit", lags=lags)
    X, lag = frame.assign(one=1)[["one", "x"]].to_numpy(), TIMES[frame["period"]]
    kernel = np.maximum(1 - np.abs(lag - lag[:, None]) / (lags + 1), 0)
    kernel *= (cov == "DK") | np.equal.outer(*[frame["unit"].to_numpy()] * 2)
    moves = np.linalg.pinv(X) * fit.residuals
    assert fit.summary.cov == pytest.approx(moves @ kernel @ moves.T * 6 / 5 * 119 / 118)
    assert fit.summary.df == 5
    assert f"Time: when, in steps of {step}." in fit.summary.notes


def test_lags_reach_across_the_tiles_of_a_long_series():
    x, y = np.random.default_rng(0).normal(size=(2, n := 70_000))
    data = {"x": x, "y": y, "t": np.arange(n)}
    timed, plain = (
        fr.regress("y ~ x", data, cov="HAC", lags=5, **own) for own in ({"time": "t"}, {})
    )
    assert timed.summary.cov == pytest.approx(plain.summary.cov * n / (n - 2), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HAC", "time": "period", "lags": 1}, "time 0 of 'period' is repeated"),
        (
            {"cov": "HAC", "time": "post", "unit": "unit", "lags": 1},
            "unit 0 has the time 0.0 .* twice",
        ),
        ({"cov": "DK", "time": "text", "lags": 1}, "which is text"),
        ({"cov": "DK", "time": "period"}, "needs lags="),
        ({"cov": "DK", "time": "period", "lags": 6}, "span only 5 steps"),
        ({"cov": "DK", "lags": 1}, "needs time="),
        ({"cov": "HAC", "unit": "unit", "lags": 1}, "unit needs time="),
        ({"time": "period"}, "would be ignored"),
        ({"cov": "CR2"}, "needs cluster="),
        ({"cov": "wild", "cluster": ["unit", "period"]}, "one kind of group"),
        ({"cov": "CR2", "cluster": "unit", "estimator": fr.LADRegressor()}, "for least squares"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    frame = event_study()
    with pytest.raises(ValueError, match=message):
        fr.regress("y ~ x", frame.assign(text=frame["period"].astype(str)), **options)


def test_with_few_clusters_the_table_points_to_better_errors():
    assert "cov='CR2', or the wild" in " ".join(
        fr.regress("y ~ x", panel(), cluster="firm").summary.notes
    )


def test_a_large_factor_across_the_clusters_is_refused_with_its_size():
    rows = np.arange(60_000)
    data = {"y": np.sin(rows), "x": np.cos(rows), "level": rows // 4, "group": rows % 7}
    with pytest.raises(MemoryError, match="15,001 parameters"):
        fr.regress("y ~ x | level", data, cov="CR2", cluster="group")
