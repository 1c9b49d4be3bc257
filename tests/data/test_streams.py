"""`partial_fit` and `half_life`."""

import pickle
import pickletools

import mpmath
import numpy as np
import pandas as pd
import pytest
from catalogue import fitted, over
from flows import KINDS, assert_same_fit, hard_data, mixed_precision
from numpy.testing import assert_allclose, assert_array_equal
from oracles import correct_digits, least_norm_fit, regression, weights_for
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from statsmodels.regression.linear_model import WLS

import fastreg as fr

STREAMING = {
    "LinearRegression": fr.LinearRegression(),
    "no-intercept": fr.LinearRegression(fit_intercept=False),
    "Ridge": fr.Ridge(3.0),
    "Ridge-standardized": fr.Ridge(3.0, standardize=True, fit_intercept=False),
    "Lasso": fr.Lasso(0.05, standardize=True),
    "ElasticNet": fr.ElasticNet(0.05, positive=True),
    "Bayesian": fr.BayesianLinearRegression(0.5, 3.0),
}
CUTS = [1, 2, 5, 5, 100, 300, 301, 450]


def streamed(model, X, y, weights=None, cuts=CUTS, wrap=np.asarray):
    model = clone(model)
    for rows in np.split(np.arange(len(y)), cuts):
        chunk = wrap(X[rows]) if len(rows) else X[rows]
        model.partial_fit(chunk, y[rows], None if weights is None else weights[rows])
    return model


@pytest.mark.parametrize("half_life", [None, 70])
@pytest.mark.parametrize("kind", KINDS)
@over(STREAMING)
def test_chunks_give_the_fit_to_all_rows(model, kind, half_life):
    (X, y), weights = hard_data(kind), weights_for(600)
    weights[100:300] = weights[7] = 0
    model = clone(model).set_params(half_life=half_life)
    # Without an intercept a timestamp's spread is eight digits below its size.
    rtol = 1e-7 if kind == "timestamps" and not model.fit_intercept else 1e-9
    assert_same_fit(streamed(model, X, y, weights), fitted(model, X, y, weights), X, rtol)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
def test_half_life_is_scikit_learn_with_halving_weights(name):
    X, y = regression(600)
    options = {} if name == "LinearRegression" else {"alpha": 0.1, "tol": 1e-13}
    weights = weights_for(600)
    theirs = getattr(linear_model, name)(**options)
    theirs.fit(X, y, weights * 0.5 ** (np.arange(600)[::-1] / 40))
    model = getattr(fr, name)(half_life=40, **options)
    assert_same_fit(fitted(model, X, y, weights), theirs, X)
    assert_same_fit(streamed(model, X, y, weights), theirs, X)


@pytest.mark.parametrize("half_life", [None, 70])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_streamed_posterior_is_the_one_from_all_rows(fit_intercept, half_life):
    (X, y), weights = hard_data("dummy"), weights_for(600)
    weights[100:300] = 0
    model = fr.BayesianLinearRegression(fit_intercept=fit_intercept, half_life=half_life)
    found, expected = streamed(model, X, y, weights), fitted(model, X, y, weights)
    assert found.log_evidence_ == pytest.approx(expected.log_evidence_, rel=1e-11)
    assert_allclose(found.predict(X, return_std=True), expected.predict(X, return_std=True), 1e-10)
    assert_allclose(found.summary(X, y, weights).stderr, expected.summary().stderr, 1e-10)


def test_a_decayed_row_counts_in_part_towards_the_noise():
    X, y = regression(3000)
    decay = 0.5 ** (np.arange(3000)[::-1] / 200)
    ridge = linear_model.Ridge(2.0).fit(X, y, decay)
    squares = decay @ (y - ridge.predict(X)) ** 2 + 2 * ridge.coef_ @ ridge.coef_
    model = fr.BayesianLinearRegression(0.0, 2.0, noise_prior=(0, 0), half_life=200).fit(X, y)
    assert_same_fit(model, ridge, X)
    assert model.noise_variance_ == pytest.approx(squares / (decay.sum() - 3))


def test_a_summary_with_half_life_needs_a_sandwich():
    X, y = regression(300)
    model = streamed(fr.LinearRegression(half_life=90), X, y, cuts=3)
    theirs = WLS(y, np.c_[np.ones(300), X], 0.5 ** (np.arange(300)[::-1] / 90)).fit(cov_type="HC3")
    assert_allclose(model.summary(X, y, cov="HC3").stderr, theirs.bse)
    with pytest.raises(ValueError, match="pass cov='HC3'"):
        model.summary(X, y)


def test_every_prefix_is_the_fit_of_least_norm():
    X, y = regression(30, 12)
    model = fr.LinearRegression()
    for n in range(1, 31):
        model.partial_fit(X[n - 1 : n], y[n - 1 : n])
        coef, intercept = least_norm_fit(X[:n], y[:n])
        assert_allclose(np.append(model.coef_, model.intercept_), [*coef, intercept], atol=1e-10)
        assert model.rank_ == min(n - 1, 12)
        singular = np.linalg.svd(X[:n] - X[:n].mean(axis=0), compute_uv=False)
        assert_allclose(model.singular_, singular, atol=1e-11)


def test_large_chunks_of_well_conditioned_rows_lose_nothing():
    X, y = regression(30_000)
    X[:, 4] = np.arange(30_000) // 10_000
    model = streamed(fr.LinearRegression(), X, y, cuts=3)
    assert_allclose(model.coef_, least_norm_fit(X, y)[0], atol=1e-13)


@pytest.mark.parametrize("copies", [1, 100])
def test_least_squares_keeps_the_digits_of_qr(copies):
    """The condition is about 1e7, at which the normal equations would leave two digits."""
    t = np.linspace(0, 1, 60)
    X = t[:, None] ** np.arange(1, 11)
    y = X @ np.ones(10) + 1 + 1e-8 * np.cos(40 * t)
    with mpmath.workdps(60):
        exact = mpmath.lu_solve(mpmath.matrix(np.c_[X, np.ones(60)]), mpmath.matrix(y))
    model = streamed(fr.LinearRegression(), np.tile(X, (copies, 1)), np.tile(y, copies), cuts=3)
    found = np.append(model.coef_, model.intercept_)
    assert correct_digits(found, np.array(exact.tolist(), dtype=float).ravel()) > 8


def test_a_dependent_column_stays_so_over_many_chunks():
    X, y = regression(1000, 3)
    X = np.c_[X, X[:, 2] + 2]
    model = streamed(fr.LinearRegression(), X, y, cuts=1000)
    assert model.rank_ == 3
    assert_allclose(model.coef_, least_norm_fit(X, y)[0], atol=1e-11)


@pytest.mark.parametrize("half_lives", [40, 200])
def test_a_column_not_seen_for_long_keeps_its_coefficient(half_lives):
    X, y = regression(40 + 10 * half_lives, 3)
    X[20:, 1] = 0
    weights = 0.5 ** (np.arange(len(y))[::-1] / 10)
    with mpmath.workdps(150):
        A, root = np.c_[X, np.ones(len(y))], np.sqrt(weights)
        exact = mpmath.lu_solve(mpmath.matrix(A * root[:, None]), mpmath.matrix(y * root))
    model = streamed(fr.LinearRegression(half_life=10), X, y, cuts=8)
    assert_allclose(model.coef_, np.array(exact.tolist(), dtype=float)[:3, 0], rtol=1e-9)


def test_a_column_that_has_faded_altogether_is_forgotten():
    X, y = regression(6000, 3)
    X[20:, 1] = 0
    expected = least_norm_fit(X[-400:], y[-400:], 0.5 ** (np.arange(400)[::-1] / 4))[0]
    model = fr.LinearRegression(half_life=4)
    assert_allclose(streamed(model, X, y, cuts=100).coef_, expected, atol=1e-10)
    assert_allclose(fitted(model, X, y).coef_, expected, atol=1e-10)


@pytest.mark.parametrize("wrap", [sparse.csr_array, pd.DataFrame, np.float32, np.ndarray.tolist])
@over(STREAMING)
def test_every_container_gives_the_same_stream(model, wrap):
    X, y = hard_data("dummy")
    X = X.astype(np.float32).astype(float)
    assert_same_fit(streamed(model, X, y, wrap=wrap), fitted(model, X, y), X)


def test_each_column_of_a_frame_has_its_own_precision():
    X, y = mixed_precision()
    model = fr.LinearRegression().partial_fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    assert (model.rank_, round(model.coef_[0], 4)) == (4, 0.002)


def test_float32_chunks_have_the_rank_of_float32():
    X, y = regression(600, 3)
    X = np.c_[X, X[:, 0] / 3 + X[:, 1]].astype(np.float32)
    assert streamed(fr.LinearRegression(), X, y).rank_ == 3


@pytest.mark.parametrize("targets", [1, 3, 5])
@over(STREAMING, without=["Bayesian"])
def test_many_targets(model, targets):
    X, y = hard_data("dummy")
    Y = np.column_stack([y, 1e6 - y, X[:, :3] ** 2])[:, :targets]
    found, expected = streamed(model, X, Y), fitted(model, X, Y)
    assert np.shape(found.intercept_) == np.shape(expected.intercept_)
    assert_allclose(found.predict(X), expected.predict(X), rtol=1e-10, atol=1e-9, strict=True)


def test_wide_chunks_need_no_square_matrix():
    X, y = regression(40, 3000)
    model = streamed(fr.Ridge(), X, y, cuts=4)
    assert_allclose(model.coef_, linear_model.Ridge().fit(X, y).coef_, atol=1e-11)
    assert len(pickle.dumps(model)) < 3 * X.nbytes


@over(STREAMING)
def test_a_stream_goes_on_after_pickling_and_stores_only_arrays(model):
    X, y = regression(600)
    model = clone(model).partial_fit(X[:200], y[:200])
    stored = pickle.dumps(model, protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {name for name in modules if name.startswith("fastreg")} == {"fastreg"}
    assert all(type(value) is np.ndarray for value in model._stream_.values())
    restored = pickle.loads(stored).partial_fit(X[200:], y[200:])
    assert_array_equal(restored.coef_, model.partial_fit(X[200:], y[200:]).coef_)
    assert len(pickle.dumps(restored, protocol=2)) < len(stored) + 200


def test_a_state_of_another_version_is_refused():
    X, y = regression()
    model = fr.Ridge().partial_fit(X, y)
    model._stream_["version"] = np.array(99)
    with pytest.raises(ValueError, match="format 99"):
        model.partial_fit(X, y)


def test_parameters_may_change_between_chunks():
    X, y = regression(600)
    model = fr.Lasso(1.0, fit_intercept=False).partial_fit(X[:99], y[:99])
    model.set_params(alpha=0.02, fit_intercept=True).partial_fit(X[99:], y[99:])
    assert_same_fit(model, linear_model.Lasso(0.02, tol=1e-14).fit(X, y), X)


@over(STREAMING)
def test_fit_ends_a_stream_and_cannot_be_continued(model):
    X, y = regression()
    model = clone(model).partial_fit(X, -y).fit(X, y)
    assert_array_equal(model.coef_, fitted(model, X, y).coef_)
    with pytest.raises(ValueError, match="cannot continue from fit"):
        model.partial_fit(X, y)


def spoil(frame, value):
    frame = frame.copy()
    frame.loc[3, "b"] = value
    return frame


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (spoil(X, np.nan), y), r"X has NaN in column 'b' \(row 3\)"),
        (lambda X, y: (spoil(X, np.inf), y, 0 * y), "X has infinity"),
        (lambda X, y: (spoil(X, 1e200), y), "too large to square"),
        (lambda X, y: (X, y * np.nan), "y has NaN"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X, np.c_[y, y]), "same targets"),
        (lambda X, y: (X, y, -np.ones(60)), "sample_weight is negative"),
        (lambda X, y: (X[list("abcd")], y), "feature names"),
        (lambda X, y: (X[list("edcba")], y), "same order"),
    ],
)
def test_a_refused_chunk_changes_nothing(change, message):
    X, y = regression()
    X = pd.DataFrame(X, columns=list("abcde"))
    model = fr.Ridge(half_life=50).partial_fit(X, y).partial_fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*change(X, y))
    assert pickle.dumps(model) == before
    assert model.feature_names_in_.tolist() == list("abcde")


def test_a_summary_that_would_not_fit_in_memory_is_refused():
    X = sparse.eye_array(2000, 1_000_000, format="csr")
    with pytest.raises(MemoryError, match="GiB"):
        fr.Ridge().partial_fit(X, np.arange(2000))


def test_a_first_chunk_must_have_weight():
    X, y = regression()
    with pytest.raises(ValueError, match="X has no rows"):
        fr.Ridge().partial_fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="sample_weight is zero"):
        fr.Ridge().partial_fit(X, y, 0 * y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("half_life", [0, -1, np.nan, "long"])
def test_a_bad_half_life_is_named(method, half_life):
    with pytest.raises((ValueError, TypeError), match="half_life must be"):
        getattr(fr.Lasso(half_life=half_life), method)(*regression())


def test_swapped_targets_are_refused():
    X, y = regression()
    Y = pd.DataFrame({"u": y, "v": -y})
    model = fr.Ridge().partial_fit(X, Y).partial_fit(X, Y.to_numpy())
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"y has the columns \['v', 'u'\]"):
        model.partial_fit(X, Y[["v", "u"]])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("idle", [50, 5000, 9000, 30_000])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "BayesianLinearRegression"])
def test_rows_of_no_weight_fade_the_others_but_do_not_erase_them(name, idle):
    X, y = regression(100 + idle)
    weights, decay = 1.0 * (np.arange(len(y)) < 100), 0.5 ** (np.arange(100)[::-1] / 10)
    theirs = {
        "LinearRegression": linear_model.LinearRegression(),
        "Lasso": linear_model.Lasso(tol=1e-14),
    }.get(name, linear_model.Ridge(2 ** min(idle / 10, 200)))
    theirs.fit(X[:100], y[:100], decay)
    model = getattr(fr, name)(half_life=10)
    for found in (
        fitted(model, X, y, weights),
        streamed(model, X, y, weights, [100, 120]),
        streamed(model, X, y, weights, [len(y)]),
    ):
        assert_allclose(found.coef_, theirs.coef_, atol=1e-9)
        assert found.intercept_ == pytest.approx(theirs.intercept_)


def test_a_posterior_whose_rows_have_faded_says_so_and_recovers():
    X, y = regression(200)
    weights = 1.0 * (np.arange(200) // 50 != 2)
    model = fr.BayesianLinearRegression(half_life=10)
    stream = streamed(model, X[:150], y[:150], weights[:150], [100])
    assert stream.noise_variance_ == np.inf
    with pytest.raises(ValueError, match=r"half_life has faded the rows to 0\.47"):
        stream.predict(X, return_std=True)
    stream.partial_fit(X[150:], y[150:])
    assert stream.log_evidence_ == pytest.approx(fitted(model, X, y, weights).log_evidence_)


def test_weights_whose_sum_overflows_are_named():
    X, y = regression()
    with pytest.raises(ValueError, match="sample_weight is too large"):
        fr.Ridge().partial_fit(X, y, np.full(60, 1e308))
    model = fr.LinearRegression().partial_fit(X, y, 2e306)
    with pytest.raises(ValueError, match="sample_weight is too large"):
        model.partial_fit(X, y, 2e306)


def test_a_flat_prior_asks_for_a_larger_first_chunk():
    X, y = regression()
    with pytest.raises(ValueError, match="larger first chunk"):
        fr.BayesianLinearRegression(prior_precision=0).partial_fit(X[:1], y[:1])


@pytest.mark.parametrize("name", ["prior_mean", "prior_precision"])
def test_a_prior_labelled_in_another_order_is_refused(name):
    X, y = regression(60, 2)
    X, prior = pd.DataFrame(X, columns=["a", "b"]), pd.Series({"a": 1.0, "b": 2.0})
    fr.BayesianLinearRegression(**{name: prior}).partial_fit(X, y)
    with pytest.raises(ValueError, match=f"{name} is labelled"):
        fr.BayesianLinearRegression(**{name: prior[::-1]}).partial_fit(X, y)
