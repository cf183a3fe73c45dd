"""Every benchmark runs, at tiny sizes and on simulated stand-ins for the real data sets."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks import EVIDENCE, SPEED
from benchmarks.__main__ import main

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def write_tables(folder, rng):
    def table(numbers, **levels):
        columns = {key: rng.lognormal(3, 0.3, 480).round(1) for key in numbers.split()}
        return pd.DataFrame(columns | {key: rng.choice(names, 480) for key, names in levels.items()})

    plain = ["a", "b"]
    table("age fnlwgt", race=["Black", "White"], occupation=plain, sex=plain).to_parquet(
        folder / "adult.parquet"
    )
    table("year month day pm2.5 DEWP PRES", cbwd=["NE", "SE"]).to_parquet(folder / "beijing.parquet")
    table("depth table price carat", color=["I", "J"], clarity=plain).to_csv(
        folder / "diamonds.csv", index=False
    )
    flights = table(
        "month hour dep_delay arr_delay air_time distance", carrier=["AA", "US"], origin=plain, dest=plain
    )
    flights.to_csv(folder / "flights.csv.zip", index=False)


def write_cells(folder, rng):
    def cytometry(n):
        label = rng.integers(2, size=16 * n)
        return {
            "X": rng.normal(3 * label[:, None], 1, (16 * n, 4)),
            "markers": list("abcd"),
            "label": label,
            "populations": ["CD4 CD3", "IgM CD20"],
            "sample": np.arange(16).repeat(n),
        }

    np.savez(folder / "hipc", **cytometry(120), lab=["Stanford", "Yale"] * 8, patient=np.arange(16) // 6)
    np.savez(
        folder / "bcrxl", **cytometry(40), donor=np.arange(16) // 2, condition=["Reference", "BCR-XL"] * 8
    )
    patient = np.arange(12).repeat(np.arange(16, 28))
    kidney = {"X": rng.normal(size=(len(patient), 3)), "features": list("abc"), "sample": patient}
    np.savez(folder / "kidney", **kidney, status=["<30", "30-60", ">60"] * 4)


def write_counts(folder, rng):
    for name, donors in (("kang_controls", "abcdefgh"), ("kang_stimulated", "ab")):
        X = sparse.csr_matrix(rng.poisson(3, (480, 12)))
        np.savez(
            folder / name,
            **{key: getattr(X, key) for key in ("data", "indices", "indptr", "shape")},
            genes=[f"gene{k}" for k in range(12)],
            obs_donor=rng.choice(list(donors), 480),
            obs_cell_type=rng.choice(["B cells", "CD14+ Monocytes", "CD4 T cells"], 480),
            obs_condition=rng.choice(["ctrl", "stim"], 480),
        )


def write_images(folder, rng):
    np.savez(
        folder / "embeddings",
        **{key: rng.standard_normal((800, 8), np.float32) for key in ("text", "image", "blurred")},
        topic=rng.choice([5, 8, 13, 20], 800),
        clothing=rng.integers(10, size=800),
    )
    (folder / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(rng.bytes(16 + 300 * 28 * 28)))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with every file that `benchmarks/data.py` describes."""
    folder = tmp_path_factory.mktemp("data")
    for write in (write_tables, write_cells, write_counts, write_images):
        write(folder, np.random.default_rng(0))
    return folder


@pytest.mark.parametrize("name", EVIDENCE + SPEED)
def test_every_part_prints_figures(name, data, capsys):
    main([name, "--quick", "--data", str(data)])
    parts = re.split(r"^# .*$", capsys.readouterr().out, flags=re.MULTILINE)[1:]
    assert len(parts) == len(sys.modules[f"benchmarks.{name}"].PARTS) > 0
    assert [part for part in parts if "which is missing" in part or not re.search(r"\d", part)] == []


def test_the_command_runs_from_the_root_and_names_a_missing_file(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    # Between them, these three modules import all that the benchmarks share with the tests.
    names = ["studies.stimulation", "references.rows", "embeddings.observations"]
    command = [sys.executable, "-m", "benchmarks", *names, "--quick", "--data", tmp_path]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    assert f"needs {tmp_path / 'bcrxl.npz'}" in printed and "3 observations" in printed


def test_each_section_of_the_evidence_has_its_benchmark():
    page = (ROOT / "nbs/manual/evidence.md").read_text(encoding="utf-8")
    assert re.findall(r"^`python -m benchmarks (\w+)`$", page, re.MULTILINE) == EVIDENCE
