"""How well can tomorrow's demand be told? Victoria's, from its market operator by way of fpp2.

The temperatures are those observed, so the forecasts are better than real ones would be.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot

DAY = 48
data = pd.read_csv(Path(__file__).resolve().parents[2] / "shared" / "data" / "elecdemand.csv.gz")
data["hour"], data["yesterday"] = np.arange(len(data)) % DAY / 2, data.Demand.shift(DAY)
data = data.dropna()

curves = fr.regress("Demand ~ WorkDay + s(Temperature) + s(hour, period=24, k=24)", data)
print(curves)
plot.effects(curves, "s(Temperature)")

terms = "yesterday + WorkDay * C(hour) + ns(Temperature, df=4)"
model = make_pipeline(fr.basis.Formula(terms), fr.Ridge(0.01, half_life=28 * DAY))
test = fr.backtest(model, data, data.Demand, start=300 * DAY, step=DAY)
lower, upper = test.predict_interval(0.9).T
covered = ((lower <= test.y) & (test.y <= upper))[np.isfinite(lower)]
print(f"A day ahead, the mean absolute error is {np.nanmean(test.scores):.3f} GW,")
print(f"and the 90% intervals cover {covered.mean():.1%}.")
plot.backtest(test, level=0.9)
plt.show()
