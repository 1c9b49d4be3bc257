"""Changing the import is the whole migration."""

import pickle
import pickletools
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catalogue import EVERY, fitted, over
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression, weights_for
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.losses import Absolute, Huber
from fastreg.penalties import L1, L2

CLASSES = [
    value
    for value in map(vars(fr).get, fr.__all__)
    if isinstance(value, type) and issubclass(value, BaseEstimator)
]
SHARED = [cls.__name__ for cls in CLASSES if hasattr(linear_model, cls.__name__)]
# Smaller searches keep the checks quick.
QUICK = {"n_subsamples": 20, "alphas": 5}
# They steer scikit-learn's algorithms, or mean something else here.
OWN_DEFAULTS = {"tol", "max_iter"}


def quick(cls):
    names = cls().get_params() if cls is not fr.RidgeCV else ()
    return cls(**{name: value for name, value in QUICK.items() if name in names})


def exempt(estimator):
    reason = "it calls partial_fit after fit, which is refused"
    return {"check_fit_score_takes_y": reason} if hasattr(estimator, "partial_fit") else {}


@parametrize_with_checks([quick(cls) for cls in CLASSES], expected_failed_checks=exempt)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.current_peer
def test_every_parameter_is_there_with_its_default(name):
    ours, theirs = (getattr(library, name)().get_params() for library in (fr, linear_model))
    assert set(theirs) <= set(ours)
    assert {k: ours[k] for k in set(theirs) - OWN_DEFAULTS} == {
        k: theirs[k] for k in set(theirs) - OWN_DEFAULTS
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("name", SHARED)
def test_every_fitted_attribute_is_there_with_its_shape(name, targets, fit_intercept):
    ours, theirs = (getattr(lib, name)(fit_intercept=fit_intercept) for lib in (fr, linear_model))
    if "tol" in theirs.get_params() and name != "BayesianRidge":
        theirs.set_params(tol=1e-8)
    X, y = regression(61)
    X = pd.DataFrame(X, columns=list("abcde"))
    y = np.multiply.outer(y, np.ones(targets))
    if targets == (3,) and not get_tags(theirs).target_tags.multi_output:
        with pytest.raises(ValueError, match="takes one target"):
            ours.fit(X, y)
        return
    if not (targets or get_tags(theirs).target_tags.single_output):
        with pytest.raises(ValueError, match="For mono-task outputs"):
            ours.fit(X, y)
        return
    ours.fit(X, y), theirs.fit(X, y)
    for attribute in dir(theirs):
        if re.fullmatch("[a-zA-Z].*_", attribute) and getattr(theirs, attribute, None) is not None:
            assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute)), (
                attribute
            )
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@over(EVERY, without=["Quantiles"])
@pytest.mark.current_peer
def test_pipeline_search_and_selection(model):
    X, y = regression()
    pipeline = make_pipeline(StandardScaler(), SelectFromModel(model), model)
    grid = {f"{pipeline.steps[-1][0]}__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y + 50)
    assert list(search.best_params_.values()) == [True]
    assert search.best_estimator_[1].get_support()[:3].any()


def test_losses_and_penalties_go_whole_into_a_grid_search():
    X, y = regression(df=2)
    grid = {"loss": [Huber(), Absolute()], "penalty": [L1(), L2([1, 1, 1, 9, 9])]}
    search = GridSearchCV(fr.Regressor(alpha=0.05), grid, error_score="raise").fit(X, y)
    assert search.best_estimator_.loss == search.best_params_["loss"]
    assert search.best_score_ > 0.5


@over(EVERY)
def test_a_pickle_names_nothing_private(model):
    X, y = regression()
    model = fitted(model, X, y)
    stored = pickle.dumps(model, protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {m for m in modules if m.startswith("fastreg")} <= {
        "fastreg", "fastreg.losses", "fastreg.penalties",
    }  # fmt: skip
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@over(EVERY)
def test_frames_give_feature_names_and_reordered_columns_are_refused(model, frame):
    X, y = regression()
    table = frame(dict(zip("abcde", X.T, strict=True)))
    model = fitted(model, table, frame({"y": y})["y"])
    assert model.feature_names_in_.tolist() == list("abcde")
    assert_allclose(model.predict(table), fitted(model, X, y).predict(X), atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[list("edcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_the_textbook_conversions_hold():
    """‖Xβ − y‖² + λ‖β‖² and ‖Xβ − y‖² + λ‖β‖₁, with weights; see docs/migration.md."""
    (X, y), w, lam = regression(), weights_for(60), 25.0
    options = {"sample_weight": w, "fit_intercept": False}
    ridge = np.linalg.solve(X.T * w @ X + lam * np.eye(5), X.T * w @ y)
    assert_allclose(fr.Ridge(lam, fit_intercept=False).fit(X, y, w).coef_, ridge)
    assert_allclose(fr.solve(X, y, penalty=L2(), alpha=lam / w.sum(), **options).coef, ridge)
    coef = fr.Lasso(lam / (2 * w.sum()), fit_intercept=False).fit(X, y, w).coef_
    pull = 2 * w * (y - X @ coef) @ X
    assert_allclose(pull[coef != 0], lam * np.sign(coef[coef != 0]))
    assert np.abs(pull).max() <= lam * (1 + 1e-12)


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "LassoCV", "RidgeCV", "HuberRegressor"])
def test_weights_are_requested_by_default_where_scikit_learn_does_that(name):
    pytest.importorskip("sklearn", minversion="1.10")
    (X, y), w = regression(), weights_for(60)
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (getattr(fr, name)(), fr.Conformal(getattr(fr, name)())):
            routed = make_pipeline(model).fit(X, y, sample_weight=w)
            assert_allclose(routed.predict(X), getattr(fr, name)().fit(X, y, w).predict(X))


def test_conformal_passes_weights_on_when_metadata_is_routed():
    (X, y), w = regression(), weights_for(60)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = fr.Conformal().fit(X, y, w)
    assert_allclose(routed.residuals_, fr.Conformal().fit(X, y, w).residuals_)


@pytest.mark.current_peer
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("request_", [True, False, "importance"])
def test_a_scorer_gets_the_weights_that_it_asks_for(cv, request_):
    (X, y), w = regression(), weights_for(60) ** 3
    others = {"importance": w[::-1]} if request_ == "importance" else {}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=request_)
        ours, theirs = (
            library.RidgeCV(scoring=scorer, cv=cv).fit(X, y, w, **others).best_score_
            for library in (fr, linear_model)
        )
    assert_allclose(ours, theirs)
