"""The peers of `regress`. Run as a script, it serves one of them, as peers.py does."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers import answer


def fereg(frame, formula, option, tol):
    import fereg

    fit = fereg.feols(formula, frame, vcov={"CRV1": option})
    fit.se()
    return fit.coef()


def pyfixest(frame, formula, option, tol):
    import pyfixest

    return pyfixest.feols(formula, frame, vcov={"CRV1": option}, fixef_tol=tol).coef()


def glum(frame, formula, option, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="normal", alpha=option, l1_ratio=1, gradient_tol=tol)
    model.fit(frame.drop(columns="y"), frame["y"])
    return np.append(model.intercept_, model.coef_)


if __name__ == "__main__":
    name, distribution, job, folder = sys.argv[1:5]
    frame = pd.read_pickle(Path(folder, "frame.pickle"))
    answer(partial(globals()[name], frame, *json.loads(job)), distribution, Path(folder))
