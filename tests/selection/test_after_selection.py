"""The relaxed lasso, stability selection and debiased errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import least_norm_fit, regression, weights_for
from scipy import signal, sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import fastreg as fr
from fastreg._data.storage.sparse import SparseStorage
from fastreg.losses import Huber, Quantile
from fastreg.penalties import L2, MCP, GroupL1

pytestmark = pytest.mark.filterwarnings("error")

GAMMAS, TRUE = np.array([1, 0.75, 0.5, 0.25, 0]), [10, 130, 250, 400]


def simulated(seed, n=100, p=500):
    """Correlations of 0.5^|i−j|, and four effects that lie apart."""
    rng, coef = np.random.default_rng(seed), np.zeros(p)
    X = rng.normal(size=(n, p)) * np.append(1, np.full(p - 1, 0.75**0.5))
    X, coef[TRUE] = signal.lfilter([1], [1, -0.5], X), [1, -1, 1.5, -2]
    return X, X @ coef + rng.normal(size=n), coef


def relaxed(X, y, w, alpha, l1_ratio):
    """The intercept and the coefficients for each gamma."""
    net = linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6).fit(X, y, w)
    refit, used = np.zeros(X.shape[1] + 1), np.flatnonzero(net.coef_)
    refit[1 + used], refit[0] = least_norm_fit(X[:, used], y, w)
    return np.outer(GAMMAS, np.append(net.intercept_, net.coef_)) + np.outer(1 - GAMMAS, refit)


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize(("shape", "l1_ratio"), [((80, 12), 1), ((24, 60), 1), ((24, 60), 0.2)])
def test_a_relaxed_fit_is_that_of_a_plain_loop(shape, l1_ratio, rule):
    (X, y), w = regression(*shape), weights_for(shape[0])
    options = {"alphas": 9, "eps": 0.02, "cv": 4, "relax": True, "rule": rule}
    model = (
        fr.LassoCV(**options) if l1_ratio == 1 else fr.ElasticNetCV(l1_ratio=l1_ratio, **options)
    )
    model.fit(X, y, w)
    errors = np.empty((4, 9, 5))
    for own, (train, test) in zip(errors, KFold(4).split(X), strict=True):
        for k, alpha in enumerate(model.alphas_):
            fits = relaxed(X[train], y[train], w[train], alpha, l1_ratio)
            own[k] = np.average((y[test] - fits[:, :1] - fits[:, 1:] @ X[test].T) ** 2, 1, w[test])
    mean, stderr = errors.mean(axis=0), errors.std(axis=0, ddof=1) / 2
    bar = mean.min() + 1e-9 + (rule == "1se") * stderr.flat[mean.argmin()]
    k, j = np.argwhere(mean <= bar)[0]
    assert (model.alpha_, model.gamma_) == (model.alphas_[k], GAMMAS[j])
    assert_allclose(model.mse_path_, errors[:, :, j].T, rtol=1e-6)
    assert_allclose(model.cv_mean_, mean[:, j], rtol=1e-6)
    expected = relaxed(X, y, w, model.alpha_, l1_ratio)[j]
    assert_allclose(np.append(model.intercept_, model.coef_), expected, atol=1e-6)
    assert_allclose(model.summary(X, y, w).coef, expected, atol=1e-6)


def test_ties_take_the_largest_alpha_and_gamma_and_bounds_hold():
    X, y = regression()
    empty = fr.LassoCV(alphas=[1e3, 1e4], relax=True).fit(X, y)
    assert (empty.alpha_, empty.gamma_) == (1e4, 1)
    one = fr.LassoCV(alphas=[3.0, 2.0, 1.0], relax=True).fit(X[:, :1], 10 * X[:, 0] + np.sin(y))
    assert (one.alpha_, one.gamma_) == (3, 0)
    bounded = fr.LassoCV(relax=True, bounds=(0, 1)).fit(sparse.csr_array(X), y)
    assert (bounded.coef_.min(), bounded.coef_.max()) == pytest.approx((0, 1))


def test_each_half_chooses_the_first_columns_to_enter_its_path():
    X, y = regression(40, 30)
    found = fr.stability(X, y, n_selected=4, n_pairs=3, random_state=np.random.default_rng(5))
    counts = np.zeros(30)
    for seed in np.random.default_rng(5).integers(2**63, size=3):
        for rows in np.random.default_rng(seed).permutation(40).reshape(2, 20):
            centred = X[rows] - X[rows].mean(axis=0), y[rows] - y[rows].mean()
            top = np.abs(centred[1] @ centred[0]).max() / 20
            alphas = np.geomspace(top, top / 1e3, 100)[1:40]
            sizes = np.abs(
                linear_model.lasso_path(*centred, alphas=alphas, tol=1e-12, max_iter=10**5)[1]
            )
            entry = np.where(sizes.any(axis=1), (sizes > 0).argmax(axis=1), 38)
            counts[np.lexsort((-sizes[np.arange(30), entry], entry))[:4]] += 1
    assert_allclose(found.frequencies, counts / 6)


@pytest.mark.parametrize("shape", [(300, 40), (80, 900)])
@pytest.mark.parametrize(
    "options",
    [{}, {"loss": Huber(1.0)}, {"loss": Quantile(0.3)}, {"penalty": MCP()}, {"standardize": True}],
)
def test_halves_of_a_sparse_x_choose_what_dense_ones_do(shape, options):
    rng = np.random.default_rng(1)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.15)
    X[:, 0] = 1e7 + rng.normal(size=len(X))
    X[1:, 1] = 5 + rng.normal(size=len(X) - 1)
    y = X[:, :6] @ np.arange(1, 7) + rng.normal(size=len(X))
    options = options | {"n_selected": 5, "n_pairs": 3, "sample_weight": rng.random(len(X))}
    dense = fr.stability(X, y, **options).frequencies
    assert_allclose(fr.stability(sparse.csr_array(X), y, **options).frequencies, dense)


def test_no_half_of_a_sparse_x_is_copied(monkeypatch):
    X, shapes = sparse.random_array((400, 8000), density=0.03, format="csr", rng=0), []
    made = SparseStorage.__init__
    monkeypatch.setattr(
        SparseStorage, "__init__", lambda s, X: shapes.append(X.shape) or made(s, X)
    )
    assert fr.stability(X, X[:, :5] @ np.full(5, 9.0), n_selected=3, n_pairs=2).frequencies.any()
    assert shapes[0] == X.shape
    assert max(n * p for n, p in shapes[1:]) < 400 * 8000 / 10


def test_stability_selection_keeps_its_bound_and_finds_the_effects():
    chosen = [
        fr.stability(*simulated(seed)[:2], n_selected=12, n_pairs=20).selected()
        for seed in range(6)
    ]
    assert np.mean([len(np.setdiff1d(own, TRUE)) for own in chosen]) <= 1
    assert np.mean([len(np.intersect1d(own, TRUE)) for own in chosen]) >= 3


def test_stability_takes_frames_groups_and_other_losses_and_refuses_what_it_cannot_bound():
    X, y = regression(60, 12)
    frame, options = pd.DataFrame(X, columns=list("abcdefghijkl")), {"n_selected": 6, "n_pairs": 3}
    found = fr.stability(frame, y, loss=Huber(), penalty=GroupL1(np.arange(12) // 3), **options)
    found = pickle.loads(pickle.dumps(found))
    assert [found.feature_names[j] for j in found.selected(3)] == list("abcdef")
    with pytest.raises(ValueError, match="above 1: raise it to 3, or lower n_selected to 3"):
        found.selected()
    with pytest.raises(ValueError, match="drops no column"):
        fr.stability(X, y, penalty=L2(), **options)
    with pytest.raises(ValueError, match="only 12 columns"):
        fr.stability(X, y, n_selected=13)


@pytest.mark.slow
def test_debiased_intervals_cover():
    covered = []
    for seed in range(40):
        X, y, coef = simulated(seed)
        low, high = (
            fr.LassoCV(alphas=30, eps=0.02).fit(X, y).summary(X, y, cov="debiased").conf_int()[1:].T
        )
        covered.append((low <= coef) & (coef <= high))
    assert 0.9 < np.mean(covered) < 0.99
    assert np.mean(covered, axis=0)[TRUE].mean() > 0.8


@pytest.mark.parametrize("shape", [(50, 8), (30, 45)], ids=str)
def test_debiased_coefficients_and_errors_follow_their_definition(shape):
    (X, y), (n, p), w = regression(*shape), shape, weights_for(shape[0])
    model = fr.Lasso(0.2).fit(X, y, w)
    summary, roots = model.summary(X, y, w, cov="debiased"), np.sqrt(w / w.mean())
    centred = (X - np.average(X, axis=0, weights=w)) * roots[:, None]
    Z, r = centred / np.sqrt((centred**2).mean(axis=0)), (y - model.predict(X)) * roots
    df = n - np.count_nonzero(model.coef_) - 1
    nodewise = linear_model.Lasso(
        0.25 * np.sqrt(2 * np.log(p) / n), fit_intercept=False, tol=1e-12, max_iter=10**5
    )
    for j in range(p):
        z = Z[:, j] - nodewise.fit(np.delete(Z, j, 1), Z[:, j]).predict(np.delete(Z, j, 1))
        assert summary.coef[j + 1] == pytest.approx(
            model.coef_[j] + z @ r / (z @ centred[:, j]), abs=1e-7
        )
        assert summary.stderr[j + 1] == pytest.approx(
            np.sqrt(r @ r / df * (z @ z)) / (z @ centred[:, j])
        )
    assert summary.df == df


def test_debiasing_marks_what_is_not_estimable_and_refuses_other_fits():
    X, y = regression()
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(y=y, f=np.arange(60) % 3, one=1.0)
    fit = fr.regress("y ~ a + b + one + C(f)", frame, estimator=fr.Lasso(0.05), cov="debiased")
    assert fit.stderr.notna().tolist() == [False, True, True, False, False, False, False]
    for model in (fr.Ridge(), fr.LinearRegression(), fr.Lasso(0.1, positive=True)):
        with pytest.raises(ValueError, match="is for a lasso"):
            model.fit(X, y).summary(X, y, cov="debiased")
    with pytest.raises(ValueError, match="not the data"):
        fr.Lasso(0.1).fit(X, y).summary(X, y[::-1], cov="debiased")


def test_stability_goes_on_past_an_effect_that_dwarfs_the_others():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 50))
    y = 2 * X[:, 0] - 2 * X[:, 1] + 5000 * X[:, 2] + rng.normal(size=200)
    found = fr.stability(X, y, n_selected=4, n_pairs=5)
    assert found.frequencies.sum() == pytest.approx(4)
    assert found.frequencies[:3].tolist() == [1, 1, 1]


def test_copies_of_a_column_in_a_wide_x_get_no_debiased_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 100))
    X[:, 5], X[:, 9] = -3 * X[:, 0], 1
    y = 2 * X[:, 0] + rng.normal(size=50)
    table = fr.Lasso(0.3).fit(X, y).summary(X, y, cov="debiased")
    assert np.flatnonzero(np.isnan(table.stderr[1:])).tolist() == [0, 5, 9]
