"""The conversions of docs/migration.md. The textbook's are in test_scikit_learn.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from statsmodels.datasets import stackloss

import fastreg as fr
from fastreg.losses import Huber
from fastreg.penalties import L2

DATA = stackloss.load_pandas()
X, Y = DATA.exog.to_numpy(), DATA.endog.to_numpy()
WEIGHTS, FACTORS, LAMBDA = 1.0 + np.arange(21) % 3, np.array([4.0, 0.0, 1.0]), 0.7

# From R's glmnet 4.1-6, the intercept first:
#   coef(glmnet(X, y, alpha, lambda = 0.7, standardize, thresh = 1e-26, maxit = 1e7))
# "weighted" adds weights = WEIGHTS and penalty.factor = FACTORS; "origin", intercept = FALSE.
GLMNET = {
    (1, True, "plain"): [-45.018945811, 0.62724745069, 1.1679928829, 0],
    (1, True, "weighted"): [-46.358913531, 0.18893989924, 2.2798929365, 0.048409157335],
    (1, True, "origin"): [0, 0.70104195633, 0.92413598516, -0.51163247211],
    (1, False, "plain"): [-41.75324397, 0.73126391195, 1.1570526607, -0.10801882427],
    (1, False, "weighted"): [-43.334211474, 0.62146480912, 1.3758873991, -0.069444168247],
    (1, False, "origin"): [0, 0.8161151048, 0.96474386591, -0.602609216],
    (0, True, "plain"): [-41.449063679, 0.64544310548, 1.3211825137, -0.091567779884],
    (0, True, "weighted"): [-46.225509276, 0.45872691862, 1.7035070431, -0.0018270815274],
    (0, True, "origin"): [0, 0.74623020175, 1.1481274052, -0.5984689703],
    (0, False, "plain"): [-39.867476296, 0.72019625402, 1.2746836017, -0.15088128018],
    (0, False, "weighted"): [-40.314676246, 0.68644181967, 1.2583890453, -0.12120159412],
    (0, False, "origin"): [0, 0.79832100857, 1.1029026734, -0.62399832711],
    (0.3, True, "plain"): [-44.636291474, 0.63143750727, 1.276836499, -0.033979384575],
    (0.3, True, "weighted"): [-45.703886277, 0.39901118227, 1.8350202623, 0.0019757938819],
    (0.3, True, "origin"): [0, 0.73267388915, 1.0833036301, -0.57300059386],
    (0.3, False, "plain"): [-40.433413873, 0.72339459717, 1.2398704619, -0.13805114079],
    (0.3, False, "weighted"): [-41.216472425, 0.66704591567, 1.2934595557, -0.10574578285],
    (0.3, False, "origin"): [0, 0.8035855374, 1.0617312624, -0.6175974776],
}


@pytest.mark.parametrize(("mix", "standardize", "case"), GLMNET)
def test_the_conversion_gives_glmnets_coefficients(mix, standardize, case):
    w, factors = (WEIGHTS, FACTORS) if case == "weighted" else (np.ones(21), np.ones(3))
    intercept = case != "origin"
    s = np.sqrt(np.average((Y - intercept * np.average(Y, weights=w)) ** 2, weights=w))
    alpha = LAMBDA * (mix + (1 - mix) / s)
    options = {
        "fit_intercept": intercept,
        "standardize": standardize,
        "penalty_weights": factors / factors.mean(),
    }
    models = [fr.ElasticNet(alpha, l1_ratio=LAMBDA * mix / alpha, **options)]
    if mix == 1:
        models.append(fr.Lasso(LAMBDA, **options))
    if mix == 0:
        models.append(fr.Ridge(LAMBDA * w.sum() / s, **options))
    for model in models:
        model.fit(X, Y, w)
        found = np.append(model.intercept_, model.coef_)
        assert_allclose(found, GLMNET[mix, standardize, case], rtol=1e-8, atol=1e-10)


def test_the_textbook_elastic_net_has_two_lambdas():
    first, second, total = 200.0, 30.0, WEIGHTS.sum()
    alpha = (first / 2 + second) / total
    model = fr.ElasticNet(alpha, l1_ratio=first / (first + 2 * second)).fit(X, Y, WEIGHTS)
    pull = 2 * WEIGHTS * (Y - model.predict(X)) @ X - 2 * second * model.coef_
    active = model.coef_ != 0
    assert active.any()
    assert_allclose(pull[active], first * np.sign(model.coef_[active]))
    assert (np.abs(pull[~active]) <= first).all()


def test_svr_with_the_converted_c_is_the_same_fit():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = fr.EpsilonInsensitiveRegressor(0.5, alpha=0.03).fit(Z, Y)
    theirs = svm.SVR(kernel="linear", epsilon=0.5, C=1 / (0.03 * 21), tol=1e-9).fit(Z, Y)
    assert_allclose(ours.coef_, theirs.coef_[0], atol=1e-5)  # libsvm's kernel is float32


def test_huber_regressors_alpha_converts_through_its_scale():
    model = fr.HuberRegressor(alpha=3.0).fit(X, Y, WEIGHTS)
    alpha = 3.0 * model.scale_ / WEIGHTS.sum()
    fit = fr.solve(
        X, Y, loss=Huber(1.35), scale=model.scale_, penalty=L2(), alpha=alpha, sample_weight=WEIGHTS
    )
    assert_allclose(fit.coef, model.coef_, rtol=1e-7)
