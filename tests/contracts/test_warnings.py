"""A warning points at the user's line, and says which group it is about."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import fastreg as fr

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5))
Y = X.sum(axis=1) + RNG.standard_t(2, 60)
FRAME = pd.DataFrame({"y": Y, "x": X[:, 0], "shop": list("cab") * 20})


def unfinished():
    return fr.HuberRegressor(max_iter=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: unfinished().fit(X, Y),
        lambda: fr.BayesianRidge(max_iter=1).fit(X, Y),
        lambda: make_pipeline(unfinished()).fit(X, Y),
        lambda: fr.regress("y ~ x", FRAME, estimator=unfinished()),
        lambda: fr.regress("y ~ x", FRAME, estimator=unfinished(), by="shop"),
    ],
)
def test_a_warning_points_at_the_call(call):
    with pytest.warns(ConvergenceWarning) as caught:
        call()
    places = {(warning.filename, warning.lineno) for warning in caught}
    assert places == {(__file__, call.__code__.co_firstlineno)}


def test_groups_that_warn_alike_are_named_together():
    frame = pd.concat([FRAME] * 3, ignore_index=True)
    frame["site"] = np.arange(len(frame)) // 3 % np.where(frame.shop == "a", 60, 4)
    with pytest.warns(UserWarning, match="only 4 groups") as caught:
        fr.regress("y ~ x", frame, cluster="site", by="shop")
    assert len(caught) == 1
    assert str(caught[0].message).startswith("In the groups 'b', 'c': With only 4")


def test_resamples_that_are_cut_short_ask_for_more_iterations():
    with pytest.warns(ConvergenceWarning) as caught:
        fr.regress("y ~ x", FRAME, estimator=unfinished(), cov="bootstrap", n_resamples=10)
    assert "10 of 10 fits" in str(caught[-1].message)
    assert "raise max_iter above 1" in str(caught[-1].message)
