"""Files of version 2 open in every release. Those in version_2/ are never regenerated: add new ones instead.

Each test says what its file was made from, and takes the expected figures from that without kwnb.
Those that are written out, such as a p-value, were read from the object before it was saved.
"""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal
from test_group_test_files import version
from test_version_1 import COLUMNS, FROZEN as VERSION_1, waves

import kwnb

FROZEN = Path(__file__).with_name("version_2")
ROWS = np.arange(240)
SAMPLE = ROWS // 20
CELLS = pd.DataFrame(waves(240), [f"AAAC{k // 2}-1" for k in ROWS], COLUMNS).assign(
    CD4=lambda table: table["CD4"] + (SAMPLE % 3) * (ROWS % 2),
    file=SAMPLE,
    type=np.where(ROWS % 2, "T", "B"),
    dose=pd.Categorical.from_codes(SAMPLE % 3, ["none", "low", "high"], ordered=True),
    day=pd.Timestamp("2024-03-29", tz="Europe/Paris") + pd.to_timedelta(10 * (SAMPLE % 3) + SAMPLE // 3, "D"),
)
LEVELS = pd.MultiIndex.from_arrays([SAMPLE, ROWS % 20], names=["plate", "well"])
COVARIATES = {
    "age": pd.array([61, None, 34], "Int64"),
    "stage": pd.Categorical(["mild", "grave", None], ["mild", "grave"], ordered=True),
    "day": pd.to_datetime(["2024-02-29", None, "2024-07-01"]).as_unit("ns"),
    "smoker": [True, False, True],
}


def test_the_files_are_as_they_were_first_written():
    found = {path.stem: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in FROZEN.glob("*.npz")}
    assert found == {
        "difference": "9f3166507f1fdb3c",
        "groups": "4ac39b5f310d2b3b",
        "incomplete": "da71e3db706a907a",
        "kernel": "8d0cffc6cf3fa61c",
        "reference": "763acf90eef691cf",
        "trend": "8414a1256bf23efb",
    }
    assert {version(path) for path in FROZEN.glob("*.npz")} == {2}


@pytest.mark.parametrize("name", ["gaussian", "mixture", "embedding", "matrix", "names"])
def test_a_file_of_version_1_is_saved_again_in_the_latest(name, tmp_path):
    kwnb.save(old := kwnb.load(VERSION_1 / f"{name}.npz"), tmp_path / name)
    assert version(tmp_path / name) == 3 and repr(kwnb.load(tmp_path / name)) == repr(old)


def test_three_groups_with_labels():
    """The test of CELLS by dose."""
    result = kwnb.load(FROZEN / "groups.npz")
    assert (result.by, result.reference, result.pvalue, len(result.null)) == ("dose", "none", 0.01, 99)
    means = CELLS[CELLS["type"] == "T"].groupby("dose", observed=True)["CD4"].mean()
    first = result.to_frame().iloc[0]
    assert first[["population", "kind", "feature", "level"]].tolist() == ["T", "mean", "CD4", "high"]
    assert first["estimate"] == pytest.approx(means["high"] - means["none"])
    assert "mean of CD4 in T" in result.summary() and result.by_feature.index[0] == "CD4"
    assert result.by_population["share"].to_dict() == {"B": 0.5, "T": 0.5}
    assert result.by_point.index.tolist() == CELLS.index.tolist()
    assert list(result.by_point["level"].cat.categories) == ["low", "high"]
    dots = result.plot(Figure().subplots(), finding=0).collections[-1].get_offsets()
    assert_allclose(dots[:, 1], CELLS[CELLS["type"] == "T"].groupby("file")["CD4"].mean())
    assert result.plot(Figure().subplots()).collections


def test_a_trend_in_dates_without_labels():
    """The test of CELLS, indexed by LEVELS, by day."""
    result, by_sample = kwnb.load(FROZEN / "trend.npz"), CELLS.groupby("file")
    assert result.reference is result.by_population is None and result.pvalue == 0.01
    days = by_sample["day"].first()
    slope = np.polyfit((days - days.min()) / pd.Timedelta(days=1), by_sample["CD4"].mean(), 1)[0]
    assert result.by_feature.loc["CD4", "shift"] == pytest.approx(slope)
    assert result._covariates["day"].tolist() == days.tolist()
    assert_index_equal(result.by_point.index, LEVELS)
    assert result.by_point["score"][CELLS["CD4"].to_numpy() > 2].min() > 0


def test_a_matrix_with_missing_covariates():
    """Three normal distributions with equal variances, and means 0, 3 and 4."""
    matrix = kwnb.load(FROZEN / "incomplete.npz")
    assert_allclose(matrix.condensed, [3, 4, 1])
    assert_frame_equal(matrix._covariates, pd.DataFrame(COVARIATES), check_column_type=False)


def test_a_reference():
    """Made from the markers of CELLS, with RBF(0.3), minibatches of 8, and 200 of the 240 rows."""
    reference = kwnb.load(FROZEN / "reference.npz")
    assert (reference.kernel, reference.block_size) == (
        kwnb.RBF(0.3),
        8,
    ) and "200 of 240" in reference._repr_html_()
    found = reference.compare(CELLS[COLUMNS[::-1]].reset_index(drop=True).reindex(range(241)))
    assert found.by_point["score"].isna().tolist() == [False] * 240 + [True] and found.pvalue > 0.5
    assert (
        len(found.missing) == 200 <= found.by_point["copied"].sum()
        and found.missing.index.isin(CELLS.index).all()
    )
    moved = reference.compare(CELLS[COLUMNS] + [0, 3])
    assert moved.pvalue == 0.001 and moved.by_feature.index[0] == "CD8"


def test_a_difference_of_estimates():
    """Of waves(400, 2) and waves(300, 1), from the reference above."""
    found = kwnb.load(FROZEN / "difference.npz")
    assert (found.kernel, found.block_size) == (kwnb.RBF(0.3), 8) and "far less near" in found._repr_html_()
    assert_allclose(
        [found.squared, found.standard_error, *found.interval()],
        [0.02557963, 0.01523409, -0.005363996, 0.05652326],
        rtol=1e-5,
    )


def test_a_kernel():
    assert kwnb.load(FROZEN / "kernel.npz") == kwnb.Matern(2.5, 1.7)
