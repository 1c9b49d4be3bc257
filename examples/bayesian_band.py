"""How sure is the curve? The band is wide far from the data, and narrows as rows arrive."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot
from fastreg.basis import Gaussian

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (200, 1))
y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.25, 200)
everywhere = np.linspace(0, 1, 100)[:, None]

model = make_pipeline(
    Gaussian(centers=np.linspace(0, 1, 9)),
    fr.BayesianLinearRegression(prior_precision=0.1, noise_variance=0.25**2),
)
figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, n in zip(axes, (4, 20, 200), strict=True):
    model.fit(X[:n], y[:n])
    band = fr.summary(model, X[:n], y[:n]).predict_interval(everywhere, kind="mean")
    print(f"{n:3} rows: the 95% band for the curve is {np.diff(band).mean():.2f} wide on average")
    plot.fit({"posterior": model}, X[:n], y[:n], band="mean", span=(0, 1), ax=ax)
    ax.set_title(f"{n} rows")
plt.show()
