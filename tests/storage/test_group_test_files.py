"""A saved test has the same tables, summary and figures, whatever the design, the names and the index."""

import json
import pickle
from datetime import date, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

import kwnb
from kwnb.storage._header import as_header
from kwnb.storage._tables import read_table, write_table

N, SIZE = 24, 20
SAMPLE = np.repeat(np.arange(N), SIZE)
ROWS = np.arange(len(SAMPLE))


def cells():
    """Eight donors at three visits. The first marker rises with the visit."""
    rng, visit, donor = np.random.default_rng(0), SAMPLE % 3, SAMPLE // 3
    return pd.DataFrame(
        rng.normal(size=(len(SAMPLE), 2)) + visit[:, None] * [1, 0], columns=["u", "v"]
    ).assign(
        file=[f"f{k:02}" for k in SAMPLE],
        type=np.where(ROWS % 2, "T", "B"),
        donor=[f"d{k}" for k in donor],
        visit=pd.Categorical.from_codes(visit, ["pre", "mid", "post", "never"], ordered=True),
        arm=np.where(donor % 2, "drug", "placebo"),
        dose=(visit * 2.5 + donor / 10).astype(np.float32),
        day=pd.Timestamp("2024-03-29", tz="Europe/Paris") + pd.to_timedelta(9 * visit + donor, "D"),
    )


def run(table, by, label="type", **options):
    covariates = [by, *(options[key] for key in ("within", "interaction") if key in options)]
    features = list(table.columns[:2])
    cohort = kwnb.Cohort(
        table, sample="file", label=label, features=features, covariates=covariates, nan_policy="omit"
    )
    return cohort.test(by, n_permutations=199, **options)


def pixels(result, **options):
    canvas = FigureCanvasAgg(Figure(figsize=(8, 5), dpi=40))
    result.plot(canvas.figure.add_axes((0.3, 0.3, 0.4, 0.5)), **options)
    canvas.draw()
    return bytes(canvas.buffer_rgba())


def assert_identical(ours, theirs):
    """A file holds only the categories that occur, since the others may name people who were filtered out."""
    theirs = theirs.copy()
    for name in theirs.select_dtypes("category"):
        theirs[name] = theirs[name].cat.remove_unused_categories()
    assert_frame_equal(ours, theirs, check_exact=True, check_index_type=True, check_column_type=True)
    assert repr(ours.head(50).to_dict("split")) == repr(theirs.head(50).to_dict("split"))


def version(path):
    with np.load(path, allow_pickle=False) as archive:
        return json.loads(archive["header"].item())["version"]


def assert_comes_back(result, path):
    kwnb.save(result, path)
    loaded, content = kwnb.load(path), path.read_bytes()
    for name in "by", "pvalue", "effect", "least_pvalue", "statistic", "reference", "population":
        assert getattr(loaded, name) == getattr(result, name)
    for name in (
        "by_feature",
        "by_point",
        "_covariates",
        *["by_population"] * (result.by_population is not None),
    ):
        assert_identical(getattr(loaded, name), getattr(result, name))
    assert_identical(loaded.to_frame(), result.to_frame())
    assert (loaded.by_population is None) == (result.by_population is None)
    assert loaded.null.tolist() == result.null.tolist() and repr(loaded) == repr(result)
    assert loaded.summary() == result.summary() and loaded._repr_html_() == result._repr_html_()
    assert pixels(loaded) == pixels(result) and pixels(loaded, finding=0) == pixels(result, finding=0)
    kwnb.save(pickle.loads(pickle.dumps(loaded)), path)
    assert path.read_bytes() == content and version(path) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "by, options",
    [
        ("arm", {"label": None}),
        ("dose", {}),
        ("day", {"label": None}),
        ("visit", {"within": "donor", "reference": "mid"}),
        ("visit", {"population": "T"}),
        ("visit", {"within": "donor", "interaction": "arm"}),
    ],
    ids=str,
)
def test_designs(tmp_path, by, options):
    assert_comes_back(run(cells(), by, **options), tmp_path / "test")


def test_odd_names_dropped_rows_and_a_population_that_is_too_rare(tmp_path):
    table = cells().rename(columns={"u": ("CD", 4), "v": 7, "visit": 2.5})
    table[2.5] = pd.cut(SAMPLE % 3, [-1, 0, 1, 2])
    table["type"] = pd.Series([date(2024, 2, 29), "$T$ γ"] * (len(table) // 2)).mask(ROWS == 5, 3)
    table.iloc[9, 0] = np.nan
    result = run(table.set_axis([f"AAAC{k // 2}-1" for k in ROWS]), 2.5)
    assert result.by_point["score"].isna().sum() == 1 and "Too few samples" in result.summary()
    assert_comes_back(result, tmp_path / "test")


def test_warnings_stay_in_the_summary(tmp_path):
    with pytest.warns(kwnb.AccuracyWarning):
        result = run(cells().assign(arm=np.where(SAMPLE, cells()["arm"], "lone")), "arm", None)
    assert "Warning: " in result.summary()
    assert_comes_back(result, tmp_path / "test")


DAYS = pd.to_datetime(["2024-02-29", None, "2024-07-01", "2024-07-01"])
COLUMNS = {
    **{dtype: pd.Series([1, 0, 3, 3]).astype(dtype) for dtype in ("int8", "uint64", "float32", "bool")},
    **{dtype: pd.Series([1, None, 0, 0], dtype=dtype) for dtype in ("Int64", "UInt8", "Float32", "boolean")},
    **{dtype: pd.Series([1, None, 0, 0], dtype=dtype) for dtype in ("float64", "int32[pyarrow]", "category")},
    **{
        f"text as {dtype}": pd.Series(["é", None, "", ""], dtype=dtype)
        for dtype in (None, object, "string[python]", "string[pyarrow]", "utf8[pyarrow]", "category")
    },
    "large": pd.Series([2**63 - 1, -(2**63), 2**53 + 1, 0]),
    "mixed": pd.Series([1, pd.NA, ("a", 1.0), pd.NaT], dtype=object),
    "dates": pd.Series(DAYS.date),
    "seconds": pd.Series(DAYS.as_unit("s")),
    "Arrow times": pd.Series(DAYS).astype("timestamp[us][pyarrow]"),
    **{
        str(tz): pd.Series(DAYS.tz_localize(tz))
        for tz in ("UTC", "Asia/Tokyo", timezone(timedelta(hours=-3)))
    },
    "durations": pd.Series(DAYS - DAYS[0]),
    "months": pd.Series(DAYS.to_period("M")),
    "bands": pd.Series(pd.cut([25, np.nan, 50, 50], [20, 40, 60])),
    "intervals": pd.Series([pd.Interval(0.5, 1), None, pd.Interval(1.0, 2), pd.Interval(1.0, 2)]),
    "nothing": pd.Series(pd.Categorical([None] * 4)),
}
INDEXES = {
    **{name: pd.Index(column, dtype=column.dtype, name=name) for name, column in COLUMNS.items()},
    "range": pd.RangeIndex(9, 1, -2, name=("row", 1)),
    "hours": pd.date_range("2024-03-31", periods=4, freq="h", tz="Europe/Paris"),
    "levels": pd.MultiIndex.from_arrays([COLUMNS["bands"], DAYS, list("aabb")], names=["age", None, 3]),
    "tuples": pd.Index([("a", 1), ("a", 2), ("b", 1), ("b", 1)], tupleize_cols=False),
}


@pytest.mark.parametrize("name", INDEXES)
def test_a_table_keeps_its_index_and_dtypes(name):
    table = pd.DataFrame(COLUMNS).set_axis(INDEXES[name])
    header = as_header(write_table(table))
    header.value = json.loads(json.dumps(header.value))
    assert_identical(read_table(header), table)


@pytest.mark.parametrize(
    "index, bytes_a_row",
    [
        (pd.RangeIndex(20_000), 0),
        (pd.Index(np.arange(20_000) % 777), 8),
        (pd.date_range("2024", periods=20_000, freq="s"), 8),
        (pd.Index([f"AAACCTGAGA{k:06}-1" for k in range(20_000)]), 18 + 3),
        (pd.MultiIndex.from_product([np.arange(200), [f"well {k}" for k in range(100)]]), 2 + 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_row_costs_its_two_scores_and_its_label(tmp_path, index, bytes_a_row):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(index), 2)), index, ["u", "v"])
    sample = np.arange(len(index)) % 10
    result = run(table.assign(file=sample, arm=sample > 4), "arm", None)
    kwnb.save(result, tmp_path / "test")
    assert (tmp_path / "test").stat().st_size < (16 + bytes_a_row) * len(index) + 20_000
    assert_identical(kwnb.load(tmp_path / "test").by_point, result.by_point)
    with np.load(tmp_path / "test") as archive:
        assert len(archive["header"].item()) < 5000
        assert not any(
            np.isin(archive[name], table).any() for name in archive if archive[name].dtype == float
        )


def test_rows_that_were_filtered_out_are_not_named(tmp_path):
    table = cells().set_index(["donor", ROWS], drop=False).rename_axis(["who", "row"])
    kwnb.save(run(table[table["donor"] != "d7"], "arm"), tmp_path / "test")
    content = (tmp_path / "test").read_bytes()
    assert b'"d6"' in content and b'"d7"' not in content


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, column in COLUMNS.items() if column.hasnans])
def test_a_matrix_with_a_missing_covariate(tmp_path, name):
    made = kwnb.pairwise_distances([kwnb.Gaussian(k, 1) for k in range(4)])
    table = pd.DataFrame({name: COLUMNS[name], "arm": list("aabb")}).rename_axis("sample")
    matrix = kwnb.DistanceMatrix(made.names, made.metric, 0.0, _values=made.values, _covariates=table)
    kwnb.save(matrix, tmp_path / "matrix")
    loaded = kwnb.load(tmp_path / "matrix")
    assert_identical(loaded._covariates, table)
    assert loaded._covariates[name].isna().tolist() == table[name].isna().tolist()
    assert pixels(loaded) == pixels(matrix)


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match=r"Cohort.*is not saved.*cohort\.test.*cohort\.pairwise.*Atlas"):
        kwnb.save(kwnb.Cohort(cells()[["u", "file"]], sample="file"), tmp_path / "cohort")
    with pytest.raises(TypeError, match=r"Cannot save this GroupTest.*is of type bytes.*say with str"):
        kwnb.save(run(cells().set_axis([b"%d" % k for k in ROWS]), "arm"), tmp_path / "test")
    assert not list(tmp_path.iterdir())
