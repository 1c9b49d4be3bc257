"""How much should we stock, when a shortfall costs nine times a surplus?

The cheapest forecast is not the mean but the quantile 9 / (9 + 1).
"""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg.basis import Fourier, Polynomial

rng = np.random.default_rng(0)
day = np.arange(4 * 365)
heat = 15 - 10 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 3, len(day))
usual = 100 + 25 * (day % 7 >= 5) + 0.3 * (heat - 12) ** 2
X, y = pd.DataFrame({"day": day, "heat": heat}), usual * rng.lognormal(0, 0.15, len(day))
past, future = day < 3 * 365, day >= 3 * 365

features = ColumnTransformer([("week", Fourier(3, 7), ["day"]), ("heat", Polynomial(6), ["heat"])])
losses = {"mean": fr.losses.Squared(), "0.9 quantile": fr.losses.Quantile(0.9)}

print("On the last year, which no fit has seen:")
for name, loss in losses.items():
    # Each fold trains on the past and is scored on what follows.
    search = fr.RegressorCV(loss, fr.penalties.L2(), alphas=15, cv=TimeSeriesSplit(4))
    model = make_pipeline(features, search).fit(X[past], y[past])
    short = y[future] - model.predict(X[future])
    cost = np.maximum(9 * short, -short).mean()
    print(
        f"stocking the {name:13} costs {cost:5.1f} a day, short on {(short > 0).mean():.0%} of days"
    )
