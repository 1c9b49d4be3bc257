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


def polars_ds(frame, by, option, tol):
    import polars_ds

    fit = polars_ds.lin_reg("x0", "x1", "x2", "x3", target="y", add_bias=True).alias("coef")
    coefs = frame.group_by(by).agg(fit).sort(by)["coef"].list.to_array(5).to_numpy()
    return np.roll(coefs, 1, axis=1).ravel()


if __name__ == "__main__":
    name, distribution, job, folder = sys.argv[1:5]
    frame = pd.read_pickle(Path(folder, "frame.pickle"))
    answer(partial(globals()[name], frame, *json.loads(job)), distribution, Path(folder))
