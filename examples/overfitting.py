"""Why does a polynomial of degree 20 predict badly, and what cures it?

Fit on training rows, choose on validation rows, and report on test rows that had no part in either.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot
from fastreg.basis import Polynomial

rng = np.random.default_rng(0)


def sample(n):
    x = np.append([0, 1], rng.uniform(0, 1, n - 2))
    return x[:, None], np.sin(2 * np.pi * x) + rng.normal(0, 0.3, n)


def fitted(degree, alpha=0.0):
    roughness = np.arange(1, degree + 1) ** 4  # wigglier terms cost more
    return make_pipeline(Polynomial(degree), fr.Ridge(alpha, penalty_weights=roughness)).fit(*train)


def error(model, X, y):
    return np.sqrt(np.mean((y - model.predict(X)) ** 2))


def best(candidates):
    return min(candidates, key=lambda model: error(model, *validation))


train, validation, test = sample(30), sample(30), sample(1000)
lower = best(fitted(degree) for degree in range(1, 21))
penalised = best(fitted(20, alpha) for alpha in np.geomspace(1e-6, 1, 20))
models = {
    "degree 20": fitted(20),
    f"degree 20, alpha {penalised[-1].alpha:.2g}": penalised,
    f"degree {lower[0].degree}": lower,
}

print(f"{'RMS error (noise: 0.3)':24}{'train':>10}{'validation':>12}{'test':>10}")
for name, model in models.items():
    seen, chosen_on, unseen = (error(model, *rows) for rows in (train, validation, test))
    print(f"{name:24}{seen:10.2f}{chosen_on:12.2f}{unseen:10.2f}")
plot.fit(models, *train)
plt.show()
