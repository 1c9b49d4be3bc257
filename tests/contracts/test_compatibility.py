"""What a release made public keeps working, and what it stored keeps opening.

Run as a script with a NAME, this records the present state in tests/released. A record is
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
from catalogue import EVERY, fitted
from numpy.testing import assert_allclose
from oracles import regression
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import fastreg as fr
import fastreg.plot

RELEASED = Path(__file__).parents[1] / "released"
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
    return (
        {name: fitted(model, X, y) for name, model in EVERY.items()}
        | {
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
        | stored_results(X, y, frame)
        | stored_structures(X, y, table_of(X, y))
    )


def table_of(X, y):
    rows = np.arange(len(y))
    return pd.DataFrame(X, columns=list("abcde")).assign(g=rows % 6, h=rows // 15, y=y + rows % 6)


def stored_structures(X, y, data):
    Y, groups = np.column_stack([y, y**2]), fr.penalties.GroupL1([0, 0, 1, 1, 2])
    quantiles = fr.QuantileRegressor(quantile=[0.2, 0.8], alpha=0).fit(X, y)
    regressions = {
        "plain": fr.regress("y ~ center(a) * C(h)", data, cov="CR2", cluster="g"),
        "absorbed": fr.regress("y ~ a | g + h", data),
        "instruments": fr.regress("y ~ a | b ~ z", data.assign(z=data.b + data.c)),
        "mixed": fr.regress("y ~ s(a, k=6) + (1 | g)", data),
        "by": fr.regress("y ~ a + g", data, by="g"),
        "by, in turn": fr.regress("y ~ a", data, by="g", estimator=fr.LADRegressor()),
    }
    return {f"regress: {name}": fit for name, fit in regressions.items()} | {
        "GroupL1": fr.Regressor(None, groups, 0.1).fit(X, y),
        "MCP": fr.Regressor(None, fr.penalties.MCP(), 0.1).fit(X, y),
        "SCAD": fr.Regressor(None, fr.penalties.SCAD(), 0.1).fit(X, y),
        "MultiTaskLasso": fr.MultiTaskLasso(0.1).fit(X, Y),
        "MultiTaskElasticNetCV": fr.MultiTaskElasticNetCV(alphas=4).fit(X, Y),
        "relaxed": fr.LassoCV(alphas=8, relax=True).fit(X, y),
        "Conformal of quantiles": fr.Conformal(quantiles, cv="prefit").fit(X, y),
        "Backtest": fr.backtest(fr.Ridge(), X, y, start=20, step=3),
        "Stability": fr.stability(X, y, n_selected=2, n_pairs=3),
        "Table": fr.table([regressions["plain"], regressions["absorbed"]]),
        "RollingFit with errors": fr.rolling(X, y, window=None),
    }


def stored_results(X, y, frame):
    Y, twins = np.column_stack([y, -y, y**2]), np.column_stack([X, X[:, 0], np.arange(60) == 3])
    pipeline = make_pipeline(fr.basis.Formula("a + I(b**2) + C(c > 0)"), fr.LinearRegression())
    quantiles = fr.QuantileRegressor(quantile=[0.3, 0.7], alpha=0).fit(X, y)
    posterior, table = fr.BayesianLinearRegression().fit(X, y), fitted(EVERY["LAD"], X, y)
    return {
        "stream of frames": fr.Lasso(0.1, half_life=9).partial_fit(frame, y, np.arange(60) < 50),
        "stream of least squares": fr.LinearRegression().partial_fit(np.float32(X), y),
        "RidgeCV of targets": fr.RidgeCV(alpha_per_target=True).fit(X, Y),
        "Quadratic": fr.Regressor(None, fr.penalties.Quadratic.differences(5), 1.0).fit(X, y),
        "Summary of twins": fr.LinearRegression()
        .fit(twins, y)
        .summary(twins, y, cov="HC3", influence=True),
        "Summary of a frame's pipeline": fr.summary(pipeline.fit(frame, y), frame, y),
        "Summary of a posterior": posterior.summary(),
        "Summary of a lasso": fr.Lasso(0.1).fit(X, y).summary(X, y),
        "Summaries": quantiles.summary(X, y, cov="bootstrap", n_resamples=20),
        "WaldTest": table.summary(X, y).test("x0"),
        "Contrast": table.summary(X, y).contrast({"x0": 1}),
        "PosteriorSample": posterior.sample_posterior(3, 0),
        "RollingFit": fr.rolling(X, y, window=20),
    }


USES = {
    "RollingFit": lambda fit: np.append(fit.coefs, fit.intercepts),
    "RollingFit with errors": lambda fit: np.append(fit.stderr, fit.r2),
    "Backtest": lambda result: result.predict_interval(0.8),
    "Stability": lambda result: np.append(result.frequencies, result.selected(2)),
    "Table": lambda table: np.frombuffer(table.to_latex().encode(), np.uint8),
}


def behaviour(name, value, X, y):
    """What a user would go on to do with it."""
    if name == "Formula" or "frame" in name:
        X = pd.DataFrame(X, columns=list("abcde"))
    if name.startswith("regress: "):
        method = getattr(value, "predict_interval", value.predict)
        return np.concatenate([method(table_of(X, y)), value.pvalues], axis=None)
    if name in USES:
        return USES[name](value)
    if "stream" in name:
        value.partial_fit(X[:9], y[:9] + 1)
    if name == "Summaries":
        return np.append(value.conf_int(), value.test_equal("x0").pvalue)
    if name in ("Summary of twins", "Summary of a lasso"):
        return np.append(value.conf_int(), [value.r2, len(value._repr_html_())])
    if name in ("WaldTest", "Contrast", "PosteriorSample"):
        return np.hstack([np.ravel(v) for k, v in vars(value).items() if k != "certificate"])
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


def test_every_private_attribute_is_stored_under_a_declared_key():
    for name, value in stored_objects(*regression(df=3)).items():
        private = {key for key in vars(value) if key.startswith("_")}
        assert private <= set(getattr(value, "_stored_keys", {}).values()), name


def test_a_renamed_attribute_is_stored_under_its_old_key(monkeypatch):
    (X, y), keys = regression(), fr.Conformal._stored_keys
    stored = pickle.dumps(model := fr.Conformal().fit(X, y))
    monkeypatch.setitem(keys, "_folds", "_renamed")
    assert_allclose((renamed := pickle.loads(stored))._renamed, model._folds)
    assert renamed.__getstate__().keys() == model.__getstate__().keys()


def test_a_parameter_added_since_takes_its_default():
    state = fr.Lasso(0.3, positive=True).__getstate__()
    del state["positive"]
    (model := fr.Lasso.__new__(fr.Lasso)).__setstate__(state)
    assert vars(model) == vars(fr.Lasso(0.3))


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
