"""The fits that mixed.R repeats in lme4 and mgcv. Run as a script, it writes their data."""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"


def _schools():
    """Classes in schools, crossed with teachers; unbalanced, and weighted."""
    rng, n = np.random.default_rng(0), 1500
    room = rng.choice(180, n, p=rng.dirichlet(np.full(180, 2.0)))
    frame = pd.DataFrame(
        {"school": room // 3, "room": room % 3, "teacher": rng.integers(25, size=n)}
    )
    frame["x"], frame["z"], frame["w"] = (
        rng.uniform(0, 1, n),
        rng.normal(size=n),
        rng.uniform(0.3, 3, n),
    )
    frame["f"], frame["hour"] = rng.choice(list("abc"), n), rng.uniform(0, 24, n)
    schools = rng.normal(size=(60, 2))[frame.school] @ [[1, 0.4], [0, 0.7]]
    y = schools[:, 0] + schools[:, 1] * frame.z + 0.6 * rng.normal(size=180)[room]
    y += 0.5 * rng.normal(size=25)[frame.teacher] + 0.3 * frame.z + (frame.f == "b")
    curves = np.sin(6 * frame.x + (frame.f == "c")) + np.cos(frame.hour * np.pi / 12) * (
        1 + frame.x
    )
    return frame.assign(y=y + curves + rng.normal(size=n) / np.sqrt(frame.w))


@cache
def frame_of(name):
    if name == "schools":
        return _schools()
    frame = pd.read_csv(next(SHARED.glob(f"{name}.csv*")))
    if name == "elecdemand":
        frame = frame.assign(hour=frame.index % 48 / 2, day=frame.index // 48)
    return frame


def _cases(fits):
    return {
        f"{data}: {formula}, {method}, {weights}": {"data": data, "formula": formula}
        | {"method": method, "r": (r or [formula])[0]}
        | ({"weights": weights} if weights else {})
        for data, formula, methods, *r in fits
        for method in methods
        for weights in [None, "w"][: 1 + (data == "schools")]
    }


BOTH = "REML", "ML"
RANDOM = _cases([
    ("sleepstudy", "Reaction ~ Days + (1 + Days | Subject)", BOTH),
    ("sleepstudy", "Reaction ~ Days + (1 + Days || Subject)", BOTH),
    ("sleepstudy", "Reaction ~ Days + (0 + Days | Subject)", BOTH),
    ("penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", BOTH),
    ("dyestuff2", "Yield ~ 1 + (1 | Batch)", BOTH),
    ("insteval", "y ~ service * factor(dept) + (1 | s) + (1 | d)", ["REML"]),
    ("schools", "y ~ z + f + (1 | school/room)", BOTH),
    ("schools", "y ~ z * f + (1 + z | school) + (1 | school:room) + (1 | teacher)", BOTH),
    ("schools", "y ~ 0 + z + (0 + f | teacher) + (1 | school)", ["REML"]),
])  # fmt: skip
PS, CP = "bs = 'ps'", "bs = 'cp'"
SMOOTHS = _cases([
    ("mcycle", "accel ~ s(times)", BOTH, f"accel ~ s(times, {PS})"),
    ("mcycle", "accel ~ s(times, k=30)", ["REML"], f"accel ~ s(times, k = 30, {PS})"),
    ("elecdemand", "Demand ~ WorkDay + s(Temperature) + s(hour, period=24, k=16) + s(day, k=20)",
     ["REML"],
     f"Demand ~ WorkDay + s(Temperature, {PS}) + s(hour, k = 16, {CP}) + s(day, k = 20, {PS})"),
    ("schools", "y ~ f + s(x, by=f) + s(hour, period=24)", ["REML"],
     f"y ~ f + s(x, by = f, {PS}) + s(hour, {CP})"),
    ("schools", "y ~ z + s(x, hour, k=6)", ["REML"],
     f"y ~ z + te(x, hour, k = 6, np = FALSE, {PS})"),
    ("schools", "y ~ z + s(x) + (1 | school)", ["REML"],
     f"y ~ z + s(x, {PS}) + s(school, bs = 're')"),
])  # fmt: skip

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    (folder / "cases.json").write_text(json.dumps({"random": RANDOM, "smooths": SMOOTHS}))
    for name in {case["data"] for case in (RANDOM | SMOOTHS).values()}:
        frame_of(name).to_csv(folder / f"{name}.csv", index=False)
