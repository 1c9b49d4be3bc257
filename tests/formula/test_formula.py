"""From a frame with text columns to a named design."""

import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg.basis import Formula

pytestmark = pytest.mark.filterwarnings("error")

COLUMNS = {
    "x": [100, 20, 30, 40, 50, 60],
    "k": [3, 1, 2, 3, 1, 2],
    "town": ["b", "a", "c", "a", "b", "c"],
    "flag": [True, False, True, True, False, False],
}
FRAME = pd.DataFrame(COLUMNS)
x, k, town, flag = (np.array(column) for column in COLUMNS.values())


def design(formula, frame=FRAME, **options):
    basis = Formula(formula, **options)
    values = basis.fit_transform(frame)
    assert_array_equal(basis.transform(frame), values)
    return dict(zip(basis.get_feature_names_out(), values.T.tolist(), strict=True))


def written_out(columns):
    return {name: (1.0 * values).tolist() for name, values in columns.items()}


def test_levels_and_interactions_are_as_written_out():
    b, c = town == "b", town == "c"
    assert design("x * town") == written_out(
        {"x": x, "town[T.b]": b, "town[T.c]": c, "x:town[T.b]": x * b, "x:town[T.c]": x * c}
    )


def test_the_reference_is_given_or_is_the_first_category_that_occurs():
    expected = written_out({"town[T.a]": town == "a", "town[T.b]": town == "b"})
    order = ["unused", "c", "a", "b"]
    assert design("town", reference={"town": "c"}) == expected
    assert design("town", FRAME.astype({"town": pd.CategoricalDtype(order)})) == expected
    assert design("town", pl.DataFrame(COLUMNS).cast({"town": pl.Enum(order)})) == expected
    assert list(design("C(town, contr.treatment('c'))").values()) == list(expected.values())


def test_numbers_can_be_levels():
    assert design("C(k)") == written_out({"C(k)[T.2]": k == 2, "C(k)[T.3]": k == 3})
    assert design("k", reference={"k": 3}) == written_out({"k[T.1]": k == 1, "k[T.2]": k == 2})


def test_without_an_intercept_every_level_has_a_column():
    assert design("0 + town") == written_out({f"town[{v}]": town == v for v in "abc"})


def test_a_dot_is_every_column_of_the_training_frame():
    basis = Formula(". - town").fit(FRAME)
    assert_array_equal(basis.transform(FRAME.assign(more=1)), np.column_stack([x, k, flag]))


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        dict(FRAME.astype({"town": "category", "x": object}).items()),
        FRAME.astype({"x": "int8", "k": "float32", "town": "category"}),
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.set_axis([7] * 6).assign(unused=[None, [], 1, "a", 2.0, np.nan]),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"town": pl.Categorical, "x": pl.Int8}),
        pa.table(COLUMNS),
    ],
)
def test_every_kind_of_frame_gives_the_same_design(frame):
    formula = "x * town + I(x**2) + x:flag + C(k)"
    assert design(formula, frame) == design(formula)
    assert_array_equal(
        Formula(formula).fit(FRAME).transform(frame), Formula(formula).fit_transform(FRAME)
    )


def test_a_dict_of_series_is_matched_by_position():
    a, b = pd.Series([1, 2, 3]), pd.Series([30, 20, 10], index=[2, 1, 0])
    expected, basis = [[1, 30], [2, 20], [3, 10]], Formula("a + b")
    assert basis.fit_transform({"a": a, "b": b.set_axis([7, 7, 9])}).tolist() == expected
    for method in (basis.fit_transform, basis.transform):
        with pytest.warns(UserWarning, match=r"X\['b'\] has the same index as X\['a'\]") as caught:
            assert method({"a": a, "b": b}).tolist() == expected
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match=r"y has the same index as X\['a'\]"):
        Formula("a").fit({"a": a}, b)
    with pytest.raises(ValueError, match="same length"):
        Formula("a").fit({"a": a, "b": b[:2]})


def test_odd_column_names_work():
    frame = pd.DataFrame({"unit price": x, "stack.loss": k, "scale": town})
    assert design("log(`unit price`) + stack.loss + scale", frame)["stack.loss"] == k.tolist()


def test_new_rows_use_what_training_learnt_even_from_a_pickle():
    basis = Formula("center(x) + town + C(k) + bs(x, df=4) + poly(k, 2) + cr(x, df=3)")
    whole = basis.fit_transform(FRAME)
    stored = pickle.dumps(basis, protocol=2)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {m for m in modules if m.startswith(("fastreg", "formulaic", "pandas"))} == {
        "fastreg.basis"
    }
    row = pickle.loads(stored).transform(FRAME.iloc[[2], ::-1])
    assert_allclose(row, whole[[2]], atol=1e-14)
    assert row[0, 0] == 30 - x.mean()


def test_an_unseen_level_is_named_and_counts_as_the_reference():
    basis = Formula("x * town + C(k)").fit(FRAME)
    usual = basis.transform({"x": [5], "town": ["a"], "k": [1]})
    with pytest.warns(UserWarning, match="'town' has levels that training did not: 'zed'"):
        assert_array_equal(basis.transform({"x": [5], "town": ["zed"], "k": [1]}), usual)
    with pytest.warns(UserWarning, match=r"'C\(k\)' has levels that training did not: 9"):
        assert_array_equal(basis.transform({"x": [5], "town": ["a"], "k": [9]}), usual)


def test_it_cross_validates_in_a_pipeline():
    frame = pd.concat([FRAME] * 3)
    y = frame.x * (frame.town == "b") + 2
    pipeline = make_pipeline(Formula("x * town"), fr.LinearRegression())
    assert_allclose(cross_val_score(pipeline, frame, y, cv=3), 1)


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        ("k ~ x", FRAME, "only the right-hand side"),
        ("x + ", FRAME, "formula 'x \\+ ' is not usable"),
        ("x + nope", FRAME, "nope"),
        ("1", FRAME, "makes no columns"),
        (3, FRAME, "formula must be a string"),
        ("log(k - 1)", FRAME, r"infinity for 'log\(k - 1\)' in row 1"),
        ("x", FRAME.assign(x=[1, 2, None, 4, 5, 6]), r"missing value in column 'x' \(row 2\)"),
        ("bs(x, df=4)", FRAME.assign(x=[1, 2, None, 4, 5, 6]), r"column 'x' \(row 2\)"),
        ("town", FRAME.assign(town=[*"abcab", None]), r"column 'town' \(row 5\)"),
        ("x + day", FRAME.assign(day=pd.date_range("2020", periods=6)), "'day' holds dates"),
        ("C(id)", FRAME.assign(id=2.0**60 * k), "'id' are too large"),
        ("x", FRAME.to_numpy(), "X must be a data frame"),
        ("x", FRAME[:0], "X has no rows"),
        ("x", FRAME[["x", "x"]], "two columns named 'x'"),
    ],
)
def test_bad_input_is_named(formula, frame, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Formula(formula).fit(frame)


def test_a_bad_reference_and_bad_new_rows_are_named():
    with pytest.raises(ValueError, match="level 'z', but column 'town' has 'a', 'b', 'c'"):
        Formula("town", reference={"town": "z"}).fit(FRAME)
    with pytest.raises(ValueError, match="column 'city', which X does not have"):
        Formula("town", reference={"city": "a"}).fit(FRAME)
    basis = Formula("x + town").fit(FRAME)
    with pytest.raises(ValueError, match="lacks columns that the formula uses: 'town'"):
        basis.transform(FRAME[["x"]])
    with pytest.raises(ValueError, match="'x' was numeric in training"):
        basis.transform(FRAME.assign(x="many"))


def test_a_plain_import_needs_neither_extra():
    code = "import sys, fastreg; fastreg.basis.Formula('a'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"formulaic", "matplotlib"} & set(loaded)


def test_a_column_named_one_is_not_the_intercept():
    frame = pd.DataFrame({0: x, 1: k, 2: x * k})
    assert design(".", frame) == written_out({"0": x, "1": k, "2": x * k})
    assert design(". - `1`", frame) == written_out({"0": x, "2": x * k})
    assert design("1 + `1` + `0`:`1`", frame) == written_out({"1": k, "0:1": x * k})
    with pytest.raises(ValueError, match="X has no column '1'"):
        Formula("x + `1`").fit(FRAME)


def test_names_that_differ_in_punctuation_keep_their_own_state():
    frame = pd.DataFrame({"price ($)": x, "price (€)": k})
    basis = Formula("center(`price ($)`) + center(`price (€)`)").fit(frame)
    assert list(basis.terms_) == ["center(`price ($)`)", "center(`price (€)`)"]
    assert_allclose(basis.transform(frame[:1]), [[100 - 50, 3 - 2]])


def test_odd_names_come_back_in_columns_levels_and_messages():
    frame = pd.DataFrame({"a b": x, "a b c": k, "class": town, "p.q": k})
    assert design("I(`a b c` * `a b`) + Q('a b') + p.q + `p.q` + `class`", frame) == written_out(
        {"I(`a b c` * `a b`)": k * x, "Q('a b')": x, "p.q": k}
        | {"class[T.b]": town == "b", "class[T.c]": town == "c"}
    )
    basis = Formula("`a b c`", reference={"a b c": 3}).fit(frame)
    assert basis.levels_ == {"a b c": [3, 1, 2]}
    with pytest.warns(UserWarning, match="'a b c' has levels that training did not: 9"):
        assert_array_equal(basis.transform({"a b c": [9, 2]}), [[0, 0], [0, 1]])
    with pytest.raises(ValueError, match=r"nope\(`a b`\)"):
        Formula("nope(`a b`)").fit(frame)
