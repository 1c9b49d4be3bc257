"""What does a year of schooling pay? Card (1995), on `card` of the R package wooldridge."""

from pathlib import Path

import pandas as pd

import fastreg as fr

men = pd.read_csv(Path(__file__).resolve().parents[2] / "shared" / "data" / "card.csv.gz")
regions = " + ".join(f"reg66{k}" for k in range(2, 10))
controls = f"exper + expersq + black + smsa + south + smsa66 + {regions}"

fits = {
    "Least squares": fr.regress(f"lwage ~ educ + {controls}", men),
    # Growing up near a college moves schooling, and is taken to move wages in no other way.
    "Instruments": fr.regress(f"lwage ~ {controls} | educ ~ nearc4", men),
}
print(fr.table(fits, stars=True).to_latex())
