"""Fits with instruments, or with errors for clusters or panels, that are compared with R's.

Run as a script, it writes them out for paper_fixest.R and paper_sandwich.R.
"""

import json
import sys
from pathlib import Path

from fixest_cases import WAGES, frame_of

CONTROLS = "exper + expersq + black + smsa + south + smsa66 + " + " + ".join(
    f"reg66{k}" for k in range(2, 10)
)
PANELS = [
    ("grunfeld", "inv ~ value + capital", "firm"),
    ("petersen", "y ~ x", "firm"),
    ("petersen-unbalanced", "y ~ x", "firm"),
    ("wagepan", WAGES, "nr"),
]
BY_TIME = {"time": "year", "lags": 2}


def panel_errors(unit):
    return [
        {"cluster": [unit, "year"]},
        {"cov": "HAC", "unit": unit, **BY_TIME},
        {"cov": "DK", **BY_TIME},
    ]


def cases(fits):
    return {
        f"{data}: {formula}, {errors}, {weights}": {"data": data, "formula": formula, **errors}
        | ({"weights": weights} if weights else {})
        for data, formula, choices in fits
        for errors in choices
        for weights in [None, "w"]
    }


PLAIN = [{"cov": "classical"}, {"cov": "HC1"}]
FIXEST = cases([
    ("panel", "y ~ x + z", [{"cluster": ["worker", "firm", "year"]}, {"cov": "DK", **BY_TIME}]),
    ("panel", "y ~ x + z | firm", [{"cluster": ["worker", "year"]}]),
    ("panel", "y ~ z | worker | x ~ firm", [*PLAIN, {"cluster": ["worker"]}]),
    ("panel", "y ~ 1 | x + z ~ firm + kind", [*PLAIN, {"cluster": ["worker"]}]),
    *((data, terms + absorbed, panel_errors(unit))
      for data, terms, unit in PANELS for absorbed in ["", f" | {unit} + year"]),
    ("card", f"lwage ~ {CONTROLS} | educ ~ nearc4", PLAIN),
    ("card", f"lwage ~ {CONTROLS} | educ ~ nearc2 + nearc4", PLAIN),
    ("card", "lwage ~ black + south | educ + IQ ~ nearc4 + fatheduc + motheduc", PLAIN),
    ("wagepan", "lwage ~ married | nr + year | union ~ expersq + hours",
     [*PLAIN, {"cluster": ["nr"]}, *panel_errors("nr")]),
])  # fmt: skip

SANDWICH = cases(
    (data, terms + absorbed, [{"cov": cov, "cluster": cluster} for cov in ("CR2", "CR3")])
    for data, terms, absorbed, cluster in [
        ("panel", "y ~ x + z", "", "firm"),
        ("panel", "y ~ x + z", "", "worker"),
        ("panel", "y ~ x + z", " | firm + year", "firm"),
        ("panel", "y ~ x + z", " | firm + year", "region"),
        ("panel", "y ~ x + z", " | worker + kind", "firm"),
        ("grunfeld", "inv ~ value + capital", "", "firm"),
        ("grunfeld", "inv ~ value + capital", " | firm + year", "firm"),
        ("petersen", "y ~ x", "", "year"),
        ("petersen", "y ~ x", " | year", "firm"),
        ("wagepan", WAGES, " | school + year", "school"),
    ]
)

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name, own in {"fixest": FIXEST, "sandwich": SANDWICH}.items():
        (folder / f"{name}.json").write_text(json.dumps(own))
        for data in {case["data"] for case in own.values()}:
            frame_of(data).to_csv(folder / f"{data}.csv", index=False)
