"""Fit a folder of Parquet files that is never in memory at once: with Dask, and as a stream."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import fastreg as fr

FEATURES = ["distance", "stops", "rain"]


def write_trips(folder, months=12, trips=20_000):
    """A trip takes 4 + 2.5·distance + 1.5·stops + 3·rain minutes, and a few meters run on."""
    rng = np.random.default_rng(0)
    for month in range(months):
        table = pd.DataFrame({
            "distance": rng.gamma(2, 2, trips),
            "stops": rng.poisson(2, trips),
            "rain": rng.random(trips) < 0.2,
        })  # fmt: skip
        minutes = 4 + table @ np.array([2.5, 1.5, 3]) + rng.normal(0, 2, trips)
        table["minutes"] = minutes.astype(float) + 600 * (rng.random(trips) < 0.01)
        table.to_parquet(folder / f"{month:02}.parquet")


def show(name, model):
    print(f"{name:24}{model.intercept_:10.2f}", *(f"{value:9.2f}" for value in model.coef_))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_trips(Path(name))
        print(f"{'':24}{'intercept':>10}", *(f"{feature:>9}" for feature in FEATURES))

        # This runs on Dask's threads. After `distributed.Client()` it runs on that cluster.
        trips = dd.read_parquet(name)
        X, y = trips[FEATURES], trips["minutes"]
        show("least squares", fr.LinearRegression().fit(X, y))
        show("median", median := fr.LADRegressor().fit(X, y))

        stream = fr.LinearRegression()
        for file in sorted(Path(name).iterdir()):
            table = pd.read_parquet(file)
            stream.partial_fit(table[FEATURES], table["minutes"])
        show("least squares, streamed", stream)

        late = trips.assign(expected=median.predict(X)).query("minutes > expected + 60")
        print(f"{len(late):,} meters ran on; they pull least squares up, but not the median.")
