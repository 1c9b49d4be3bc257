"""What a release made public keeps working, and what it stored keeps opening.

`python tests/test_compatibility.py NAME` records the present state in tests/released. A record is
never edited or removed.
"""

import inspect
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimators import EVERY, fitted
from numpy.testing import assert_allclose
from oracles import regression
from sklearn.base import BaseEstimator

import fastreg as fr
import fastreg.plot

RELEASED = Path(__file__).parent / "released"
MODULES = [fr, fr.losses, fr.penalties, fr.basis, fastreg.plot]


def parameters_of(value):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def public_api():
    """Each public name, with its parameters if it can be called."""
    api = {}
    for module in MODULES:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            api[path] = parameters_of(value) if callable(value) else None
            for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
                ours = getattr(getattr(method, "fget", method), "__module__", None) or ""
                if not member.startswith("_") and ours.startswith("fastreg"):
                    api[f"{path}.{member}"] = parameters_of(method) if callable(method) else None
    return api


@pytest.mark.parametrize("record", sorted(RELEASED.glob("*.json")), ids=lambda file: file.stem)
def test_released_names_and_arguments_are_all_there(record):
    now = public_api()
    for name, then in json.loads(record.read_text(encoding="utf-8")).items():
        assert name in now
        if then is not None:
            positional = [p for p in then if p[1] == "POSITIONAL_OR_KEYWORD"]
            assert now[name][: len(positional)] == positional, name
            assert all(p in now[name] for p in then), name
            added = [p for p in now[name] if p not in then and not p[1].startswith("VAR")]
            assert all(default is not None for _, _, default in added), name


def stored_objects(X, y):
    frame = pd.DataFrame(X, columns=list("abcde"))
    return {name: fitted(model, X, y) for name, model in EVERY.items()} | {
        "Conformal": fr.Conformal(fr.Ridge(), cv=3).fit(X, y),
        "stream": fr.Ridge(half_life=40).partial_fit(X, y),
        "Bayesian stream": fr.BayesianLinearRegression().partial_fit(X, y),
        "Solution": fr.solve(X, y),
        "Path": fr.path(X, y, alphas=3),
        "Summary": fr.LinearRegression().fit(X, y).summary(X, y),
        "Polynomial": fr.basis.Polynomial(2).fit(X),
        "Fourier": fr.basis.Fourier(2, 7.0).fit(X),
        "Gaussian": fr.basis.Gaussian(3).fit(X),
        "Formula": fr.basis.Formula("center(a) * b + C(c > 0)").fit(frame),
    }


def behaviour(name, value, X, y):
    """What a user would go on to do with it."""
    if "stream" in name:
        value.partial_fit(X[:9], y[:9] + 1)
    if name == "Formula":
        X = pd.DataFrame(X, columns=list("abcde"))
    method = next(m for m in ("predict_interval", "predict", "transform") if hasattr(value, m))
    return np.asarray(getattr(value, method)(X[:7]))


@pytest.mark.parametrize("record", sorted(RELEASED.glob("*.pickle")), ids=lambda file: file.stem)
def test_stored_objects_load_and_behave_as_they_did(record):
    X, y, stored = pickle.loads(record.read_bytes())
    for name, (data, expected) in stored.items():
        value = pickle.loads(data)
        assert_allclose(behaviour(name, value, X, y), expected, atol=1e-12, err_msg=name)
        if isinstance(value, BaseEstimator):
            assert (
                value.get_params(deep=False).keys()
                == inspect.signature(type(value)).parameters.keys()
            )


if __name__ == "__main__":
    X, y = regression(df=3)
    stored = {
        name: (pickle.dumps(value), behaviour(name, value, X, y))
        for name, value in stored_objects(X, y).items()
    }
    with (RELEASED / f"{sys.argv[1]}.pickle").open("xb") as file:
        pickle.dump((X, y, stored), file)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in public_api().items())
    (RELEASED / f"{sys.argv[1]}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
