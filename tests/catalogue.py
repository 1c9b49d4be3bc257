"""One configured instance of every estimator, for the suites that run over them all."""

import numpy as np
import pytest
from sklearn.base import clone

import fastreg as fr
from fastreg.losses import Expectile, Huber, Quantile
from fastreg.penalties import L1, L1L2, L2

UNPENALISED = {
    "LinearRegression": fr.LinearRegression(),
    "Huber-joint": fr.HuberRegressor(alpha=0),
    "Huber-mad": fr.HuberRegressor(alpha=0, scale="mad"),
    "Huber-fixed": fr.HuberRegressor(alpha=0, scale=1.0),
    "LAD": fr.LADRegressor(),
    "Quantile": fr.QuantileRegressor(quantile=0.3, alpha=0),
    "Epsilon-0": fr.EpsilonInsensitiveRegressor(0.0),
    "Minimax": fr.MinimaxRegressor(),
    "StudentT": fr.StudentTRegressor(),
    "StudentT-4": fr.StudentTRegressor(4),
    "MM": fr.MMRegressor(n_subsamples=60),
    "Expectile": fr.Regressor(Expectile(0.8)),
}
PENALISED = {
    "Ridge": fr.Ridge(3.0),
    "Ridge-standardized": fr.Ridge(3.0, standardize=True),
    "NonNegative": fr.LinearRegression(positive=True),
    "Lasso": fr.Lasso(0.1),
    "ElasticNet": fr.ElasticNet(0.1, standardize=True),
    "Huber": fr.HuberRegressor(alpha=1.0),
    "Quantile-lasso": fr.QuantileRegressor(quantile=0.7, alpha=0.03),
    "Quantiles": fr.QuantileRegressor(quantile=[0.23, 0.51, 0.81], alpha=0.01),
    "Epsilon": fr.EpsilonInsensitiveRegressor(0.3, 0.05),
    "Huber-lasso": fr.Regressor(Huber(), L1(), 0.1, scale="mad"),
    "BayesianRidge": fr.BayesianRidge(),
    "Bayesian": fr.BayesianLinearRegression(prior_precision=3.0),
    "Quantile-ridge": fr.Regressor(Quantile(0.4), L2(), 0.1),
}
CROSS_VALIDATED = {
    "RidgeCV-loo": fr.RidgeCV(),
    "RidgeCV": fr.RidgeCV(cv=3),
    "LassoCV": fr.LassoCV(alphas=8, cv=3),
    "ElasticNetCV": fr.ElasticNetCV(l1_ratio=[0.3, 0.9], alphas=5, cv=3),
    "QuantileRegressorCV": fr.QuantileRegressorCV(alphas=5, cv=3),
    "RegressorCV": fr.RegressorCV(Huber(), L1L2(), alphas=5, cv=3),
}
PLAIN = UNPENALISED | PENALISED
EVERY = PLAIN | CROSS_VALIDATED


def over(estimators, without=()):
    names = [name for name in estimators if name not in without]
    return pytest.mark.parametrize("model", [estimators[name] for name in names], ids=names)


def fitted(model, *data, **options):
    return clone(model).fit(*data, **options)


def parameters(model):
    return np.append(model.coef_, model.intercept_)
