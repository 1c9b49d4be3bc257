"""How much of a rating is the lecturer's doing? ETH Zurich's 73,421 ratings, by way of lme4."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fastreg as fr
from fastreg import plot

ratings = pd.read_csv(Path(__file__).resolve().parents[2] / "shared" / "data" / "insteval.csv.gz")
ratings = ratings.rename(columns={"s": "student", "d": "lecturer", "y": "rating"})

fit = fr.regress("rating ~ service + factor(lectage) + (1 | student) + (1 | lecturer)", ratings)
print(fit, fit.anova(), sep="\n")

variances = pd.Series({name: own.iloc[0, 0] for name, own in fit.covariances.items()})
variances["noise"] = fit.scale**2
print((variances / variances.sum()).round(2))

# A lecturer with few ratings is drawn towards the mean, so the raw ranking is not the fitted one.
raw = ratings.groupby("lecturer").rating.agg(["mean", "size"])
print(raw.assign(effect=fit.effects["lecturer"]).nlargest(5, "mean").round(2))
plot.effects(fit, "lecturer")
plt.show()
