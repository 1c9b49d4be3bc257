"""Polynomial, Fourier and Gaussian bases."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import correct_digits, read_nist
from scipy import interpolate, sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.basis import Formula, Fourier, Gaussian, Polynomial

BASES = [Polynomial(3), Polynomial(2, interactions=False), Fourier(2, 7.0), Gaussian(4)]
every_basis = pytest.mark.parametrize("basis", BASES, ids=repr)
WHOLE = np.random.default_rng(0).integers(0, 100, (40, 2))


def curve(basis, x, y, model=None):
    return make_pipeline(basis, model or fr.LinearRegression()).fit(x.reshape(len(x), -1), y)


@parametrize_with_checks(BASES)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_polynomials_are_cosines_of_multiple_angles():
    angle = np.linspace(0, np.pi, 50)
    found = Polynomial(30).fit_transform(7 + 3 * np.cos(angle)[:, None])
    assert_allclose(found, np.cos(np.outer(angle, np.arange(1, 31))), atol=1e-12)


def test_degree_thirty_is_well_conditioned_on_timestamps():
    x = 1.7e12 + 1000 * np.arange(500.0)
    certificate = curve(Polynomial(30), x, np.sin(np.arange(500) / 50))[-1].certificate_
    assert certificate.rank == 30
    assert certificate.condition < 10


def test_filip_has_ten_digits(shared):
    X, y, certified, _ = read_nist(shared, "Filip")
    basis, model = curve(Polynomial(10), X[:, 0], y)
    assert correct_digits(basis.to_powers(model.coef_, model.intercept_), certified) >= 10


def test_powers_come_back_for_each_of_several_targets():
    x, powers = np.linspace(2, 5, 20), np.array([[1, -2, 0.5, 3], [4, 0, 1, -1]])
    basis, model = curve(Polynomial(3), x, np.vander(x, 4, increasing=True) @ powers.T)
    assert_allclose(basis.to_powers(model.coef_, model.intercept_), powers, atol=1e-11)


@pytest.mark.parametrize("degree", [1, 3, 6])
def test_the_minimax_polynomial_of_exp_equioscillates(degree):
    x = np.linspace(-1, 1, 2001)
    fit = curve(Polynomial(degree), x, np.exp(x), fr.MinimaxRegressor())
    error = np.exp(x) - fit.predict(x[:, None])
    extreme = np.sign(error[np.abs(error) > (1 - 1e-8) * np.abs(error).max()])
    assert 1 + np.count_nonzero(np.diff(extreme)) == degree + 2


def test_products_span_the_polynomials_of_that_total_degree():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    powers = PolynomialFeatures(3).fit_transform(X)
    expected = powers @ np.linalg.lstsq(powers, y)[0]
    assert_allclose(curve(Polynomial(3), X, y).predict(X), expected, atol=1e-10)


def test_with_as_many_functions_as_points_the_fit_interpolates():
    rng = np.random.default_rng(0)
    x, y, between = np.arange(9.0), rng.normal(size=9), np.linspace(0, 8, 30)
    for basis in (Polynomial(8), Fourier(4, 9), Gaussian(8)):
        assert_allclose(curve(basis, x, y).predict(x[:, None]), y, atol=1e-10)
    found = curve(Polynomial(8), x, y).predict(between[:, None])
    assert_allclose(found, interpolate.barycentric_interpolate(x, y, between), atol=1e-10)


def test_waves_keep_their_phase_far_from_the_origin():
    hour = np.arange(24.0)
    angles = 2 * np.pi * hour / 24
    expected = np.column_stack([f(k * angles) for k in (1, 2) for f in (np.sin, np.cos)])
    found = Fourier(2, 24).fit_transform(24e10 + hour[:, None])
    assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize(("x", "period"), [(np.arange(96.0), 12), (2000 + np.arange(96) / 12, 1)])
def test_a_wave_sampled_at_its_zeros_is_not_fitted(x, period):
    y = np.random.default_rng(0).normal(size=96)
    fit = curve(Fourier(6, period), x, y)
    assert fit[-1].rank_ == 11
    assert_allclose(fit.predict(x[:12, None]), y.reshape(8, 12).mean(axis=0), atol=1e-9)


def test_bumps_follow_the_formula():
    centers, width = np.array([[10, 20], [60, 50]]), np.array([30, 50])
    expected = np.exp(-(((WHOLE[:, None] - centers) / width) ** 2).sum(axis=2) / 2)
    assert_allclose(Gaussian(centers, width).fit_transform(WHOLE), expected)


def test_a_count_of_bumps_is_spread_evenly_and_as_wide_as_its_spacing():
    basis = Gaussian(5).fit([[2], [3], [10]])
    assert_allclose(basis.centers_[:, 0], [2, 4, 6, 8, 10])
    assert_allclose(basis.width_, [2])


def test_a_bump_far_from_every_row_is_not_fitted():
    x = np.linspace(0, 1, 30)
    assert curve(Gaussian([0.5, 12, 26], 1), x, np.sin(9 * x))[-1].coef_[1:].tolist() == [0, 0]


@pytest.mark.parametrize("basis", [Polynomial(4), Gaussian(6)], ids=repr)
def test_units_and_offsets_do_not_matter(basis):
    wild = (WHOLE + np.array([1.7e12, 0])) * [2.0**40, 2.0**-40]
    assert_allclose(basis.fit_transform(wild), basis.fit_transform(WHOLE), atol=1e-12)


@every_basis
def test_every_container_gives_the_same_columns(basis):
    expected = clone(basis).fit_transform(WHOLE.astype(float))
    for X in (
        WHOLE.astype(np.int8),
        WHOLE.astype(np.float32),
        WHOLE.tolist(),
        sparse.csr_array(WHOLE),
        pd.DataFrame(WHOLE, dtype="Int64"),
        pl.DataFrame(WHOLE),
    ):
        assert_array_equal(clone(basis).fit_transform(X), expected)


@every_basis
def test_a_constant_column_is_harmless(basis):
    assert np.isfinite(clone(basis).fit([[3.0], [3.0]]).transform([[3.0], [4.0]])).all()


@pytest.mark.parametrize(
    ("basis", "names"),
    [
        (Polynomial(2), ["T1(a)", "T1(b)", "T2(a)", "T1(a):T1(b)", "T2(b)"]),
        (Polynomial(2, interactions=False), ["T1(a)", "T2(a)", "T1(b)", "T2(b)"]),
        (Fourier(1, [7, 24]), ["sin1(a)", "cos1(a)", "sin1(b)", "cos1(b)"]),
        (Gaussian(2), ["bump1(a, b)", "bump2(a, b)"]),
    ],
)
def test_columns_are_named(basis, names):
    frame = pd.DataFrame(WHOLE, columns=["a", "b"])
    assert list(basis.set_output(transform="pandas").fit_transform(frame)) == names


@every_basis
def test_a_pickle_names_nothing_private(basis):
    stored = pickle.dumps(clone(basis).fit(WHOLE), protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {m for m in modules if m.startswith("fastreg")} == {"fastreg.basis"}


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (Polynomial(0), "degree must be at least 1"),
        (Polynomial(2.5), "degree must be an integer"),
        (Polynomial(2000), "degree=2000 on 2 columns makes 2,003,000 functions"),
        (Fourier(0, 1), "n_terms must be at least 1"),
        (Fourier(1, 0), "period must be finite and above 0"),
        (Fourier(1, [1, 2, 3]), "period has shape"),
        (Gaussian(0), "centers must be at least 1"),
        (Gaussian([1, 2, 3]), "centers must be a count, or a row of 2"),
        (Gaussian([[1, np.nan]]), "centers has NaN"),
        (Gaussian(3, -1), "width must be finite and above 0"),
    ],
)
def test_a_bad_parameter_is_named(basis, message):
    with pytest.raises((TypeError, ValueError), match=message):
        basis.fit(WHOLE)


def test_bad_data_is_named():
    with pytest.raises(ValueError, match=r"NaN in column 'age' \(row 1\)"):
        Polynomial().fit(pd.DataFrame({"age": [1, None]}))
    with pytest.raises(ValueError, match="one variable, but X had 2"):
        Polynomial().fit(WHOLE).to_powers(np.ones(5))
    with pytest.raises(ValueError, match="coef has shape"):
        Polynomial().fit(WHOLE[:, :1]).to_powers(np.ones(3))


@every_basis
def test_dates_and_durations_are_refused(basis):
    days = pd.DataFrame({"day": pd.date_range("2020", periods=9, freq="h")})
    hidden = [list(days.to_numpy()), days.astype("category")]
    for X in (days, days.to_numpy(), days - days.min(), pl.from_pandas(days), *hidden):
        with pytest.raises(ValueError, match="X has dates or durations"):
            clone(basis).fit(X)


@pytest.mark.parametrize("step", [1, 0.25])
def test_waves_keep_their_values_at_huge_x(step):
    offsets = step * np.arange(96)
    angles = 2 * np.pi * np.outer(offsets, [1, 2, 3]) / 24
    found = Fourier(3, 24).fit_transform(24 * 4e13 + offsets[:, None])
    assert_allclose(found[:, ::2], np.sin(angles), atol=1e-13)
    assert_allclose(found[:, 1::2], np.cos(angles), atol=1e-13)


def test_labelled_parameters_are_read_by_their_labels():
    frame, given = pd.DataFrame(WHOLE, columns=["a", "b"]), pd.Series({"b": 7, "a": 24})
    assert Fourier(1, given).fit(frame).period_.tolist() == [24, 7]
    bumps = Gaussian(given.to_frame("first").T, given).fit(frame)
    assert bumps.centers_[0].tolist() == bumps.width_.tolist() == [24, 7]
    with pytest.raises(ValueError, match="period is labelled b, z"):
        Fourier(1, given.rename({"a": "z"})).fit(frame)


@pytest.mark.parametrize(
    ("basis", "shape", "size"),
    [
        (Polynomial(3), (10_000, 100), r"10,000 × 176,850 array \(13.2 GiB\): lower degree"),
        (Fourier(500, 7), (10_000, 100), "10,000 × 100,000 .* lower n_terms"),
        (Fourier(10**12, 7), (1, 1), "1 × 2,000,000,000,000"),
        (Gaussian(50_000), (100_000, 2), "100,000 × 50,000 .* fewer centers"),
        (Gaussian(np.zeros(50_000)), (100_000, 1), "100,000 × 50,000"),
    ],
)
def test_a_huge_basis_is_refused_with_its_size(basis, shape, size):
    with pytest.raises(MemoryError, match=size):
        basis.fit(np.zeros(shape))


@pytest.mark.parametrize("basis", [Polynomial(1000), Fourier(500, 7), Gaussian(1000)], ids=repr)
def test_too_many_new_rows_are_refused(basis):
    with pytest.raises(MemoryError, match="300,000 × 1,000"):
        basis.fit(WHOLE[:, :1]).transform(np.zeros((300_000, 1)))


def test_a_huge_sparse_matrix_is_not_made_dense():
    with pytest.raises(MemoryError, match=r"dense.*100,000 × 100,000"):
        Gaussian(3).fit(sparse.eye_array(100_000))


@every_basis
def test_columns_named_by_numbers_keep_their_order(basis):
    frame = pd.DataFrame(WHOLE, columns=[2021, 2022])
    with pytest.raises(ValueError, match="same order"):
        clone(basis).fit(frame).transform(frame[[2022, 2021]])


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
@pytest.mark.parametrize("basis", [*BASES, Formula("a + b")], ids=repr)
def test_a_response_in_another_order_is_warned_of(basis, method):
    frame = pd.DataFrame(WHOLE, columns=["a", "b"])
    with pytest.warns(UserWarning, match="y has the same index as X in another order"):
        getattr(clone(basis), method)(frame.sort_values("a"), frame.b)
