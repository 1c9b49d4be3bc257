"""Each workload: its data, fastreg's call, and the measure of accuracy that peers must match.

An objective takes a row for each alpha or quantile, the intercept and then the coefficients, or
for a cross-validation its curve. Standard errors and posterior means are compared as curves are.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import datasets
import numpy as np
from datasets import diamonds, gaussian, scattered
from peers import FOLDS, GROUP_SIZE, HUBER_DELTA, JUDGED_ALPHAS, L1_RATIOS, MCP_GAMMA

import fastreg as fr

QUANTILES = np.linspace(0.05, 0.95, 19)


@dataclass
class Job:
    X: Any
    y: np.ndarray
    alphas: np.ndarray
    """Or quantiles."""


@dataclass
class Workload:
    name: str
    target: float
    data: Callable[[], tuple]
    fit: Callable[[Job], np.ndarray]
    objective: Callable[[Job, np.ndarray], np.ndarray]
    grid: Callable[[Any, np.ndarray], np.ndarray] = field(default=lambda X, y: np.array([0.5]))
    accuracy: float = 1e-6
    grams: float = 0
    """The flops that the job needs, in Gram matrices of the shorter side."""

    def job(self, **options):
        X, y = self.data(**options)
        return Job(X, y, self.grid(X, y))


def estimator(make):
    def fit(job):
        model = make(job).fit(job.X, job.y)
        coefs = model.coef_.reshape(-1, job.X.shape[1])
        return np.broadcast_to(model.intercept_, len(coefs)), coefs

    return fit


def lasso_grid(ratio, count=100, duals=lambda y: y - y.mean()):
    def grid(X, y):
        top = np.abs(duals(y) @ X).max() / len(y)
        return np.geomspace(top * ratio, top, count)[::-1].copy()

    return grid


def ridge_grid(count, top=1e6, bottom=1e-2):
    return lambda X, y: np.geomspace(top, bottom, count)


def residuals(job, fits):
    used = np.flatnonzero(fits[:, 1:].any(axis=0))
    return job.y.reshape(len(job.y), -1) - fits[:, 0] - job.X[:, used] @ fits[:, 1 + used].T


def squared(job, fits):
    return (residuals(job, fits) ** 2).mean(axis=0) / 2


def lasso(job, fits):
    return squared(job, fits) + job.alphas * np.abs(fits[:, 1:]).sum(axis=1)


def with_l1(loss):
    return lambda job, fits: (
        loss.value(residuals(job, fits)).mean(axis=0) + job.alphas * np.abs(fits[:, 1:]).sum(axis=1)
    )


def l1_path(name, target, data, loss, ratio, count):
    """A workload for the path of a loss other than the squared one."""

    def fit(job):
        path = fr.path(job.X, job.y, loss=loss, penalty=fr.penalties.L1(), alphas=job.alphas)
        return path.intercepts, path.coefs

    def duals(y):
        return loss.derivative(y - fr.solve(np.zeros((len(y), 1)), y, loss=loss).intercept)

    return Workload(name, target, data, fit, with_l1(loss), lasso_grid(ratio, count, duals))


def _group_norms(rows):
    return np.linalg.norm(rows.reshape(*rows.shape[:-1], -1, GROUP_SIZE), axis=-1)


def group_grid(X, y):
    top = _group_norms((y - y.mean()) @ X).max() / len(y) / GROUP_SIZE**0.5
    return np.geomspace(top, top / 100, 100)


def group_path(job):
    penalty = fr.penalties.GroupL1(np.arange(job.X.shape[1]) // GROUP_SIZE)
    path = fr.path(job.X, job.y, penalty=penalty, alphas=job.alphas)
    return path.intercepts, path.coefs


def group_lasso(job, fits):
    return squared(job, fits) + job.alphas * GROUP_SIZE**0.5 * _group_norms(fits[:, 1:]).sum(axis=1)


def task_grid(X, Y):
    return np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1).max(keepdims=True) / len(Y) / 8


def multitask(job, fits):
    return squared(job, fits).sum() + job.alphas * np.linalg.norm(fits[:, 1:], axis=0).sum()


def mcp_path(job):
    path = fr.path(job.X, job.y, penalty=fr.penalties.MCP(MCP_GAMMA), alphas=job.alphas)
    return path.intercepts, path.coefs


def summed_mcp(job, fits):
    t = np.minimum(np.abs(fits[:, 1:]), MCP_GAMMA * job.alphas[:, None])
    penalties = job.alphas * t.sum(axis=1) - (t**2).sum(axis=1) / (2 * MCP_GAMMA)
    return (squared(job, fits) + penalties).sum()


def curve(job, scores):
    return scores


def huber(job, fits):
    """At the scale that fastreg finds, which makes the fits of all MAD-scaled peers comparable."""
    threshold = 1.345 * mad_huber(job).fit(job.X, job.y).scale_
    size = np.abs(residuals(job, fits))
    return np.where(size < threshold, size**2 / 2, threshold * (size - threshold / 2)).mean(axis=0)


def bisquare(job, fits):
    """At the scale that fastreg finds."""
    scale = fr.MMRegressor().fit(job.X, job.y).scale_
    return fr.losses.Bisquare().value(residuals(job, fits) / scale).mean(axis=0)


def pinball(job, fits):
    r = residuals(job, fits)
    return np.maximum(job.alphas * r, (job.alphas - 1) * r).mean(axis=0)


def tube(job, fits):
    excess = np.maximum(np.abs(residuals(job, fits)) - 1, 0)
    return excess.mean(axis=0) + (fits[:, 1:] ** 2).sum(axis=1) / (2 * len(job.y))


def widest(job, fits):
    return np.abs(residuals(job, fits)).max(axis=0)


def mad_huber(job):
    return fr.HuberRegressor(epsilon=1.345, scale="mad", alpha=0)


def lasso_path(job):
    path = fr.path(job.X, job.y, alphas=job.alphas)
    return path.intercepts, path.coefs


def lasso_cv(job):
    return fr.LassoCV(alphas=job.alphas, cv=FOLDS).fit(job.X, job.y).cv_mean_


def ridge_loo(job):
    return np.atleast_1d(-fr.RidgeCV(job.alphas).fit(job.X, job.y).best_score_)


def ridge_kfold(job, folds=FOLDS):
    return np.atleast_1d(1 - fr.RidgeCV(job.alphas, cv=folds).fit(job.X, job.y).best_score_)


def ridge_targets(job, **options):
    return -fr.RidgeCV(job.alphas, alpha_per_target=True, **options).fit(job.X, job.y).best_score_


def text_lasso_cv(job):
    return fr.LassoCV(alphas=job.alphas, cv=5).fit(job.X, job.y).cv_mean_[:JUDGED_ALPHAS]


def enet_cv(job):
    model = fr.ElasticNetCV(l1_ratio=L1_RATIOS, eps=1e-2, cv=FOLDS).fit(job.X, job.y)
    return model.mse_path_.mean(axis=2).ravel()


def hc3(job):
    return fr.LinearRegression().fit(job.X, job.y).summary(job.X, job.y, cov="HC3").stderr


def bayes(job):
    model = fr.BayesianRidge().fit(job.X, job.y)
    return np.append(model.intercept_, model.coef_)


ols = estimator(lambda job: fr.LinearRegression())
one_lasso = estimator(lambda job: fr.Lasso(job.alphas[0]))
lad = estimator(lambda job: fr.LADRegressor())
nnls = estimator(lambda job: fr.LinearRegression(positive=True, fit_intercept=False))
tall = partial(gaussian, 100_000, 200)
tall_lasso = partial(gaussian, 100_000, 200, 20)
wide_lasso = partial(gaussian, 500, 20_000, 50)


def heavy(n, p):
    return partial(gaussian, n, p, noise="heavy")


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("ols-tall", 3.5, partial(gaussian, 1_000_000, 50), ols, squared, grams=1),
        Workload("ols-square", 1.7, partial(gaussian, 50_000, 1_000), ols, squared, grams=1),
        Workload("ols-tiny", 8, partial(gaussian, 200, 10), ols, squared, grams=1),
        Workload("ridge-loo", 60, tall, ridge_loo, curve, ridge_grid(100), 1e-3, 4),
        Workload("ridge-loo-wide", 3.5, partial(gaussian, 1_000, 20_000, 50), ridge_loo, curve,
                 ridge_grid(100), 1e-3, 1),
        Workload("ridge-kfold", 200, tall, ridge_kfold, curve, ridge_grid(10), 1e-3, 1),
        Workload("lasso-fit-tall", 5, tall_lasso, one_lasso, lasso, lasso_grid(1e-2, 1)),
        Workload("lasso-fit-wide", 6, wide_lasso, one_lasso, lasso, lasso_grid(0.05, 1)),
        Workload("lasso-path-tall", 4, tall_lasso, lasso_path, lasso, lasso_grid(1e-3), grams=1),
        Workload("lasso-path-wide", 40, wide_lasso, lasso_path, lasso, lasso_grid(1e-2)),
        Workload("lasso-path-sparse", 8, partial(scattered, 20_000, 50_000, 1e-3, 200), lasso_path,
                 lasso, lasso_grid(0.05)),
        Workload("lasso-cv-tall", 50, tall_lasso, lasso_cv, curve, lasso_grid(1e-3), 1e-3, 1),
        Workload("lasso-cv-wide", 30, wide_lasso, lasso_cv, curve, lasso_grid(1e-2), 1e-3),
        Workload("huber", 70, heavy(500_000, 50), estimator(mad_huber), huber, grams=1),
        Workload("huber-diamonds", 40, diamonds, estimator(mad_huber), huber, grams=1),
        Workload("l1-tall", 20, heavy(1_000_000, 20), lad, pinball),
        Workload("l1-square", 12, heavy(10_000, 200), lad, pinball),
        Workload("l1-diamonds", 15, diamonds, lad, pinball),
        Workload("quantiles-19", 15, heavy(100_000, 20),
                 estimator(lambda job: fr.QuantileRegressor(quantile=QUANTILES, alpha=0)),
                 pinball, lambda X, y: QUANTILES),
        Workload("epsilon", 250, heavy(100_000, 50),
                 estimator(lambda job: fr.EpsilonInsensitiveRegressor(1.0, 1 / len(job.y))), tube,
                 accuracy=2e-5),
        Workload("minimax", 400, partial(gaussian, 100_000, 20, noise="uniform"),
                 estimator(lambda job: fr.MinimaxRegressor()), widest),
        Workload("ols-summary", 15, partial(gaussian, 1_000_000, 50), hc3, curve, accuracy=1e-8,
                 grams=3),
        Workload("bayes", 30, tall, bayes, curve, grams=1),
        Workload("text-ridge-cv", 8, datasets.tf_idf, partial(ridge_kfold, folds=5), curve,
                 ridge_grid(20, 1e4), 1e-3),
        Workload("text-ridge-loo", 5, datasets.tf_idf, ridge_loo, curve, ridge_grid(20, 1e4), 1e-3),
        Workload("text-lasso-cv", 2, partial(datasets.stored, "we8there"), text_lasso_cv, curve,
                 lasso_grid(1e-3), 1e-3),
        Workload("ridge-targets", 3, datasets.many_targets, ridge_targets, curve,
                 ridge_grid(20, 1e6, 1), 1e-3, 11),
        Workload("ridge-targets-kfold", 2, datasets.many_targets,
                 partial(ridge_targets, cv=5, scoring="neg_mean_squared_error"), curve,
                 ridge_grid(20, 1e6, 1), 1e-3, 11),
        Workload("nnls-targets", 8, datasets.mixtures, nnls, squared),
        Workload("genotypes", 4, datasets.genotypes, lasso_path, lasso, lasso_grid(0.05, 50)),
        Workload("genes-enet-cv", 8, datasets.genes, enet_cv, curve, lasso_grid(1e-2), 1e-3),
        l1_path("genes-huber-path", 10, datasets.genes, fr.losses.Huber(HUBER_DELTA), 1e-2, 100),
        l1_path("genes-median-path", 120, datasets.genes, fr.losses.Quantile(0.5), 0.05, 50),
        l1_path("demand-quantile-path", 100, datasets.demand, fr.losses.Quantile(0.9), 1e-3, 50),
        Workload("flights-quantile", 40, datasets.flights,
                 estimator(lambda job: fr.QuantileRegressor(quantile=0.95, alpha=0)), pinball,
                 lambda X, y: np.array([0.95])),
        Workload("mm", 12, datasets.contaminated, estimator(lambda job: fr.MMRegressor()),
                 bisquare),
        Workload("group-path", 8, datasets.grouped, group_path, group_lasso, group_grid),
        Workload("multitask", 2, datasets.tasks,
                 estimator(lambda job: fr.MultiTaskLasso(job.alphas[0])), multitask, task_grid),
        Workload("mcp-path", 20, datasets.wide_standardised, mcp_path, summed_mcp,
                 lasso_grid(0.05), 1e-2),
    ]
}  # fmt: skip
