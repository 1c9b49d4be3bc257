"""Fit five models to the diabetes data, corrupt a few responses, and see which fits survive."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import fastreg as fr

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=1)
corrupted = y.copy()
corrupted[:8] *= 100  # as if eight decimal points had been lost

models = {
    "least squares": fr.LinearRegression(),
    "ridge": fr.Ridge(alpha=0.1),
    "lasso": fr.Lasso(alpha=0.1),
    "Huber": fr.HuberRegressor(),
    "L1": fr.LADRegressor(),
}

print("Mean absolute error on held-out rows")
print(f"{'':15}{'clean':>8}{'corrupted':>11}{'gap':>9}")
for name, model in models.items():
    clean, spoiled = (
        np.abs(y_test - model.fit(X, response).predict(X_test)).mean()
        for response in (y, corrupted)
    )
    verdict = "survives" if spoiled < 1.1 * clean else "ruined"
    print(f"{name:15}{clean:8.1f}{spoiled:11.1f}{model.certificate_.gap:9.0e}  {verdict}")
print("The gap is each fit's proof: a bound on how far its objective is from the optimum.")
