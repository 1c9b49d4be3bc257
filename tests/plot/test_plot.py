"""What is drawn is what was fitted, and users' words stay words."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import regression
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot

pytestmark = pytest.mark.filterwarnings("error")

X, Y = regression()
ONE = X[:, :1]
NAMES = ["_hidden", r"$\bad{$", "cost in $ or US$", "d", "e"]
OLS = sm.OLS(Y, sm.add_constant(X)).fit()


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def words(ax):
    """The figure's text as it is rendered."""
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(out := io.StringIO(), format="svg")
    return out.getvalue()


def band_at(ax, x):
    vertices = ax.collections[-1].get_paths()[0].vertices
    heights = vertices[vertices[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_the_path_labels_the_largest_features_at_their_lines():
    model = fr.LassoCV(alphas=20).fit(pd.DataFrame(X, columns=list("abcde")), Y)
    ax = plot.path(model, X, labels=3)
    last = linear_model.Lasso(model.cv_alphas_[-1], tol=1e-12).fit(X, Y).coef_ * X.std(axis=0)
    ends = {label.get_text(): label.xy[1] for label in ax.texts}
    assert ends == pytest.approx(dict(zip("abc", last, strict=False)))
    assert ax.lines[-1].get_xdata()[0] == model.alpha_


def test_a_path_with_nothing_in_it_is_drawn():
    assert not plot.path(fr.path(X, Y, alphas=[1e3, 1e2])).texts


def test_cv_marks_the_choice_of_each_rule():
    models = [fr.LassoCV(alphas=30, rule=rule).fit(X, Y) for rule in ("min", "1se")]
    ax = plot.cv(models[0])
    curve, *marks = ax.lines
    mean, stderr = models[0].mse_path_.mean(axis=1), stats.sem(models[0].mse_path_, axis=1)
    assert_allclose(curve.get_ydata(), mean)
    assert_allclose(band_at(ax, models[0].alphas_[4]), mean[4] + stderr[4] * np.array([-1, 1]))
    assert [mark.get_xdata()[0] for mark in marks] == [model.alpha_ for model in models]


def test_cv_of_one_split_has_no_band_and_one_choice():
    ax = plot.cv(fr.RidgeCV(cv=[(np.arange(40), np.arange(40, 60))]).fit(X, Y))
    assert (len(ax.lines), len(ax.collections), ax.get_ylabel()) == (2, 0, "−(held-out R²)")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_residuals_are_drawn_against_fits_quantiles_and_leverages(container):
    y, rows = Y + 30 * (np.arange(60) == 17), container(X * [1, 1e9, 1e-9, 1, 1])
    model = fr.LADRegressor().fit(rows, y)
    r = y - model.predict(rows)
    across = (
        y - r,
        stats.norm.ppf((stats.rankdata(r, "ordinal") - 0.5) / 60),
        OLS.get_influence().hat_matrix_diag,
    )
    for ax, x in zip(plot.residuals(model, rows, y, labels=1), across, strict=True):
        points = np.vstack([marks.get_offsets() for marks in ax.collections])
        assert_allclose(
            np.sort(points, axis=0), np.sort(np.column_stack([x, r]), axis=0), atol=1e-9
        )
        assert_allclose(ax.texts[0].xy, (x[17], r[17]))
        assert ax.texts[0].get_text() == "17"


def test_rounding_in_an_exact_fit_is_not_an_outlier():
    y = X @ np.arange(5)
    assert not plot.residuals(fr.LADRegressor().fit(X, y), X, y, kind="qq").texts


@pytest.mark.parametrize("band", ["observation", "mean"])
@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_least_squares_band_is_statsmodels(frame, band):
    model = make_pipeline(fr.basis.Polynomial(2), fr.LinearRegression()).fit(frame(ONE), Y)
    ax = plot.fit(model, frame(ONE), Y, band=band, level=0.8, span=(-1, 3))
    expected = sm.OLS(Y, np.vander(ONE[:, 0], 3)).fit().get_prediction([9, 3, 1])
    assert_allclose(band_at(ax, 3), expected.conf_int(band == "observation", alpha=0.2)[0])
    assert_allclose(ax.lines[0].get_ydata()[-1], expected.predicted_mean[0])


def test_corridors_fans_and_other_bands_have_their_widths():
    x, y = [[0], [0], [0], [1], [1], [1]], [0, 1, 2, 0, 2, 4]
    for model, ends in [
        (fr.MinimaxRegressor(), (0, 4)),
        (fr.QuantileRegressor(quantile=[0.9, 0.5, 0.1], alpha=0), (0, 4)),
    ]:
        assert_allclose(band_at(plot.fit(model.fit(x, y), x, y), 1), ends, atol=1e-9)
    tube = plot.fit(fr.EpsilonInsensitiveRegressor(0.25).fit(x, y), x, y)
    assert np.ptp(band_at(tube, 1)) == pytest.approx(0.5)
    conformal = fr.Conformal(fr.Ridge()).fit(ONE, Y)
    ax = plot.fit(conformal, ONE, Y, span=(0, 1))
    assert_allclose(band_at(ax, 1), conformal.predict_interval([[1.0]])[0])
    bayes = fr.BayesianLinearRegression(noise_variance=2.0).fit(ONE, Y)
    width = np.ptp(band_at(plot.fit(bayes, ONE, Y, span=(0, 1)), 1))
    assert width == pytest.approx(2 * 1.959964 * bayes.predict([[1.0]], return_std=True)[1][0])


def test_coefficients_have_statsmodels_intervals():
    ax = plot.coefficients(fr.LinearRegression().fit(X, Y).summary(X, Y), level=0.9)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], OLS.conf_int(0.1)[1:])
    assert_allclose(ax.lines[-1].get_xdata(), OLS.params[1:])


def test_of_many_coefficients_those_that_are_not_zero_are_shown():
    wide, y = regression(30, 200)
    model = fr.Lasso(1.0).fit(wide, y)
    ticks = plot.coefficients(model.summary(wide, y)).get_yticklabels()
    assert {tick.get_text() for tick in ticks} == {f"x{j}" for j in model.coef_.nonzero()[0]}


def test_each_coefficient_is_drawn_across_sorted_quantiles():
    model = fr.QuantileRegressor(quantile=[0.75, 0.25, 0.5], alpha=0).fit(X, Y)
    for j, ax in enumerate(plot.coefficients(model.summary(X, Y))):
        assert_allclose(ax.lines[0].get_xydata().T, [[0.25, 0.5, 0.75], model.coef_[[1, 2, 0], j]])
    assert j == 4


def test_losses_are_drawn_on_the_given_axes():
    ax = plt.subplots()[1]
    assert plot.losses(fr.losses.Huber(2), kind="derivative", ax=ax) is ax
    r, slope = ax.lines[0].get_data()
    assert_allclose(slope, r.clip(-2, 2))


def test_names_with_dollars_and_underscores_stay_text():
    frame = pd.DataFrame(X, columns=NAMES)
    table, one = fr.LinearRegression().fit(frame, Y).summary(frame, Y), frame[NAMES[1:2]]
    line = fr.Ridge().fit(one, Y)
    fan = fr.QuantileRegressor(quantile=[0.3, 0.7], alpha=0).fit(frame, Y)
    for ax in (
        plot.path(fr.path(frame, Y, alphas=5), frame),
        plot.coefficients(table),
        plot.coefficients(dict.fromkeys(NAMES, table), "d"),
        plot.coefficients(fan.summary(frame, Y), NAMES[:3])[0],
        plot.fit({NAMES[0]: line}, one, pd.Series(Y, name=NAMES[2])),
        plot.losses(dict.fromkeys(NAMES, fr.losses.Huber())),
    ):
        drawn = words(ax)
        assert [name for name in NAMES[:3] if f"{name}</text>" not in drawn] == []


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m: plot.cv(m), "model must have chosen alpha"),
        (lambda m: plot.path(fr.path(X, Y, alphas=2), names=["a"]), "names has 1 entries"),
        (lambda m: plot.path(fr.path(X, Y, alphas=2), ONE), "X has 1 columns"),
        (lambda m: plot.fit(m, X, Y), "X has 5 columns"),
        (lambda m: plot.fit([], ONE, Y), "models is empty"),
        (lambda m: plot.fit(m, ONE, Y, span=(1, 0)), "span must be"),
        (lambda m: plot.residuals(m, X, Y, kind="cook"), "kind must be one of"),
        (lambda m: plot.residuals(m, X, Y[1:]), "inconsistent numbers"),
        (lambda m: plot.residuals(m, X, Y, ax=plt.gca()), "ax has 1 axes"),
        (lambda m: plot.residuals(fr.Ridge(), X, Y), "not fitted"),
        (lambda m: plot.coefficients(m), "summary must come from"),
        (lambda m: plot.coefficients(m.summary(X, Y), "z"), "'z' is not a column"),
        (lambda m: plot.losses("huber"), "losses must be from"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw(fr.LinearRegression().fit(X, Y))


def test_a_path_refuses_a_frame_in_another_order():
    frame = pd.DataFrame(X, columns=NAMES)
    for model in (fr.path(frame, Y), fr.LassoCV().fit(frame, Y)):
        with pytest.raises(ValueError, match="in the same order"):
            plot.path(model, frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="in the same order"):
        plot.path(fr.path(X, Y), frame[NAMES[::-1]], names=NAMES)


@pytest.mark.parametrize("wrap", [lambda model: model, fr.Conformal])
def test_levels_are_drawn_where_they_were_observed(wrap):
    frame = pd.DataFrame({"m": np.arange(60) % 4 * 3})
    model = wrap(make_pipeline(fr.basis.Formula("C(m)"), fr.LinearRegression())).fit(frame, Y)
    (line,) = plot.fit(model, frame, Y).lines
    assert_allclose(line.get_xydata().T, [[0, 3, 6, 9], Y.reshape(-1, 4).mean(axis=0)])


def test_a_band_is_for_a_row_of_the_mean_weight():
    w = np.full(60, 100.0)
    ax = plot.fit(fr.LinearRegression().fit(ONE, Y, w), ONE, Y, w)
    plain = sm.OLS(Y, sm.add_constant(ONE)).fit()
    ends = plain.get_prediction([[1, ONE.min()], [1, ONE.max()]]).conf_int(obs=True)
    heights = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [ends.min(), ends.max()])
    assert "at weight 100" in words(ax)


def test_leverage_sees_through_conformal_to_the_encoded_columns():
    frame = pd.DataFrame({"town": np.repeat(list("abc"), [10, 20, 30])})
    model = fr.Conformal(make_pipeline(fr.basis.Formula("town"), fr.LinearRegression()))
    ax = plot.residuals(model.fit(frame, Y), frame, Y, kind="leverage")
    assert_allclose(np.unique(ax.collections[0].get_offsets()[:, 0]), [1 / 30, 1 / 20, 1 / 10])


WIDE, WIDE_Y = regression(40, 200)


def leverages_drawn(model):
    ax = plot.residuals(model.fit(WIDE, WIDE_Y), WIDE, WIDE_Y, kind="leverage")
    return np.sort(np.vstack([marks.get_offsets() for marks in ax.collections])[:, 0])


@pytest.mark.parametrize("model", [fr.Lasso(0.5), fr.Lasso(1e3), linear_model.Lasso(0.5)], ids=str)
def test_a_wide_lasso_has_the_leverage_of_its_active_columns(model):
    drawn = leverages_drawn(model)
    A = np.column_stack([np.ones(40), WIDE[:, model.coef_ != 0]])
    assert_allclose(drawn, np.sort((A @ np.linalg.pinv(A)).diagonal()), atol=1e-9)


@pytest.mark.parametrize("model", [fr.Ridge(300.0), fr.BayesianLinearRegression(0, 300.0)])
def test_a_wide_ridge_has_its_own_leverage(model):
    hat = linear_model.Ridge(300.0).fit(WIDE, np.eye(40)).predict(WIDE)
    assert_allclose(leverages_drawn(model), np.sort(hat.diagonal()), atol=1e-9)


def test_residuals_forced_to_zero_do_not_make_outliers_of_the_rest():
    y = WIDE_Y + 100 * (np.arange(40) == 7)
    model = fr.QuantileRegressor(alpha=0.09).fit(WIDE, y)
    r = y - model.predict(WIDE)
    free = np.abs(r)[np.abs(r) > 1e-9]
    assert 3 < len(free) < 20
    marked = plot.residuals(model, WIDE, y, kind="fitted").collections[1].get_offsets()[:, 1]
    assert_allclose(marked, r[np.abs(r) > 3 * np.median(free) / 0.6745])


@pytest.mark.parametrize("model", [fr.Ridge, fr.BayesianRidge, fr.BayesianLinearRegression])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_coefficients_are_ranked_by_effect_per_standard_deviation(model, fit_intercept):
    X, y = regression(200, 50)
    X = X * np.geomspace(100, 0.1, 50)
    model = model(fit_intercept=fit_intercept).fit(X, y)
    summary = model.summary(X, y)

    def shown():
        return [int(tick.get_text()[1:]) for tick in plot.coefficients(summary).get_yticklabels()]

    assert shown() == np.argsort(-np.abs(model.coef_) * X.std(axis=0))[:40].tolist()
    del summary._column_std  # as in a summary that an earlier release stored
    assert shown() == np.argsort(-np.abs(model.coef_))[:40].tolist()


@pytest.mark.parametrize("draw", [plot.cv, plot.path])
def test_pictures_along_alpha_say_which_l1_ratio_they_show(draw):
    model = fr.ElasticNetCV(l1_ratio=[0.05, 0.95, 0.3], alphas=5).fit(X, Y)
    assert f"l1_ratio={model.l1_ratio_} " in draw(model).get_xlabel()
    assert "l1_ratio" not in draw(fr.LassoCV(alphas=5).fit(X, Y)).get_xlabel()


def test_columns_named_by_numbers_may_not_change_places():
    frame = pd.DataFrame(X, columns=range(2021, 2026))
    model, backwards = fr.LassoCV(alphas=5).fit(frame, Y), frame.iloc[:, ::-1]
    for draw in (lambda: plot.path(model, backwards), lambda: plot.residuals(model, backwards, Y)):
        with pytest.raises(ValueError, match="in the same order"):
            draw()


def test_labels_in_another_order_bring_one_warning():
    frame, y, w = pd.DataFrame(ONE), pd.Series(Y)[::-1], pd.Series(np.ones(60))[::-1]
    model = fr.LinearRegression().fit(frame, Y)
    for draw, name in [
        (lambda: plot.residuals(model, frame, y), "y"),
        (lambda: plot.fit(model, frame, y, band=None), "y"),
        (lambda: plot.fit(model, frame, Y, w), "sample_weight"),
    ]:
        with pytest.warns(UserWarning, match=f"^{name} has the same index as X") as caught:
            draw()
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda m, hide: plot.fit(m, hide(ONE), Y), "X"),
        (lambda m, hide: plot.fit(m, ONE, hide(Y)), "y"),
        (lambda m, hide: plot.fit(m, ONE, Y, hide(np.ones(60))), "sample_weight"),
        (lambda m, hide: plot.fit(m, ONE, Y, span=hide([0, 1])), "span"),
        (lambda m, hide: plot.residuals(m, hide(ONE), Y), "X"),
        (lambda m, hide: plot.residuals(m, ONE, hide(Y)), "y"),
        (lambda m, hide: plot.path(m, hide(ONE)), "X"),
        (lambda m, hide: plot.path(m, names=hide(["a"])), "names"),
        (lambda m, hide: plot.coefficients(m.summary(ONE, Y), hide(["x0"])), "names"),
    ],
)
def test_a_masked_entry_is_refused(draw, name):
    def hide(values):
        return np.ma.array(values, mask=np.arange(np.size(values)) == 0)

    with pytest.raises(ValueError, match=f"^{name} "):
        draw(fr.LassoCV(alphas=3).fit(ONE, Y), hide)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_the_axes_are_named_after_any_frame_and_series(frame):
    rows, y = frame({"dose": ONE[:, 0]}), pl.Series("effect", Y)
    ax = plot.fit(fr.LinearRegression().fit(rows, y), rows, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")


def test_a_smooth_is_drawn_with_the_band_of_its_predictions():
    frame = pd.DataFrame({"$x$": X[:, 0], "y": Y - Y.mean()})
    with pytest.warns(UserWarning, match="nothing fits the mean"):
        fit = fr.regress("y ~ 0 + s(`$x$`)", frame)
    ax = plot.effects(fit, "$x$", level=0.8)
    x, values = ax.lines[-1].get_data()
    assert_allclose(values, fit.predict({"$x$": x}))
    expected = fit.predict_interval({"$x$": x[[100]]}, 0.8, "mean")[0]
    assert np.ptp(band_at(ax, x[100])) == pytest.approx(np.ptp(expected), rel=0.02)
    assert "$x$" in words(ax)
    surface = fr.regress("y ~ s(a, b, k=4)", {"a": X[:, 0], "b": X[:, 1], "y": Y})
    assert plot.effects(surface, "s(a,b,k=4)").get_ylabel() == "b"
    with pytest.raises(ValueError, match=r"are: s\(a, b, k=4\)"):
        plot.effects(surface, "a")


def test_a_factors_effects_are_drawn_by_size_with_their_intervals():
    data = {"g": np.repeat(NAMES[:3], 2), "y": [3.0, 5, -1, 1, 1, 3]}
    ax = plot.effects(fr.regress("y ~ (1 | g)", data), "g")
    # The variances are 3 and 2, so each mean is shrunk by 3/4; the grand mean's variance is 4/3.
    half = stats.norm.ppf(0.975) * np.sqrt(3 / 4 + (3 / 4) ** 2 * 4 / 3)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, np.add.outer([-1.5, 0, 1.5], [-half, half]), rtol=1e-6)
    assert [label.get_text() for label in ax.get_yticklabels()][-1] == NAMES[0]
    assert NAMES[2] in words(ax)
    assert_allclose(
        plot.effects(fr.regress("y ~ 1 | g", data), "g").lines[-1].get_xdata(),
        [0, 2, 4],
        atol=1e-12,
    )


def test_a_groups_lines_share_a_colour_and_a_label():
    penalty = fr.penalties.GroupL1(["$b$", "a", "$b$", "c", "a"])
    ax = plot.path(fr.path(X, Y, penalty=penalty, alphas=9), labels=2)
    colours = [line.get_color() for line in ax.lines]
    assert colours[0] == colours[1] != colours[2] == colours[3]
    assert sorted(label.get_text() for label in ax.texts) == [r"\$b\$", "a"]


def test_a_backtest_is_drawn_with_its_band_and_recent_coverage():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    result = fr.backtest(fr.Ridge(), x[:, None], x + noise, start=50, step=5)
    ax = plot.backtest(result, level=0.8)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.predictions[50:])
    low, high = result.predict_interval(0.8)[-25:].T
    hits = (low <= (x + noise)[-25:]) & ((x + noise)[-25:] <= high)
    assert ax.child_axes[0].lines[0].get_ydata()[-1] == pytest.approx(hits.mean())
    ax.figure.canvas.draw()
