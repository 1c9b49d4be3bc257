"""Draw the manual's pictures into the current folder."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot

rng = np.random.default_rng(0)
X, y = load_diabetes(return_X_y=True, as_frame=True)
lasso = fr.LassoCV(cv=10, rule="1se").fit(X, y)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
x = rng.uniform(0, 10, (90, 1))
line = 1 + 2 * x[:, 0] + rng.normal(0, 1.5, 90)
x[np.argsort(line)[:10]] += rng.uniform(14, 18, (10, 1))
models = {"least squares": fr.LinearRegression().fit(x, line), "MM": fr.MMRegressor().fit(x, line)}
plot.fit(models, x, line, band=None, ax=axes[0]).set_title("Survive outliers")

x = rng.uniform(0, 10, (600, 1))
wave = np.sin(x[:, 0]) + (0.1 + 0.05 * x[:, 0]) * rng.normal(size=600)
quantiles = fr.QuantileRegressor(quantile=[0.05, 0.25, 0.5, 0.75, 0.95], alpha=0)
fan = make_pipeline(fr.basis.Polynomial(7), quantiles).fit(x, wave)
plot.fit({"degree 7": fan}, x, wave, ax=axes[1]).set_title("Fit curves and quantiles")
plot.path(lasso, labels=5, ax=axes[2]).set_title("Choose features")
figure.savefig("overview.png", dpi=100)

figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
axes = axes.ravel()
spoiled = y.where(~y.index.isin([50, 200, 350]), y + 300)
robust = fr.HuberRegressor(alpha=0).fit(X, spoiled)
quantiles.set_params(quantile=np.arange(1, 10) / 10).fit(X, y)
plot.cv(lasso, ax=axes[0]).set_title("cv")
plot.residuals(robust, X, spoiled, kind="fitted", ax=axes[1]).set_title("residuals")
plot.residuals(robust, X, spoiled, kind="qq", ax=axes[2]).set_title("residuals, Q–Q")
plot.coefficients(robust.summary(X, spoiled), ax=axes[3]).set_title("coefficients")
plot.coefficients(quantiles.summary(X, y), "bmi", ax=axes[4]).set_title("coefficients: bmi")
plot.losses(ax=axes[5]).set_title("losses")
figure.savefig("gallery.png", dpi=100)
