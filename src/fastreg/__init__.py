"""Fast, exact, certified linear regression: one problem, a loss plus a penalty."""

from importlib.metadata import version as _version

from . import basis, losses, penalties
from ._certify.certificate import Certificate
from ._estimators.bayesian_ridge import BayesianRidge
from ._estimators.conformal import Conformal
from ._estimators.conjugate import BayesianLinearRegression
from ._estimators.corridor import EpsilonInsensitiveRegressor, MinimaxRegressor
from ._estimators.general import Regressor
from ._estimators.lasso import ElasticNet, Lasso
from ._estimators.least_squares import LinearRegression, Ridge
from ._estimators.multi_task import (
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from ._estimators.path_cv import ElasticNetCV, LassoCV, RegressorCV
from ._estimators.quantile import LADRegressor, QuantileRegressor
from ._estimators.quantile_cv import QuantileRegressorCV
from ._estimators.ridge_cv import RidgeCV
from ._estimators.robust import HuberRegressor, MMRegressor, StudentTRegressor
from ._functions.backtest import Backtest, backtest
from ._functions.config import show_config
from ._functions.fitting import path, solve
from ._functions.pinv import pinv
from ._functions.regress import regress
from ._functions.risk import Risk, risk
from ._functions.rolling import RollingFit, rolling
from ._functions.stability import Stability, stability
from ._functions.summary import summary
from ._functions.table import table
from ._inference.bayes.posterior import PosteriorSample
from ._inference.tables.summaries import Summaries
from ._inference.tables.summary import Contrast, Summary, WaldTest
from ._regress.comparison import Table
from ._regress.grouped import GroupedRegression
from ._regress.regression import Regression
from ._results import Path, Solution

__version__ = _version("fastreg")

__all__ = [
    "Backtest",
    "BayesianLinearRegression",
    "BayesianRidge",
    "Certificate",
    "Conformal",
    "Contrast",
    "ElasticNet",
    "ElasticNetCV",
    "EpsilonInsensitiveRegressor",
    "GroupedRegression",
    "HuberRegressor",
    "LADRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "MMRegressor",
    "MinimaxRegressor",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "Path",
    "PosteriorSample",
    "QuantileRegressor",
    "QuantileRegressorCV",
    "Regression",
    "Regressor",
    "RegressorCV",
    "Ridge",
    "RidgeCV",
    "Risk",
    "RollingFit",
    "Solution",
    "Stability",
    "StudentTRegressor",
    "Summaries",
    "Summary",
    "Table",
    "WaldTest",
    "backtest",
    "basis",
    "losses",
    "path",
    "penalties",
    "pinv",
    "regress",
    "risk",
    "rolling",
    "show_config",
    "solve",
    "stability",
    "summary",
    "table",
]
