"""Should a curve pass through every point? Only if the points have no noise."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot
from fastreg.basis import Polynomial

rng = np.random.default_rng(0)
X = np.cos(np.linspace(0, np.pi, 25))[:, None]  # crowded at the ends, as interpolation needs
between = np.linspace(-1, 1, 500)[:, None]
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

print("RMS distance from the true curve, sin(3x), given 25 points")
for ax, noise in zip(axes, (0.0, 0.3), strict=True):
    y = np.sin(3 * X[:, 0]) + rng.normal(0, noise, 25)
    models = {
        name: make_pipeline(Polynomial(degree), fr.LinearRegression()).fit(X, y)
        for name, degree in {"interpolation, degree 24": 24, "regression, degree 5": 5}.items()
    }
    for name, model in models.items():
        distance = np.sqrt(np.mean((model.predict(between) - np.sin(3 * between[:, 0])) ** 2))
        print(f"noise {noise}: {name:26}{distance:.2g}")
    plot.fit(models, X, y, band=None, ax=ax).set_title(f"Noise {noise}")
plt.show()
