"""Each kind of file holds the names and values that the manual's table lists, and no others."""

import re

import numpy as np
import pandas as pd
import pytest
from samples import orders

import kwnb


def study():
    """Twenty files of ten donors, of which a filter keeps twelve. Each name starts with its column's."""
    rng, file = np.random.default_rng(0), np.arange(20).repeat(130)
    codes = {"file": file, "donor": file // 2, "visit": file % 2, "site": file // 2 % 2}
    codes |= {"gate": rng.integers(2, size=len(file)), "barcode": np.arange(len(file))}
    names = {
        key: [f"<{'secret' if f > 11 else key}{k}>" for f, k in zip(file, own)] for key, own in codes.items()
    }
    table = pd.DataFrame(names).astype("category").astype({"file": str}).set_index("barcode")
    return table.assign(age=rng.uniform(20, 80, 10)[file // 2], x=rng.normal(size=len(file)))[file < 12]


CELLS = study()


def cohort(**options):
    covariates = ["donor", "visit", "site", "age"]
    return kwnb.Cohort(CELLS, sample="file", label="gate", covariates=covariates, **options)


def paired(**options):
    return cohort().test("visit", within="donor", n_permutations=9, **options)


HALVES = CELLS[["x", "gate"]][:700], CELLS[["x", "gate"]][700:]
KINDS = {
    "mixture": (lambda: cohort()["<file0>"], "file gate x"),
    "linear mixture": (lambda: cohort(kernel=kwnb.Linear())["<file0>"], "file gate"),
    "gaussian": (lambda: cohort()["<file0>"].components[0], "x"),
    "embedding": (lambda: kwnb.Embedding(CELLS["x"], kernel=kwnb.RBF(1)), "x"),
    "atlas": (lambda: kwnb.Atlas(rank=4, scale="standard").fit(cohort()), "file"),
    "matrix": (lambda: cohort().pairwise("mmd"), "file donor visit site age"),
    "paired test": (paired, "file gate barcode visit"),
    "interaction": (lambda: paired(interaction="site"), "file gate barcode visit site"),
    "adjusted test of units": (
        lambda: cohort().test("site", unit="donor", adjust="age"),
        "file gate barcode site",
    ),
    "estimate": (lambda: kwnb.estimate(*HALVES, "gate", "gate"), "gate"),
    "estimate on a table": (lambda: kwnb.estimate(*HALVES), "gate x"),
    "kernel": (lambda: kwnb.TableKernel.from_data(CELLS[["x", "donor"]]), "x donor"),
    "reference": (lambda: kwnb.Reference(CELLS[["x", "site", "file"]], unit="file"), "barcode x site"),
    "reference with levels": (
        lambda: kwnb.Reference(CELLS.set_index(["donor", "gate"])[["x"]]),
        "donor gate x",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_holds_only_what_is_listed(kind, tmp_path):
    make, listed = KINDS[kind]
    kwnb.save(make(), tmp_path / "file")
    stored = (tmp_path / "file").read_bytes()
    found = {name.decode() for name in re.findall(rb"<([a-z]{4,})\d+>", stored)}
    for column in ("x", "age"):
        if any(x.tobytes() in stored or repr(float(x)).encode() in stored for x in CELLS[column].unique()):
            found.add(column)
    assert found == set(listed.split())


def test_a_reference_holds_nothing_of_other_rows_or_of_columns_that_it_leaves_out(tmp_path):
    table = orders(np.random.default_rng(0), 1000).assign(
        name=[f"secret {k}" for k in range(1000)],
        user=[f"secret user {k // 2}" for k in range(1000)],
        id=987_654_000.0 + np.arange(1000),
        town=pd.Categorical(["Ely"] * 100 + ["secret town"] * 900),
    )
    table.index = pd.CategoricalIndex([f"{'patient' if k < 100 else 'secret'} {k}" for k in range(1000)])
    for rows in (table[:100], table[:100].set_index(np.arange(100), append=True)):
        kwnb.save(kwnb.Reference(rows, unit="user"), tmp_path / "file")
        stored = (tmp_path / "file").read_bytes()
        assert b"patient 99" in stored and b"secret" not in stored
        assert np.float64(987_654_007).tobytes() not in stored


def test_a_reference_holds_the_ids_of_only_the_rows_that_it_kept(tmp_path):
    ids = pd.CategoricalIndex([f"<id{k}>" for k in range(1000)])
    kwnb.save(
        kwnb.Reference(pd.DataFrame({"x": CELLS["x"].to_numpy()[:1000]}, ids), n_points=100),
        tmp_path / "file",
    )
    assert len(re.findall(rb"<id\d+>", (tmp_path / "file").read_bytes())) == 100
