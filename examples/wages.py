"""What does a union card pay? Vella and Verbeek's panel of 545 men over eight years."""

from pathlib import Path

import pandas as pd

import fastreg as fr

men = pd.read_csv(Path(__file__).resolve().parents[2] / "shared" / "data" / "wagepan.csv.gz")
men["was_union"] = men.sort_values("year").groupby("nr")["union"].shift()

within = "lwage ~ union + married + expersq | nr + year"
fits = {
    "Pooled": fr.regress("lwage ~ union + married + expersq + educ | year", men, cluster="nr"),
    # Last year's card is an instrument only if errors of reporting do not last.
    "Instrumented": fr.regress(
        "lwage ~ married + expersq + educ | year | union ~ was_union", men, cluster="nr"
    ),
    "Within": fr.regress(within, men, cluster="nr"),
}
for q in (0.25, 0.75):
    estimator = fr.QuantileRegressor(quantile=q, alpha=0)
    fits[f"Quantile {q}"] = fr.regress(within, men, estimator=estimator)

table = fr.table(fits, stars=True)
print(table, table.to_latex(), sep="\n\n")
