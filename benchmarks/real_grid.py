"""Each real set by the common estimators at their defaults, against scikit-learn at equal accuracy.

It prints the grid of docs/benchmarks.md. It needs a POSIX system, to stop a slow fit.
"""

import signal
import sys
import time
import warnings
from functools import partial

import datasets
import numpy as np
import pandas as pd
from sklearn import linear_model

import fastreg as fr

RESPONSES = {
    "stackloss": "stack.loss", "engel": "foodexp", "barro": "y.net", "prostate": "lpsa",
    "starsCYG": "log.light", "phones": "calls", "hbk": "Y", "mcycle": "accel", "birthwt": "bwt",
    "sleepstudy": "Reaction", "penicillin": "diameter", "dyestuff2": "Yield", "grunfeld": "inv",
    "petersen": "y", "card": "lwage", "wagepan": "lwage", "elecdemand": "Demand",
    "california_housing": "median_house_value", "insteval": "y",
}  # fmt: skip
STORED = ["gasoline", "eyedata", "riboflavin", "leukemia", "congress109", "we8there"]
ESTIMATORS = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "HuberRegressor"]
ACCURACY, LIMIT = 1e-6, 4.0


def from_table(name):
    frame = pd.read_csv(next(datasets.SHARED.glob(f"{name}.csv*"))).dropna()
    y = frame.pop(RESPONSES[name]).to_numpy(float)
    return np.ascontiguousarray(pd.get_dummies(frame, drop_first=True).to_numpy(float)), y


SETS = {
    **{name: partial(from_table, name) for name in RESPONSES},
    "diamonds": datasets.diamonds,
    "flights": datasets.flights,
    **{name: partial(datasets.stored, name) for name in STORED},
}


def objective(name, model, X, y):
    """None for a cross-validation, where scikit-learn keeps its default tolerance."""
    r, coef = y - model.predict(X), model.coef_
    if name == "HuberRegressor":
        size, bend = np.abs(r), model.epsilon * model.scale_
        inner = np.divide(r**2, model.scale_, out=0 * r, where=size < bend)
        losses = np.where(size < bend, inner, model.epsilon * (2 * size - bend))
        return (model.scale_ + losses).sum() + model.alpha * coef @ coef
    penalty = {
        "LinearRegression": 0,
        "Ridge": coef @ coef,
        "Lasso": 2 * len(y) * np.abs(coef).sum(),
    }
    return r @ r + 1e-9 * len(y) * y.var() + penalty[name] if name in penalty else None


def seconds(model, X, y):
    """It raises TimeoutError after `LIMIT` seconds, once the fit returns to Python."""
    signal.setitimer(signal.ITIMER_REAL, LIMIT)
    start = time.perf_counter()
    try:
        model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.perf_counter() - start


def tightened(name, best, X, y):
    """scikit-learn's estimator at the loosest tolerance that is accurate; and whether any is."""
    model = getattr(linear_model, name)()
    for _ in range(6):
        seconds(model, X, y)
        if best is None or objective(name, model, X, y) <= best * (1 + ACCURACY):
            return model, True
        model.tol /= 10
        if getattr(model, "max_iter", None):
            model.max_iter *= 10
    return getattr(linear_model, name)(), False


def cell(name, X, y):
    ours = getattr(fr, name)().fit(X, y)
    try:
        theirs, is_accurate = tightened(name, objective(name, ours, X, y), X, y)
        times = []
        while np.sum(times) < 0.4:  # taking turns, with a pause for spinning threads
            for model in (ours, theirs):
                time.sleep(0.05)
                times.append(seconds(model, X, y))
                times[-1] = min(
                    [times[-1]] + [seconds(model, X, y) for _ in range(9 * (times[-1] < 0.01))]
                )
            if len(times) == 6:
                break
        ratio = np.median(times[1::2]) / np.median(times[::2])
    except TimeoutError:
        start = time.perf_counter()
        ours.fit(X, y)
        ratio, is_accurate = LIMIT / (time.perf_counter() - start), False
    text = f"{float(f'{ratio:.2g}'):g}" + "+" * (not is_accurate)
    return f"**{text}**" if ratio < 1 else text


def interrupt(*_):
    raise TimeoutError


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, interrupt)
    print("| Set | Shape | " + " | ".join(f"`{name}`" for name in ESTIMATORS) + " |")
    print("| --- " * (2 + len(ESTIMATORS)) + "|")
    for name in sys.argv[1:] or SETS:
        X, y = SETS[name]()
        cells = [cell(estimator, X, y) for estimator in ESTIMATORS]
        print(f"| {name} | {X.shape[0]:,}×{X.shape[1]:,} | {' | '.join(cells)} |", flush=True)
