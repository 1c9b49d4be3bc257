"""Can a sensor be calibrated so that every reading is within a tolerance of 0.25?

Least squares minimises the typical error. The minimax fit minimises the worst, so if its corridor
is too wide, no curve of that degree will do.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg import plot
from fastreg.basis import Polynomial

rng = np.random.default_rng(0)
volts = np.linspace(0, 2, 80)[:, None]
pressure = np.exp(volts[:, 0]) + rng.uniform(-0.1, 0.1, 80)

corridors = {}
for degree in (1, 2):
    squares = make_pipeline(Polynomial(degree), fr.LinearRegression()).fit(volts, pressure)
    minimax = make_pipeline(Polynomial(degree), fr.MinimaxRegressor()).fit(volts, pressure)
    worst, least = np.abs(pressure - squares.predict(volts)).max(), minimax[-1].half_width_
    verdict = "within tolerance" if least <= 0.25 else "impossible"
    print(f"degree {degree}: worst error {worst:.3f}; by minimax {least:.3f}, {verdict}")
    corridors[f"degree {degree}"] = minimax

basis, model = minimax
print("In powers of volts:", basis.to_powers(model.coef_, model.intercept_).round(3))
plot.fit(corridors, volts, pressure).set(xlabel="volts", ylabel="pressure")
plt.show()
