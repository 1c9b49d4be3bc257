"""The fits that are compared with R's fixest. Run as a script, it writes them out for fixest.R."""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1]))
from conftest import SHARED
from panels import panel


@cache
def frame_of(name):
    """A real set or the generated panel, with weights `w`. A suffix unbalances or splits it."""
    base, _, change = name.partition("-")
    frame = panel() if base == "panel" else pd.read_csv(next(SHARED.glob(f"{base}.csv*")))
    row = np.arange(len(frame))
    frame["w"] = 1 + row * 7 % 11 / 4
    if base == "flights":
        frame["date"] = 100 * frame["month"] + frame["day"]
    if base == "wagepan":
        frame["school"] = frame["nr"] // 200
    unit = frame["nr" if base == "wagepan" else "worker" if base == "panel" else frame.columns[0]]
    if change == "unbalanced":  # a seventh of the units keep one row
        return frame[np.where(unit % 7 == 0, ~unit.duplicated(), row * 13 % 17 > 3)]
    if change == "split":  # odd and even units share no year
        return frame[unit % 2 == frame["year"] % 2]
    return frame


WAGES = "lwage ~ expersq + married + union"
FITS = [
    ("panel", "y ~ x + z | worker", ["worker", "firm"]),
    ("panel", "y ~ x + z | worker + firm", ["worker", "region", "year"]),
    ("panel", "y ~ x + z | worker + firm + year", ["worker", "kind"]),
    ("panel", "y ~ x + z | region^year + worker", ["region"]),
    ("panel-split", "y ~ x + z | worker + year", ["worker"]),
    *(
        (f"{name}{change}", f"{terms} | {unit} + year", clusters)
        for name, terms, unit, clusters in [
            ("wagepan", WAGES, "nr", ["nr", "school", "year"]),
            ("grunfeld", "inv ~ value + capital", "firm", ["firm"]),
            ("petersen", "y ~ x", "firm", ["firm", "year"]),
        ]
        for change in ["", "-unbalanced", "-split"]
    ),
    ("wagepan-unbalanced", f"{WAGES} | nr + school", ["nr"]),
    ("flights", "arr_delay ~ dep_delay + air_time | carrier + flight", ["flight", "date"]),
    ("flights", "arr_delay ~ dep_delay + air_time | carrier + origin + dest + date", ["dest"]),
]
CASES = {
    f"{data}: {formula}, {errors}, {weights}": {"data": data, "formula": formula}
    | {"cluster" if errors in clusters else "cov": errors}
    | ({"weights": weights} if weights else {})
    for data, formula, clusters in FITS
    for errors in ["classical", "HC1", *clusters]
    for weights in [None, "w"]
}

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    (folder / "cases.json").write_text(json.dumps(CASES))
    for name in {case["data"] for case in CASES.values()}:
        frame_of(name).to_csv(folder / f"{name}.csv", index=False)
