"""Files of version 3 open in every release. Those in version_3/ are never regenerated."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from samples import orders
from test_group_test_files import version
from test_version_1 import waves

import kwnb

FROZEN = Path(__file__).with_name("version_3")
ROWS = np.arange(240)
TABLE = pd.DataFrame(waves(240), columns=["x", "y"]).assign(
    x=lambda table: table["x"].mask(ROWS % 40 == 7),
    town=np.array(["Ely", "Rye", "Wells"])[ROWS % 7 % 3],
    store=pd.Categorical(ROWS % 5),
    gift=ROWS % 3 == 0,
    name=[f"person {k}" for k in ROWS],
    user=ROWS // 2,
)
FEATURES = TABLE.drop(columns="user")


def test_the_files_are_as_they_were_first_written():
    found = {path.stem: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in FROZEN.glob("*.npz")}
    assert found == {
        "estimate": "c27e609128e25662",
        "gaussian": "e49429c0e1bbdad2",
        "kernel": "8c933188a21cefd5",
        "reference": "7a49bd8927d94c5b",
        "test": "ab264f98eef0c5b6",
    }
    assert {version(path) for path in FROZEN.glob("*.npz")} == {3}


def test_a_reference():
    """Made from TABLE, with unit="user" and nan_policy="omit"."""
    found = kwnb.load(FROZEN / "reference.npz").compare(
        TABLE.assign(town="Ely", x=TABLE["x"].mask(ROWS < 120))
    )
    assert found.missing.index.equals(TABLE.dropna().index)
    table = found.to_frame().query("kind == 'abundance'").fillna("omitted").set_index("level")
    assert table["estimate"]["Ely"] == pytest.approx((TABLE.dropna()["town"] != "Ely").mean())
    assert table["estimate"]["omitted"] == pytest.approx(117 / 240)
    assert found._test.scheme.unit == "user" and "'name' (free text or ids)" in found.summary()


def test_a_kernel_and_a_gaussian():
    """The kernel is that of FEATURES, and the Gaussian is of its first 30 rows."""
    kernel, gaussian, row = kwnb.load(FROZEN / "kernel.npz"), kwnb.load(FROZEN / "gaussian.npz"), FEATURES[:1]
    assert kernel(row, row.assign(town="York", gift=False, name="x")).item() == pytest.approx(
        np.exp(-4 * kernel.gamma)
    )
    assert gaussian.kernel == kernel
    assert np.allclose(gaussian.mean_function(FEATURES), kernel(FEATURES[:30], FEATURES).mean(axis=0))


def test_an_estimate_without_an_interval():
    """Of the reference above against itself, with y moved by 1."""
    found = kwnb.load(FROZEN / "estimate.npz")
    with pytest.warns(kwnb.AccuracyWarning, match="depend on each other"):
        assert found.interval() == (-np.inf, np.inf) and found.squared > 0


@pytest.mark.parametrize(
    "options",
    [{}, {"nan_policy": "omit", "n_points": 200}, {"ordered": True, "n_points": 160}, {"unit": "user"}],
)
def test_a_reference_comes_back_the_same(tmp_path, options):
    rng = np.random.default_rng(0)
    X, Y = (
        orders(rng, n).assign(user=rng.integers(100, size=n), time=start + rng.random(n).cumsum())
        for n, start in ((400, 0), (100, 500))
    )
    kwnb.save(reference := kwnb.Reference(X, **options), tmp_path / "file")
    before, after = reference.compare(Y), kwnb.load(tmp_path / "file").compare(Y)
    assert after.summary() == before.summary() and after.estimate.squared == before.estimate.squared
    assert_frame_equal(after.to_frame(), before.to_frame())
    assert_series_equal(after.missing, before.missing)


def test_a_file_of_version_2_has_independent_rows():
    reference = kwnb.load(FROZEN.with_name("version_2") / "reference.npz")
    assert (
        "cyclic"
        not in reference.compare(np.random.default_rng(0).normal(size=(900, 2)).cumsum(axis=0)).summary()
    )


def counted_cells():
    """Three pairs, whose second samples have twice the depth and, beyond that, four times as much of g0."""
    file = ROWS // 40
    counts = (3 + (ROWS[:, None] * np.arange(1, 13)) % 7 % 5) * (1 + file[:, None] % 2)
    counts[:, 0] *= 1 + 3 * (file % 2)
    sheet = {"file": file, "donor": file // 2, "after": file % 2 == 1, "run": file % 2}
    return pd.DataFrame(counts).add_prefix("g").assign(**sheet)


def test_a_test_of_counts():
    """Made from counted_cells(), by "after" and within "donor"."""
    found = kwnb.load(FROZEN / "test.npz")
    table, sentences = found.to_frame(), found.summary().splitlines()
    assert table["feature"][0] == "g0" and table["log2_fold"][0] == pytest.approx(2, abs=0.05)
    assert table["kind"].iloc[-1] == "depth" and table["qvalue"][0] <= 0.05
    assert "rests on 'run'" in sentences[0] and "The expression of g0" in sentences[2]
    assert found.plot(finding=0).collections
