"""A formula means what an R user would read in it, or says why not."""

import datetime as dt
import random
import warnings
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import fastreg as fr
from fastreg.basis import Formula

pytestmark = pytest.mark.filterwarnings("error")

SIZES = ["low", "mid", "high"]
FRAME = pd.DataFrame(
    {
        "x": [10.0, 20, 30, 2],
        "k": np.array([100, 2, 3, 2], dtype=np.int8),
        "g": ["a", "b", "c", "a"],
        "flag": [True, False, True, False],
        "other": [True, True, False, False],
        "size": pd.Categorical(["low", "mid", "high", "mid"], SIZES, ordered=True),
    }
)
LIBRARIES = {
    "pandas": lambda frame: frame,
    "Arrow in pandas": lambda frame: as_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": lambda frame: pl.from_pandas(frame).cast({"size": pl.Enum(SIZES)}),
    "Arrow": lambda frame: as_arrow(frame),
    "dict of Arrow": lambda frame: dict(zip(frame, as_arrow(frame).columns, strict=True)),
}


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def column(formula, frame=FRAME):
    return Formula(formula).fit(frame).transform(frame)[:, 0].tolist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(x > 15) + (x > 25)", [0, 1, 2, 0]),
        ("(x > 5).astype(int)", [1, 1, 1, 0]),
        ("flag + other", [2, 1, 1, 0]),
        ("flag - other", [0, -1, 1, 0]),
        ("flag * other", [1, 0, 0, 0]),
        ("-flag", [-1, 0, -1, 0]),
        ("np.add(flag, other)", [2, 1, 1, 0]),
        ("~flag", [0, 1, 0, 1]),
        ("~(flag * other)", [0, 1, 1, 1]),
        ("~flag & (x > 5) | (g == 'c')", [0, 1, 1, 0]),
        ("x.where(flag, 0)", [10, 0, 30, 0]),
        ("flag.where(other, 5)", [1, 0, 5, 5]),
        ("flag.map({0: 3, 1: 5})", [5, 3, 5, 3]),
        ("np.exp(flag)", [np.e, 1, np.e, 1]),
        ("x^2", [100, 400, 900, 4]),
        ("2*x^2 + 1", [201, 801, 1801, 9]),
        ("(2*x)^2", [400, 1600, 3600, 16]),
        ("-x^2", [-100, -400, -900, -4]),
        ("x^-1", [1 / 10, 1 / 20, 1 / 30, 1 / 2]),
        ("x^2^0", [10, 20, 30, 2]),
        ("(g + '^') == 'a^'", [1, 0, 0, 1]),
        ("`g` == 'g'", [0, 0, 0, 0]),
        ("exp10(x)", [1e10, 1e20, 1e30, 100]),
        ("k * k", [10_000, 4, 9, 4]),
        ("k.astype('int8') ** 2", [10_000, 4, 9, 4]),
        ("k.astype(int) ** 10", [1e20, 2**10, 3**10, 2**10]),
        ("k.astype(int).pow(10)", [1e20, 2**10, 3**10, 2**10]),
        ("np.power(k.astype(int), 10)", [1e20, 2**10, 3**10, 2**10]),
        ("k.astype(int) ** -1", [1 / 100, 1 / 2, 1 / 3, 1 / 2]),
        ("size.cat.codes * 100", [0, 100, 200, 100]),
        ("np.exp(size.cat.codes)", np.exp([0.0, 1, 2, 1])),
        ("np.array([7, 8, 9, 10])[size.cat.codes + 1]", [8, 9, 10, 9]),
        ("size > 'low'", [0, 1, 1, 1]),
        ("flag != other", [0, 1, 1, 0]),
        ("flag ** other", [1, 0, 1, 1]),
        ("x^flag", [10, 1, 30, 1]),
        ("(k - 2)^(k == 2)", [1, 0, 1, 0]),
        ("k.astype(str) == '2'", [0, 1, 0, 1]),
        ("(k // 2).map(str).str.len()", [2, 1, 1, 1]),
        ("np.where(flag, k, 0).astype(str) == '3'", [0, 0, 1, 0]),
        ("k ** 10", [1e20, 2**10, 3**10, 2**10]),
        ("np.prod([k] * 10, axis=0)", [1e20, 2**10, 3**10, 2**10]),
        ("k.map(lambda v: v ** 10)", [1e20, 2**10, 3**10, 2**10]),
        ("k.pipe(np.power, 10)", [1e20, 2**10, 3**10, 2**10]),
        ("np.polyval([2**60, 0], k)", np.multiply(2.0**60, [100, 2, 3, 2])),
        ("1 << k", [2.0**100, 4, 8, 4]),
        ("np.lcm(k, 2**61)", np.multiply(2.0**61, [25, 1, 3, 1])),
        ("np.reciprocal(k)", [1 / 100, 1 / 2, 1 / 3, 1 / 2]),
        ("np.piecewise(k.values, [k.values > 2], [0.5, 2])", [0.5, 2, 0.5, 2]),
        ("k.where(flag, 0.5)", [100, 0.5, 3, 0.5]),
        ("k.clip(2.5, 3.5)", [3.5, 2.5, 3, 2.5]),
        ("np.take(np.arange(101), k)", [100, 2, 3, 2]),
        ("k.astype(int) & 1", [0, 0, 1, 0]),
        ("size.map({'low': 1, 'mid': 2, 'high': 5})", [1, 2, 5, 2]),
        ("size.map({'low': 5, 'mid': 2, 'high': 1}) > 2", [1, 0, 0, 0]),
        ("size.apply(lambda v: ord(v[0]) - 100) * x", [80, 180, 120, 18]),
    ],
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_expressions_are_as_worked_by_hand(expression, expected, library):
    assert_allclose(column(f"I({expression})", LIBRARIES[library](FRAME)), expected, rtol=1e-14)


def test_products_of_large_integers_do_not_wrap():
    frame = pd.DataFrame({"a": [2**40, 3], "b": [2**50, 5]})
    assert column("a:b", frame) == column("I(a * b)", frame) == [2.0**90, 15]


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "int64[pyarrow]", object])
@pytest.mark.parametrize(
    "expression",
    [
        "t1 - t0",
        "-t0.sub(t1)",
        "t1 % 1000",
        "t1 - 1700000000000000000",
        "abs(-5 * t1) - 5 * t0 - 4 * (t1 - t0)",
        "np.maximum(t0, t1) - t0",
        "np.where(t1 > t0, t1, 0) - t0",
    ],
)
def test_large_integers_keep_their_digits(expression, dtype):
    start, steps = 1_700_000_000_000_000_000, [1, 100, 301]
    frame = pd.DataFrame({"t0": start, "t1": np.add(start, steps)}).astype(dtype)
    assert column(f"I({expression})", frame) == steps
    assert Formula("C(t1)").fit(frame).levels_ == {"C(t1)": [start + step for step in steps]}


@pytest.mark.parametrize("values", [np.array([2**63 + 1, 3], np.uint64), [2**70 + 1, 3]])
def test_integers_beyond_int64_are_a_column_but_no_operand(values):
    assert column("h", {"h": values}) == [float(values[0]), 3]
    with pytest.raises(ValueError, match="'h' is taken as integers, but int64 does not hold"):
        Formula("I(h % 10)").fit({"h": values})


def test_an_integer_column_may_later_have_fractions_unless_it_is_printed():
    assert Formula("k + I(k * k)").fit(FRAME).transform({"k": [2.5]}).tolist() == [[2.5, 6.25]]
    basis = Formula("I(k.astype(str) == '2')").fit(FRAME)
    assert basis.transform({"k": [2.0, 3.0]}).tolist() == [[1], [0]]
    with pytest.raises(ValueError, match="'k' is taken as integers"):
        basis.transform({"k": [2, 2.5]})


def test_the_reference_of_an_integer_column_holds_inside_a_call():
    assert Formula("C(k)", reference={"k": 3}).fit(FRAME).levels_ == {"C(k)": [3, 2, 100]}


@pytest.mark.parametrize("values", [(1, 2, 5), (0.5, 2, 1), (True, False, True), ("a", "b", "c")])
def test_categories_are_mapped_as_text_is(values):
    basis = Formula(f"I(size.map({dict(zip(SIZES, values, strict=True))}))")
    expected = basis.fit_transform(FRAME.astype({"size": object}))
    assert_array_equal(basis.fit_transform(FRAME), expected)


def test_categories_that_are_mapped_to_text_keep_their_order():
    basis = Formula("I(size.map(str.upper))").fit(FRAME)
    assert list(basis.levels_.values()) == [["LOW", "MID", "HIGH"]]


def test_one_row_has_the_code_that_it_had_in_training():
    model = make_pipeline(Formula("I(size.cat.codes)"), fr.LinearRegression())
    model.fit(FRAME, [10, 20, 30, 20])
    for high in (["high"], pd.Categorical(["high"]), pd.Categorical(["high"], SIZES[::-1])):
        assert_allclose(model.predict({"size": high}), [30])


def test_codes_depend_on_neither_the_reference_nor_which_categories_occur():
    basis = Formula("I(size.cat.codes) + size", reference={"size": "high"}).fit(FRAME.iloc[[0, 2]])
    assert basis.transform(FRAME.iloc[[0, 2]]).tolist() == [[0, 1], [2, 0]]


@pytest.mark.parametrize("formula", ["I(size.cat.codes)", "I(size > 'low')"])
def test_a_new_category_has_no_code_and_no_rank(formula):
    with pytest.raises(ValueError, match="'size' has categories that training did not: 'huge'"):
        Formula(formula).fit(FRAME).transform({"size": ["huge"]})


def test_a_column_keeps_its_training_type():
    mixed = pd.DataFrame({"g": [0, 1, "many"]})
    assert Formula("g").fit(mixed).transform(mixed.iloc[[1]]).tolist() == [[1, 0]]
    assert Formula("I(~flag)").fit(FRAME).transform({"flag": [0]}).tolist() == [[1]]
    assert Formula("flag").fit(FRAME).transform({"flag": [0.5]}).tolist() == [[0.5]]
    with pytest.raises(ValueError, match="'g' was text in training, but is numeric now"):
        Formula("I(g == '1')").fit(FRAME).transform({"g": [1]})


def test_dates_keep_their_training_unit_and_zone():
    times = pd.Series(pd.to_datetime(["1970-01-01 09:00", "1970-01-01 10:00"])).dt.as_unit("s")
    basis = Formula("I(t.dt.hour) + I(t.astype('int64'))")
    basis.fit({"t": times.dt.tz_localize("Asia/Tokyo")})
    new = pl.DataFrame({"t": [dt.datetime(1970, 1, 1, 2, tzinfo=dt.UTC)]})
    assert basis.transform(new).tolist() == [[11, 7200]]
    with pytest.raises(ValueError, match="'t' had the time zone Asia/Tokyo"):
        basis.transform({"t": times})


FACTORS = [
    *["x", "k", "g", "flag", "size", "C(k)", "C(flag)", "C(size, contr.poly)", "C(g, Sum)"],
    *["C(x > 20)", "C(day)", "center(x)", "scale(k)", "poly(x, 2)", "bs(x, df=4)", "cr(x, df=3)"],
    *["I(center(x) * center(x))", "I(size.cat.codes * 100)", "I(size > 'low')", "I(~flag)"],
    *["I(k * k)", "I(flag + (x > 9))", "I(x^2)", "I(g + '!')", "I(day.dt.day)"],
    *["np.where(flag, 'y', 'n')", "I((k > 50).astype(int))", "hashed(g, levels=3)"],
]


@pytest.mark.parametrize("seed", range(len(FACTORS)))
def test_any_batch_in_any_library_is_transformed_as_within_the_training_frame(seed):
    rng, pick, n = np.random.default_rng(seed), random.Random(seed), 24
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 40, n),
            "k": rng.choice([1, 60, 120], n).astype(np.int8),
            "g": rng.choice(list("abc"), n),
            "flag": rng.random(n) < 0.5,
            "size": pd.Categorical(rng.choice(SIZES, n), SIZES, ordered=True),
            "day": [dt.date(2020, 1, day) for day in rng.integers(1, 4, n)],
        }
    )
    a = FACTORS[seed]
    b, c, d = pick.sample([factor for factor in FACTORS if factor != a], 3)
    basis = Formula(f"{pick.choice(['', '0 + '])}{a} {pick.choice('+*:')} {b} + {c}:{d}")
    whole = basis.fit_transform(pick.choice(list(LIBRARIES.values()))(frame))
    for library in [*LIBRARIES.values(), lambda batch: batch.to_dict("list")]:
        for count in (1, 5):
            rows = rng.choice(n, count)
            batch = frame.iloc[rows].assign(
                size=lambda own: own["size"].cat.remove_unused_categories()
            )
            assert_allclose(basis.transform(library(batch)), whole[rows], rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_terms_and_their_coding_are_formulaics(seed):
    rng, pick = np.random.default_rng(seed), random.Random(seed)
    frame = pd.DataFrame({name: rng.choice(list("uvw"), 30) for name in "abc"}, dtype=object)
    frame = frame.assign(x=rng.normal(size=30), z=rng.normal(size=30))
    atoms = [*"abxz", "C(c, contr.helmert)", "bs(x, df=4, include_intercept=True)"]

    def written(depth):
        if not depth:
            return pick.choice(atoms)
        left, right = written(depth - 1), written(pick.randrange(depth))
        forms = ["{} + {}", "({}):({})", "({}) * ({})", "({}) / ({})", "({} + {})**2", "{} - {}:z"]
        return pick.choice(forms).format(left, right)

    formula = pick.choice(["", "0 + "]) + written(2) + " + I(z + 1)"
    expected = formulaic.model_matrix(formula, frame).drop(columns="Intercept", errors="ignore")
    with warnings.catch_warnings(action="ignore"):  # of a factor that meets itself
        found = Formula(formula).set_output(transform="pandas").fit_transform(frame)
    assert list(found) == list(expected)
    assert_allclose(found, expected.astype(float), atol=1e-12)


@pytest.mark.parametrize(
    "factor",
    [
        "I(x - x.mean())",
        "I(x / x.std())",
        "I(x / x.max())",
        "I(x.rank())",
        "I(x.shift(1).fillna(0))",
        "np.cumsum(x)",
        "I(x.clip(upper=x.quantile(0.99)))",
        "C(x > x.median())",
        "I(x.groupby(g).transform('mean'))",
        "I(g.astype('category').cat.codes)",
        "scale(x - x.min())",
    ],
)
def test_a_factor_that_depends_on_its_batch_is_warned_of(factor):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=500), "g": rng.choice(list("ab"), 500)})
    with pytest.warns(UserWarning, match=r"depends on the other rows.*center\(.*scale\(") as caught:
        Formula(f"g + {factor}").fit(frame)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x + x^3", r"I\(x\*\*3\)"),
        ("x + x:x", r"I\(x\*\*2\)"),
        ("x * k * x", r"I\(x\*\*2\)"),
        ("log(x)^2", r"I\(log\(x\)\*\*2\)"),
        (". - log(x)", "'x' stays in the design"),
        ("-x + .", "'x' stays in the design"),
    ],
)
def test_an_operator_that_does_nothing_is_warned_of(formula, advice):
    with pytest.warns(UserWarning, match=advice):
        Formula(formula).fit(FRAME)


@pytest.mark.parametrize("formula", ["(x + k)^2", "x * (. - g - flag - other - size)", "x * k - g"])
def test_crossing_sums_is_no_mistake(formula):
    assert list(Formula(formula).fit(FRAME).terms_) == ["x", "k", "x:k"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (". - Flag", "no column 'Flag': did you mean 'flag'"),
        (". - `Flag`", "no column 'Flag'"),
        (". - x:Flag", "no column 'Flag'"),
        (". - log(Flag)", "no column 'Flag'"),
        (". - Q('Flag')", "no column 'Flag'"),
        (". - id", "no column 'id'"),
        (". - 'flag'", "'flag' is not a term"),
        ("poly(k, 3)", "only 3 distinct values"),
        ("poly(np.where(flag, 0.3, 0.1 + 0.2), 1)", "a constant"),
        ("I(x > 5 & flag)", "comparison in parentheses"),
        ("I(flag & x > 5)", "comparison in parentheses"),
        ("I(~x > 5)", "comparison in parentheses"),
        ("I(x > 5 and k > 2)", "comparison in parentheses"),
        ("I(k > 5 & k)", "comparison in parentheses"),
        ("I((x > 5) ^ (k > 2))", r"exclusive or write !=, as in \(a > 0\) != \(b > 0\)"),
        ("C(~flag ^ other)", "exclusive or"),
        ("I(flag ^ True)", "exclusive or"),
        ("I(flag.astype(int) ^ (1.0 * other))", "exclusive or"),
        ("tanh(x)", r"unknown function.*np\.tanh"),
        ("I(x[:2])", "gives 2 values, but X has 4 rows"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        Formula(formula).fit(FRAME)


@pytest.mark.parametrize(
    "formula", ["x +", "x k", "(x", "x)", "(x]", "log(x", "I(x +* 2)", "x $ k", "x**0.5", "x / 2"]
)
def test_a_syntax_error_is_plain_and_gives_the_cure(formula):
    with pytest.raises(ValueError, match=r"Join terms with \+.*inside I\(") as caught:
        Formula(formula).fit(FRAME)
    assert str(caught.value).isascii()
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    "call", ["scale(c)", "standardize(c)", "poly(c, 1)", "bs(c, df=4)", "cr(c, df=3)"]
)
def test_nothing_is_learnt_from_a_constant(call):
    with pytest.raises(ValueError, match="is given a constant in training"):
        Formula(call).fit({"c": [0.1] * 3})


def test_a_centred_constant_is_exactly_zero():
    assert np.mean([0.1] * 3) != 0.1
    assert column("center(c)", {"c": [0.1] * 3}) == [0, 0, 0]


@pytest.mark.parametrize(
    "name", ["C", "I", "log", "scale", "np", "contr", "Sum", "int", "Q", "abs"]
)
def test_a_column_may_be_named_like_a_function(name):
    formula = (
        "C(k, Sum) + C(g, contr.sum) + I(abs(x).astype(int)) + log(Q('x')) + scale(np.sqrt(x))"
    )
    basis = Formula(formula).fit(FRAME.assign(**{name: np.nan}))
    assert_array_equal(basis.transform(FRAME), Formula(formula).fit_transform(FRAME))
    used = Formula(f"{name} + I(np.log({name}) + log({name}))").fit_transform({name: [1, np.e]})
    assert_allclose(used, [[1, 0], [np.e, 2]])


def test_names_are_distinct_or_refused():
    with pytest.raises(ValueError, match="levels that print alike, 1, '1'"):
        Formula("g").fit({"g": [0, 1, "1"]})
    for b in ([3, 5], ["u", "v"]):
        with pytest.raises(ValueError, match="both be named 'a:b'"):
            Formula("a:b + `a:b`").fit({"a": [1, 2], "b": b, "a:b": [1, 7]})
    with pytest.raises(ValueError, match=r"both be named 'g\[T.v\]'"):
        Formula(".").fit({"g": ["u", "v"], "g[T.v]": [1, 7]})


def test_a_level_may_start_with_underscores():
    assert Formula("g").fit({"g": ["A", "__other__"]}).terms_ == {"g": ["g[T.__other__]"]}


def test_columns_named_by_numbers_are_read_by_name():
    frame = pd.DataFrame({2021: [1, 2, 4], 2022: [3, 1, 2]})
    assert Formula(".").fit(frame).transform(frame[[2022, 2021]]).T.tolist() == [
        [1, 2, 4],
        [3, 1, 2],
    ]
    assert Formula("`2022`", reference={2022: 3}).fit(frame).levels_ == {"2022": [3, 1, 2]}
    for formula in ("2021 + 2022", ". - 2021", "2021:`2022`", "log(2021)", "I(2022 - 2021)"):
        with pytest.raises(ValueError, match=r"write `2021`|in backticks if it is a number"):
            Formula(formula).fit(frame)


def test_only_an_ordered_dictionary_gives_the_order_of_its_levels():
    for ordered, levels in ((True, SIZES), (False, sorted(SIZES))):
        values = pa.DictionaryArray.from_arrays([2, 0, 1], SIZES, ordered=ordered)
        for frame in (pa.table({"s": values}), pa.record_batch({"s": values}), {"s": values}):
            assert Formula("s").fit(frame).levels_ == {"s": levels}


def test_decimals_are_numbers_in_every_library():
    values = {"d": [Decimal("1.5"), Decimal("2.5")]}
    for frame in (values, pl.DataFrame(values), pa.table(values)):
        assert column("d", frame) == [1.5, 2.5]


DAYS = [dt.date(2020, 1, 1), dt.date(2020, 2, 1)]
TIMES = [DAYS, [dt.datetime(2020, 1, day) for day in (1, 2)], [dt.time(1), dt.time(2)]]
TIMES += [[dt.timedelta(1), dt.timedelta(2)]]


@pytest.mark.parametrize("formula", ["t", "x:t", "I(t)", "center(t)", "bs(t, df=3)"])
@pytest.mark.parametrize(
    "values",
    [
        *[kind(own) for own in TIMES for kind in (list, pl.Series, pa.array)],
        *[pd.arrays.ArrowExtensionArray(pa.array(own)) for own in TIMES],
        pa.array(DAYS, pa.date64()),
        pa.array([pa.MonthDayNano([1, 0, 0]), pa.MonthDayNano([2, 0, 0])]),
        pd.period_range("2020", periods=2),
        pd.date_range("2020", periods=2, tz="UTC"),
        [DAYS[0], "unknown"],
    ],
)
def test_dates_of_every_type_are_refused_alike(formula, values):
    with pytest.raises(ValueError, match="holds dates or durations"):
        Formula(formula).fit({"x": [1, 2], "t": values})


@pytest.mark.parametrize("kind", [list, pl.Series, pa.array, pd.to_datetime])
def test_dates_of_every_type_have_parts(kind):
    assert column("I(t.dt.month)", {"t": kind(DAYS)}) == [1, 2]


@pytest.mark.parametrize("formula", ["a", "C(a)", "I((a == 1).astype(int))"])
@pytest.mark.parametrize(
    "values",
    [
        *[np.ma.array(own, mask=[0, 1]) for own in ([1, 2], [1.0, 2], ["u", "v"], [True, False])],
        *[[1, missing] for missing in (None, np.nan, pd.NA, np.ma.masked)],
        pl.Series([1, None]),
        pa.array(["u", None]).dictionary_encode(),
    ],
)
def test_missing_and_masked_values_in_a_dict_are_refused(formula, values):
    message = r"missing value in column 'a' \(row 1\)"
    with pytest.raises(ValueError, match=message):
        Formula(formula).fit({"a": values})
    with pytest.raises(ValueError, match=message):
        Formula(formula).fit({"a": [1, 2]}).transform({"a": values})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + C(id)", r"'C\(id\)' has 50,000 levels.*100,000 × 50,000 array \(37.3 GiB\)"),
        ("C(id, Sum)", "100,000 × 49,999"),
        ("C(id // 200):C(id % 200)", "has 250 levels.*has 200 levels.*100,000 × 49,999"),
        ("bs(x, df=9000)", "bs of 'x'.*100,000 × 9,000"),
    ],
)
def test_a_huge_design_is_refused_with_its_size(formula, message):
    rows = np.arange(100_000)
    with pytest.raises(MemoryError, match=message):
        Formula(formula).fit({"x": rows, "id": rows // 2})


def test_too_many_interactions_or_new_rows_are_refused():
    with pytest.raises(MemoryError, match=r"interactions.*10,000 × "):
        Formula(".**3").fit(pd.DataFrame(np.zeros((10_000, 100))))
    basis = Formula("C(id)").fit({"id": np.arange(1001)})
    with pytest.raises(MemoryError, match="300,000 × 1,000"):
        basis.transform({"id": np.zeros(300_000)})


def test_a_long_sum_is_not_too_deep():
    frame = pd.DataFrame(np.ones((2, 1100))).add_prefix("v")
    assert list(Formula(" + ".join(frame)).fit(frame).terms_) == list(frame)


def test_a_formula_stored_without_a_revision_keeps_the_columns_that_it_was_fitted_with():
    mapped = "size.map({'low': 5, 'mid': 2, 'high': 1}) > 2"  # by the order of the categories
    basis = Formula(f"I(flag ** other) + I(k.astype(str) == '2') + I({mapped})").fit(FRAME)
    basis._state["formula"] = basis.formula.replace("**", "^")
    del basis._state["revision"], basis._state["dtypes"]["k"]["integer"]
    assert basis.transform(FRAME).T.tolist() == [[1, 0, 1, 1], [0, 0, 0, 0], [0, 0, 1, 0]]


def test_a_formula_stored_by_the_first_release_keeps_the_columns_that_it_was_fitted_with():
    names = ["I((x > 15) + (x > 25))", "I((x > 15) ^ (x > 25))", "center(`a b`)", "g[T.b]"]
    basis = Formula("I((x > 15) + (x > 25)) + I((x > 15) ^ (x > 25)) + center(`a b`) + g")
    basis.terms_ = {name.removesuffix("[T.b]"): [name] for name in names}
    basis._state = {
        "formula": basis.formula,
        "columns": ["x", "a b", "g"],
        "aliases": {"a b": "_fastreg_1_"},
        "numeric": {"x": True, "a b": True, "g": False},
        "levels": {"g": ["a", "b"]},
        "transforms": {"center(_fastreg_1_)": {"ddof": 1, "center": 4.0, "scale": None}},
    }
    with pytest.warns(UserWarning, match="'g' has levels that training did not: 'c'"):
        found = basis.transform({"x": [10, 20, 30], "a b": [1, 2, 3], "g": ["a", "b", "c"]})
    assert found.tolist() == [[0, 0, -3, 0], [1, 1, -2, 1], [1, 0, -1, 0]]


def test_ns_is_rs_natural_spline_inside_and_outside_its_range():
    # predict(splines::ns(c(1, 2, 4, 7, 8, 11, 15, 20), df = 3), c(-3, 5, 12, 30))
    expected = [
        [0.2862421459972, -0.7156053649930, 0.4293632189958],
        [-0.1311030366235, 0.5616757202138, -0.3370054321283],
        [0.4924651788991, 0.3783809124015, -0.0504952141076],
        [-1.4210526315789, 0.5526315789474, 1.8684210526316],
    ]
    basis = Formula("ns(x, df=3)").fit({"x": [1, 2, 4, 7, 8, 11, 15, 20]})
    assert_allclose(basis.transform({"x": [-3, 5, 12, 30]}), expected, atol=1e-12)
