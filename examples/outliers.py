"""Which loss survives outliers? It depends on whether they are in y or in X."""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr
from fastreg import plot

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (80, 1))
y = 1 + 2 * X[:, 0] + rng.normal(size=80)
bad = np.argsort(X[:, 0])[:12]
wrong_X, wrong_y = X.copy(), y.copy()
wrong_y[bad] += rng.uniform(20, 30, 12)
wrong_X[bad] += rng.uniform(20, 25, (12, 1))

models = {
    "least squares": fr.LinearRegression(),
    "Huber": fr.HuberRegressor(),
    "L1": fr.LADRegressor(),
    "MM": fr.MMRegressor(),
}
cases = {"Outliers in y": (X, wrong_y), "Outliers in X": (wrong_X, y)}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

print("The true slope is 2, and 12 of the 80 rows are wrong.")
for ax, (case, data) in zip(axes, cases.items(), strict=True):
    slopes = [f"{name} {model.fit(*data).coef_[0]:.2f}" for name, model in models.items()]
    print(f"{case}: {', '.join(slopes)}")
    plot.fit(models, *data, band=None, ax=ax).set_title(case)
plt.show()
