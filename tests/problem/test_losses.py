import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import loss_value, objective, penalty_value, regression, weights_for
from scipy import integrate, optimize, sparse, stats

import fastreg as fr
from fastreg import losses
from fastreg.penalties import L1, L1L2, L2, Quadratic

NOISE_MODELS = [
    losses.Squared(),
    losses.Absolute(),
    losses.Quantile(0.2),
    losses.Huber(0.7),
    losses.EpsilonInsensitive(0.4),
    losses.Expectile(0.9),
    losses.StudentT(3),
]
LOSSES = [*NOISE_MODELS, losses.Bisquare(2.5)]
PENALTIES = [
    L1(),
    L2([1, 0, 2, 3, 0.5]),
    L1L2(0.3, np.arange(5)),
    Quadratic(Quadratic.differences(5, 2).matrix, np.arange(5)),
]
RESIDUALS = np.random.default_rng(0).standard_t(2, 1001)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_value_derivative_and_weight_match_the_formula(loss):
    r, h = RESIDUALS, 1e-6
    slope = (loss_value(loss, r + h) - loss_value(loss, r - h)) / (2 * h)
    assert_allclose(loss.value(r), loss_value(loss, r), rtol=1e-12, atol=1e-15)
    assert_allclose(loss.derivative(r), slope, atol=1e-7)
    assert_allclose(loss.weight(r) * r, slope, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_scalars_shapes_and_nan_pass_through(loss):
    assert np.ndim(loss.value(1)) == 0
    assert loss.derivative([[1, 2], [3, 4]]).shape == (2, 2)
    assert np.isnan(loss.value(np.nan))
    assert not np.isnan(loss.weight(0.0))


@pytest.mark.parametrize("scale", [1.0, 2.5])
@pytest.mark.parametrize("loss", NOISE_MODELS, ids=repr)
def test_each_density_integrates_to_one(loss, scale):
    knots = [-np.inf, -0.7 * scale, -0.4 * scale, 0, 0.4 * scale, 0.7 * scale, np.inf]
    pieces = [
        integrate.quad(lambda r: np.exp(loss.logpdf(r, scale)), *knots[k : k + 2])[0]
        for k in range(6)
    ]
    assert sum(pieces) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    ("loss", "law"),
    [(losses.Squared(), stats.norm(0, 2)), (losses.Absolute(), stats.laplace(0, 2)),
     (losses.StudentT(3), stats.t(3, 0, 2))],
)  # fmt: skip
def test_densities_are_scipys(loss, law):
    assert_allclose(loss.logpdf(RESIDUALS, 2), law.logpdf(RESIDUALS), rtol=1e-12)


@pytest.mark.parametrize("loss", NOISE_MODELS, ids=repr)
def test_maximising_the_likelihood_gives_the_same_fit(loss):
    X, y = regression(41, 1, df=3)
    best = optimize.minimize(
        lambda b: -loss.logpdf(y - b[1] - X @ b[:1]).sum(), [1.0, 1.0], method="Nelder-Mead",
        options={"xatol": 1e-11, "fatol": 1e-13, "maxfev": 5000},
    )  # fmt: skip
    fit = fr.solve(X, y, loss=loss)
    assert_allclose([*fit.coef, fit.intercept], best.x, atol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_penalty_values_match_the_formula(penalty):
    assert penalty.value(RESIDUALS[:5]) == pytest.approx(penalty_value(penalty, RESIDUALS[:5]))


def test_differences_charges_squared_differences():
    coef = RESIDUALS[:7]
    assert Quadratic.differences(7, 2).value(coef) == pytest.approx(sum(np.diff(coef, 2) ** 2) / 2)


@pytest.mark.parametrize("value", LOSSES + PENALTIES)
def test_losses_and_penalties_are_values(value):
    for twin in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value)):
        assert twin == value
        assert hash(twin) == hash(value)
    assert sum(value == other for other in LOSSES + PENALTIES) == 1
    assert repr(value).startswith(type(value).__name__ + "(")
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.weights = 1


def test_a_penalty_keeps_its_own_copy_of_its_weights():
    weights = np.ones(3)
    penalty = L1(weights)
    weights[0] = 5
    assert penalty == L1([1, 1, 1])
    with pytest.raises(ValueError, match="read-only"):
        penalty.weights[0] = 5


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", [None, *PENALTIES])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_risk_and_its_derivatives_match_finite_differences(loss, penalty, storage):
    (X, y), w, alpha = regression(), weights_for(60), penalty and 0.3
    coef, steps = np.array([1.1, 1.4, 1.6, -0.1, 0.2]), 1e-6 * np.eye(5)

    def value(coef, intercept=2.0):
        return objective(X, y, coef, intercept, loss, penalty, alpha, w)

    def risk(coef):
        return fr.risk(
            storage(X), y, coef, 2.0, loss=loss, penalty=penalty, alpha=alpha, sample_weight=w
        )

    result = risk(coef)
    assert result.value == pytest.approx(value(coef), rel=1e-12)
    slopes = [(value(coef + step) - value(coef - step)) / 2e-6 for step in steps]
    assert_allclose(result.gradient, slopes, atol=1e-7)
    slope = (value(coef, 2 + 1e-6) - value(coef, 2 - 1e-6)) / 2e-6
    assert result.intercept_gradient == pytest.approx(slope, abs=1e-7)
    bends = [(risk(coef + step).gradient - risk(coef - step).gradient) / 2e-6 for step in steps]
    assert_allclose(result.hessian(), bends, atol=1e-7)


def test_stderr_is_that_of_the_mean_loss():
    X, y = regression()
    each = np.abs(y - 2 - X.sum(axis=1))
    result = fr.risk(X, y, np.ones(5), 2, loss=losses.Absolute(), penalty=L1(), alpha=1)
    assert result.stderr == pytest.approx(stats.sem(each), rel=1e-12)
