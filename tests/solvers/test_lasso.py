import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import conic_optimum, lasso_violation, objective, regression, weights_for
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg.losses import Squared
from fastreg.penalties import L1, L1L2, L2

shapes = pytest.mark.parametrize("shape", [(80, 10), (30, 60), (40, 900)], ids=str)


@shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [False, True])
def test_objective_is_that_of_converged_scikit_learn(shape, l1_ratio, fit_intercept, positive):
    (X, y), w = regression(*shape), weights_for(shape[0])
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "positive": positive}
    ours = fr.ElasticNet(0.2, **options).fit(X, y, w)
    theirs = linear_model.ElasticNet(0.2, tol=1e-13, max_iter=10**6, **options).fit(X, y, w)
    found, expected = (
        objective(X, y, m.coef_, m.intercept_, Squared(), L1L2(l1_ratio), 0.2, w)
        for m in (ours, theirs)
    )
    assert found == pytest.approx(expected, rel=1e-11)
    assert ((ours.coef_ != 0) == (theirs.coef_ != 0)).all()


@shapes
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_every_fit_on_a_path_is_optimal(shape, l1_ratio):
    X, y = regression(*shape)
    path = fr.path(X, y, penalty=L1L2(l1_ratio), alphas=40)
    assert path.alphas[0] == pytest.approx(np.abs((y - y.mean()) @ X).max() / len(y) / l1_ratio)
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    for alpha, fit in zip(path.alphas, path, strict=True):
        assert lasso_violation(X, y, fit.coef, fit.intercept, alpha, l1_ratio) < 1e-9
        expected = objective(X, y, fit.coef, fit.intercept, Squared(), L1L2(l1_ratio), alpha)
        assert fit.objective == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", ["riboflavin", "leukemia", "gasoline", "we8there"])
def test_paths_on_real_data_are_certified(shared, name, standardize):
    stored = np.load(shared / f"{name}.npz")
    X = stored["X"].astype(float) if "X" in stored else sparse.load_npz(shared / f"{name}.npz")
    y = stored["y"].astype(float)
    # A whole ridge path of thousands of columns would take a decomposition of many seconds.
    for penalty, alphas in ((L1(), 30), (L2(), [1e-2, 1e-5] if sparse.issparse(X) else 30)):
        path = fr.path(X, y, penalty=penalty, standardize=standardize, alphas=alphas)
        assert all(c.converged and c.gap < 1e-9 for c in path.certificates)
        if penalty == L1() and not standardize:
            for alpha, fit in zip(path.alphas, path, strict=True):
                assert lasso_violation(X, y, fit.coef, fit.intercept, alpha) < 1e-7


def test_a_support_too_large_for_a_gram_matrix_is_optimal():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 8_000), density=1e-3, format="csc", random_state=rng)
    y = X @ rng.standard_normal(8_000) + 0.1 * rng.standard_normal(20_000)
    model = fr.Lasso(2e-5).fit(X, y)
    assert np.count_nonzero(model.coef_) > 5_000
    assert lasso_violation(X, y, model.coef_, model.intercept_, 2e-5) < 1e-7


@shapes
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardize_equals_scaling_the_columns(shape, fit_intercept):
    (X, y), w = regression(*shape), weights_for(shape[0])
    spread = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal())
    ours = fr.ElasticNet(0.2, standardize=True, fit_intercept=fit_intercept).fit(X, y, w)
    theirs = linear_model.ElasticNet(0.2, fit_intercept=fit_intercept, tol=1e-14, max_iter=10**6)
    assert_allclose(ours.coef_ * spread, theirs.fit(X / spread, y, w).coef_, atol=1e-8)


def test_many_targets_are_separate_fits():
    X, y = regression()
    Y = np.column_stack([y, X[:, 4] + 1e6, np.zeros(len(y))])
    ours, theirs = fr.Lasso(0.1).fit(X, Y), linear_model.Lasso(0.1, tol=1e-14).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


def test_an_unfinished_fit_warns_and_its_gap_bounds_its_error():
    X, y = regression(100, 2000)
    with pytest.warns(ConvergenceWarning, match=r"not converged: optimality \d"):
        rough = fr.solve(X, y, penalty=L1(), alpha=0.01, max_iter=1)
    best = conic_optimum(X, y, fr.losses.Squared(), L1(), 0.01)
    assert not rough.certificate.converged
    assert 0 < 1 - best / rough.objective <= rough.certificate.gap


def test_verbose_shows_a_bar_over_alphas_and_folds(capsys):
    X, y = regression()
    fr.LassoCV(alphas=7, cv=3).fit(X, y)
    assert not capsys.readouterr().err
    fr.LassoCV(alphas=7, cv=3, verbose=True).fit(X, y)
    assert "28/28" in capsys.readouterr().err
    fr.RidgeCV(cv=4, verbose=True).fit(X, y)
    assert "15/15" in capsys.readouterr().err
    fr.path(X, y, alphas=9, verbose=True)
    assert "9/9" in capsys.readouterr().err


def test_the_units_of_a_constant_column_do_not_matter_when_standardising():
    X, y = regression()
    model = fr.Lasso(0.1, standardize=True, fit_intercept=False)
    ones, hundredths = (np.column_stack([X, np.full(60, unit)]) for unit in (1, 0.01))
    expected = model.fit(ones, y + 50).predict(ones)
    assert_allclose(model.fit(hundredths, y + 50).predict(hundredths), expected)


@pytest.mark.parametrize("offset", [0, 100])
def test_the_first_fit_of_a_default_grid_is_exactly_zero(offset):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(40, 300)) + offset, rng.normal(size=40)
        path = fr.path(X, y, max_nonzero=0)
        assert path.alphas == pytest.approx([np.abs((y - y.mean()) @ X).max() / 40], rel=1e-11)
        assert not path.coefs.any()
