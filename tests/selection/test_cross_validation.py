"""Every curve against a plain loop of separate fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import conic_optimum, loss_value, regression, weights_for
from scipy import sparse, stats
from sklearn import config_context, linear_model, metrics
from sklearn import model_selection as selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr
from fastreg.losses import Expectile, Huber, Quantile
from fastreg.penalties import L1, L2

N = 60
GROUPS = np.arange(N) % 7
SPLITTERS = {
    "in order": selection.KFold(4),
    "shuffled": selection.KFold(3, shuffle=True, random_state=0),
    "overlapping": selection.ShuffleSplit(3, test_size=0.4, random_state=0),
    "grouped": selection.GroupKFold(3),
    "time": selection.TimeSeriesSplit(3),
    "time with a gap": selection.TimeSeriesSplit(3, gap=2),
    "one set": selection.PredefinedSplit(np.where(np.arange(N) < 20, 0, -1)),
    "resampled": [(np.arange(80) // 2, np.arange(40, N)), (np.arange(20, N), np.arange(20))],
}
splitters = pytest.mark.parametrize("name", SPLITTERS)
widths = pytest.mark.parametrize("p", [5, 300], ids=["tall", "wide"])
ALPHAS = np.array([30, 3, 0.3, 0.03, 0.003])


def splits_of(name):
    groups = GROUPS if name == "grouped" else None
    return list(selection.check_cv(SPLITTERS[name]).split(np.zeros(N), groups=groups)), groups


def loop(make, alphas, X, y, w, splits, score):
    """Scores of shape (alphas, folds)."""
    return np.array([
        [score(y[b], make(alpha).fit(X[a], y[a], w[a]).predict(X[b]), sample_weight=w[b])
         for a, b in splits]
        for alpha in alphas
    ])  # fmt: skip


def standard_errors(scores, splits, w):
    """Scale the scores' scatter by what theory gives for means of independent rows."""
    if len(splits) == 1:
        return np.nan
    shares = np.array([np.bincount(test, w[test], N) / w[test].sum() for _, test in splits])
    covariance = shares @ shares.T
    of_mean, of_one = covariance.mean(), covariance.diagonal().mean()
    return np.sqrt(scores.var(axis=1) * of_mean / (of_one - of_mean))


def scikit_lasso(alpha, X, y, w, standardize):
    """A function that predicts."""
    scale = StandardScaler().fit(X, sample_weight=w).scale_ if standardize else 1
    model = linear_model.Lasso(alpha, tol=1e-14, max_iter=10**6).fit(X / scale, y, w)
    return lambda rows: model.predict(rows / scale)


def assert_curve(model, scores, splits, w):
    assert_allclose(model.cv_mean_, scores.mean(axis=1), rtol=1e-8)
    assert_allclose(model.cv_stderr_, standard_errors(scores, splits, w), rtol=1e-7)
    chosen = scores[model.cv_alphas_ == model.alpha_].mean()
    assert chosen == pytest.approx(scores.mean(axis=1).min(), rel=1e-12)


@splitters
@widths
@pytest.mark.parametrize("standardize", [False, True])
def test_lasso_curve(name, p, standardize):
    (X, y), w, (splits, groups) = regression(N, p), weights_for(N), splits_of(name)
    model = fr.LassoCV(alphas=5, cv=SPLITTERS[name], standardize=standardize).fit(X, y, w, groups)
    errors = loop(
        lambda alpha: fr.Lasso(alpha, standardize=standardize),
        model.cv_alphas_, X, y, w, splits, metrics.mean_squared_error,
    )  # fmt: skip
    assert_curve(model, errors, splits, w)
    assert_allclose(model.mse_path_, errors.squeeze(), rtol=1e-8)
    assert_allclose(
        model.predict(X), scikit_lasso(model.alpha_, X, y, w, standardize)(X), atol=1e-8
    )


@splitters
@widths
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_ridge_curve_with_two_targets(name, p, scoring):
    (X, y), w, (splits, groups) = regression(N, p), weights_for(N), splits_of(name)
    Y = np.column_stack([y, np.sin(y) + X[:, 0]])
    model = fr.RidgeCV(ALPHAS[::-1], cv=SPLITTERS[name], scoring=scoring).fit(X, Y, w, groups)
    score = metrics.mean_absolute_error if scoring else metrics.r2_score
    scores = loop(linear_model.Ridge, ALPHAS, X, Y, w, splits, score)
    assert_curve(model, scores if scoring else -scores, splits, w)
    assert_allclose(model.coef_, linear_model.Ridge(model.alpha_).fit(X, Y, w).coef_, atol=1e-9)


@pytest.mark.parametrize("loss", [Huber(0.5), Quantile(0.8), Expectile(0.2)], ids=repr)
@pytest.mark.parametrize("penalty", [L1(), L2()], ids=repr)
@pytest.mark.parametrize("name", ["grouped", "time"])
def test_regressor_curve_is_the_held_out_loss(loss, penalty, name):
    (X, y), w, (splits, groups) = regression(N, df=2), weights_for(N), splits_of(name)
    model = fr.RegressorCV(loss, penalty, alphas=4, cv=SPLITTERS[name]).fit(X, y, w, groups)

    def score(y, predicted, sample_weight):
        return np.average(loss_value(loss, y - predicted), weights=sample_weight)

    scores = loop(
        lambda a: fr.Regressor(loss, penalty, a), model.cv_alphas_, X, y, w, splits, score
    )
    assert_curve(model, scores, splits, w)
    assert model.objective_ == pytest.approx(conic_optimum(X, y, loss, penalty, model.alpha_, w))


@widths
@pytest.mark.parametrize("weightless", [slice(0), slice(5, 20), slice(-9, None)])
@pytest.mark.parametrize("estimator", [fr.LassoCV, fr.RidgeCV])
def test_a_number_of_folds_means_the_splits_of_kfold(estimator, weightless, p):
    (X, y), w = regression(N, p), weights_for(N)
    w[weightless] = 0
    counted, listed = (
        estimator(alphas=ALPHAS, cv=cv).fit(X, y, w)
        for cv in (7, list(selection.KFold(7).split(X)))
    )
    assert_allclose(counted.cv_mean_, listed.cv_mean_, rtol=1e-12)


def test_a_fold_that_holds_all_the_weight_is_refused():
    with pytest.raises(ValueError, match="split 1 has no training row of positive weight"):
        fr.LassoCV(cv=3).fit(*regression(N), np.arange(N) // 20 == 1)


def test_a_mad_scale_does_not_reward_overfitting():
    X, y = regression(N, 45, df=2)
    model = fr.RegressorCV(Huber(), scale="mad", alphas=12).fit(X, y)
    assert model.cv_mean_[-1] > 1.5 * model.cv_mean_.min()
    assert np.count_nonzero(model.coef_) < 35


def test_a_near_perfect_fit_keeps_its_digits():
    X, w = regression(N)[0], np.ones(N)
    y = X.sum(axis=1) + 1e-5 * np.random.default_rng(0).standard_normal(N)
    model = fr.LassoCV(alphas=[1e-5, 1e-7], cv=4).fit(X, y)
    splits = splits_of("in order")[0]
    errors = loop(fr.Lasso, [1e-5, 1e-7], X, y, w, splits, metrics.mean_squared_error)
    assert_curve(model, errors, splits, w)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("p", [6, 59, 60, 90])
@pytest.mark.parametrize("kind", ["plain", "standardize", "free", "bounds"])
def test_leave_one_out_equals_n_refits(storage, fit_intercept, p, kind):
    (X, y), w, alphas = regression(N, p), weights_for(N), [100, 1, 1e-5 if p == 6 else 0.01]
    X[:, 0], X[:, 2], X[:, 3] = np.arange(N) == 5, 1, X[:, 4]  # one row's own, constant, twin
    options = {"fit_intercept": fit_intercept} | {
        "plain": {},
        "standardize": {"standardize": True},
        "free": {"penalty_weights": np.append([0, 0], np.arange(1, p - 1))},
        "bounds": {"bounds": (0, None)},
    }[kind]
    model = fr.RidgeCV(alphas, store_cv_results=True, **options).fit(storage(X), y, w)
    errors = np.array([
        [(y[b] - fr.Ridge(alpha, **options).fit(X[a], y[a], w[a]).predict(X[b]))[0] ** 2
         for alpha in alphas]
        for a, b in selection.LeaveOneOut().split(X)
    ])  # fmt: skip
    assert_allclose(model.cv_mean_, np.average(errors, axis=0, weights=w), rtol=1e-8)
    assert_allclose(np.sqrt(model.cv_results_), np.sqrt(errors * w[:, None]), rtol=1e-7, atol=1e-8)


def test_leave_one_out_stderr_is_over_the_rows():
    model = fr.RidgeCV([10, 1], store_cv_results=True).fit(*regression(N))
    assert_allclose(model.cv_stderr_, stats.sem(model.cv_results_))


@widths
@pytest.mark.parametrize("scoring", [None, "r2"])
@pytest.mark.parametrize("per_target", [False, True])
def test_leave_one_out_selects_as_scikit_learn(p, scoring, per_target):
    (X, y), w = regression(N, p), weights_for(N)
    Y = np.column_stack([y, np.cos(100 * y)])
    ours, theirs = (
        library.RidgeCV(
            [1, 1e3, 0.1, 30], scoring=scoring, alpha_per_target=per_target, store_cv_results=True
        ).fit(X, Y, w)
        for library in (fr, linear_model)
    )
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9)


@pytest.mark.current_peer
def test_elastic_net_selects_as_scikit_learn():
    (X, y), w = regression(N, 12), weights_for(N)
    ours, theirs = (
        library.ElasticNetCV(l1_ratio=[0.2, 1, 0.7], alphas=9, tol=1e-12).fit(X, y, w)
        for library in (fr, linear_model)
    )
    for name in ("alpha_", "l1_ratio_", "alphas_", "mse_path_", "coef_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    assert_allclose(ours.cv_mean_, theirs.mse_path_[1].mean(axis=1), rtol=1e-7)


@pytest.mark.parametrize("model", [fr.LassoCV(), fr.RidgeCV(np.geomspace(0.01, 1e3, 30))])
def test_the_one_standard_error_rule_takes_the_largest_alpha_within_reach(model):
    model.set_params(rule="1se").fit(*regression(N, 20))
    best = model.cv_mean_.argmin()
    within = model.cv_mean_ <= model.cv_mean_[best] + model.cv_stderr_[best]
    assert model.alpha_ == model.cv_alphas_[within].max() > model.cv_alphas_[best]
    assert_allclose(model.coef_, model.path_.coefs[within.argmax()])
    assert_allclose(model.path_.alphas, model.cv_alphas_)


@pytest.mark.parametrize("estimator", [fr.LassoCV, fr.RidgeCV, fr.ElasticNetCV])
def test_groups_reach_the_splitter_through_a_pipeline(estimator):
    X, y = regression(N)
    expected = estimator(cv=splits_of("grouped")[0]).fit(StandardScaler().fit_transform(X), y)
    pipeline = make_pipeline(StandardScaler(), estimator(cv=selection.GroupKFold(3)))
    pipeline.fit(X, y, **{f"{estimator.__name__.lower()}__groups": GROUPS})
    assert_allclose(pipeline[-1].cv_mean_, expected.cv_mean_)
    with config_context(enable_metadata_routing=True):
        pipeline.fit(X, y, groups=GROUPS)
    assert_allclose(pipeline[-1].cv_mean_, expected.cv_mean_)


def test_a_callable_scorer_sees_the_frame_and_a_fitted_ridge():
    X, y = regression(N)

    def scorer(ridge, frame, y):
        return -np.abs(y - ridge.predict(frame))[frame["a"] > 0].mean()

    frame = pd.DataFrame(X, columns=list("abcde"))
    ours, theirs = (lib.RidgeCV(cv=3, scoring=scorer).fit(frame, y) for lib in (fr, linear_model))
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_a_scorer_that_takes_no_weights_is_used_without_them():
    (X, y), w, options = regression(N), weights_for(N), {"cv": 3, "scoring": "neg_max_error"}
    with pytest.warns(UserWarning, match="scoring takes no sample_weight"):
        ours = fr.RidgeCV(**options).fit(X, y, w)
    assert ours.best_score_ == pytest.approx(
        linear_model.RidgeCV(**options).fit(X, y, w).best_score_
    )


@pytest.mark.parametrize("shape", [(20, 19), (20, 30), (60, 400)], ids=str)
@pytest.mark.parametrize("entry", [1e2, 1e4, 1e6, 1e9])
def test_leaving_out_the_one_row_that_carries_a_huge_column(shape, entry):
    (X, y), alphas = regression(*shape), [100, 10, 1, 0.1]
    X[:, 0] = 0
    others = np.arange(len(y)) != 2
    peers = [linear_model.Ridge(alpha).fit(X[others], y[others]) for alpha in alphas]
    expected = [(y[2] - peer.predict(X[2:3])[0]) ** 2 for peer in peers]
    X[2, 0] = entry
    model = fr.RidgeCV(alphas, store_cv_results=True).fit(X, y)
    assert_allclose(model.cv_results_[2], expected, rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-90, 1e78])
@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("targets", [1, 2])
def test_standard_errors_follow_the_unit_of_y(unit, cv, targets):
    X, y = regression(N)
    Y = np.column_stack([y, 1e3 * y[::-1]][:targets])
    model = fr.RidgeCV([0.1, 10, 30, 1e3], cv=cv, scoring=cv and "neg_mean_squared_error")
    expected = model.fit(X, Y).cv_stderr_
    assert_allclose(model.fit(X, Y * unit).cv_stderr_ / unit**2, expected, rtol=1e-10)


SEARCHES = [fr.LassoCV, fr.ElasticNetCV, fr.RidgeCV, fr.RegressorCV]


@pytest.mark.parametrize("estimator", SEARCHES)
def test_holding_rows_out_again_leaves_the_standard_error(estimator):
    X, y = regression(N)
    splits = list(selection.KFold(7).split(X))
    once, thrice = (estimator(alphas=ALPHAS, cv=splits * k).fit(X, y) for k in (1, 3))
    assert_allclose(thrice.cv_stderr_, once.cv_stderr_, rtol=1e-9)
    assert np.isnan(estimator(alphas=ALPHAS, cv=splits[:1] * 3).fit(X, y).cv_stderr_).all()
    with pytest.raises(ValueError, match="hold out different rows"):
        estimator(alphas=ALPHAS, cv=splits[:1] * 3, rule="1se").fit(X, y)


@pytest.mark.parametrize(
    "cv",
    [
        selection.RepeatedKFold(n_splits=5, n_repeats=20, random_state=0),
        selection.ShuffleSplit(100, test_size=0.1, random_state=0),
        selection.ShuffleSplit(100, test_size=0.5, random_state=0),
    ],
    ids=["repeated", "small sets", "large sets"],
)
def test_many_overlapping_splits_give_the_standard_error_over_the_rows(cv):
    """The fit is the mean, so that a row's error hardly depends on the split."""
    X, y = regression(1000, 2)
    model = fr.LassoCV(alphas=[1e6], cv=cv).fit(X, y)
    assert_allclose(model.cv_stderr_, stats.sem((y - y.mean()) ** 2), rtol=0.2)


@pytest.mark.parametrize("test", [np.arange(40, N), np.arange(N) >= 40], ids=["numbers", "flags"])
def test_a_split_with_masked_entries_is_refused(test):
    split = np.arange(40), np.ma.array(test, mask=np.arange(len(test)) == 3)
    with pytest.raises(ValueError, match=r"cv's split 0 .* masked"):
        fr.LassoCV(cv=[split]).fit(*regression(N))
