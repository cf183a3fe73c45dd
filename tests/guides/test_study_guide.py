"""The study guide runs on other tables once one cell is changed."""

from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from notebooks import execute, started_kernel

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[2] / "nbs/guides/08_your_data.ipynb"


@pytest.fixture
def run(edit_and_run):
    return partial(edit_and_run, "08_your_data")


def finding(found):
    return found["findings"].iloc[0]


def csv_file(folder, levels, change):
    """Twelve unrelated samples, in whose rare population one column widens with the level."""
    rng, parts = np.random.default_rng(0), []
    for k in range(12):
        kind = np.resize(["common", "common", "rare"], rng.integers(90, 150))
        x, y, z = rng.normal(size=(3, len(kind)))
        widened = y * (1 + change * (k % len(levels)) * (kind == "rare"))
        columns = {"volume": 1e4 * (x + 5 * (kind == "rare")), "$ out_of $": widened, "z": z}
        parts.append(pd.DataFrame({"id": k, "arm": levels[k % len(levels)], "kind": kind, **columns}))
    pd.concat(parts).to_csv(folder / "own.csv", index=False)
    return f"table = pd.read_csv({str(folder / 'own.csv')!r})\nsample, group, paired_by = 'id', 'arm', None\n"


@pytest.mark.parametrize(
    ("levels", "more", "where"),
    [
        (["$\\a$", "b", "c"], "label = 'kind'", " in rare"),
        (["treated", "high", "highest"], "label, reference = 'kind', 'treated'", " in rare"),
        ([0.5, 1.5, 2.5, 3.5], "label, features = None, ['volume', '$ out_of $', 'z']", ""),
    ],
)
def test_another_table_runs_to_the_end_and_names_what_differs(run, tmp_path, levels, more, where):
    found, printed = run(csv_file(tmp_path, levels, 2) + more)
    assert "There is a difference with arm" in printed and "The nearest samples to 11" in printed
    assert f"The spread of $ out_of ${where} " in printed
    assert finding(found)["feature"] == "$ out_of $" and abs(finding(found)["estimate"]) > 0.3


def test_it_claims_no_difference_where_there_is_none(run, tmp_path):
    found, printed = run(csv_file(tmp_path, [False, True], 0) + "label = 'kind'")
    assert "No difference was found" in printed and "rare" not in printed and "common" not in printed
    assert found["findings"].empty and not found["called"].any(axis=None)


TISSUES, GENES = ["cortex", "medulla", "vessel", "capsule"], ["Umod", "Aqp2", "Lrp2", "Nphs1", "Pecam1"]


def paired_file(folder, n_mice, abundance=1.0, shift=0.0):
    """Mice before and after a diet, which multiplies the vessels' odds and adds to Lrp2 in the medulla."""
    rng, parts = np.random.default_rng(0), []
    centres = rng.normal(0, 3, (4, 5))
    for mouse in range(n_mice):
        odds, offsets = rng.lognormal(np.log([5, 3, 1, 1]), 0.2), rng.normal(0, 0.3, 5)
        for after, visit in enumerate(["before", "after"]):
            p = odds * [1, 1, abundance**after, 1]
            kinds = rng.choice(4, rng.integers(250, 500), p=p / p.sum())
            X = rng.normal(centres[kinds] + offsets + rng.normal(0, 0.05, 5))
            X[kinds == 1, 2] += shift * after
            about = {"slide": f"{mouse} {visit}", "mouse": mouse, "visit": visit}
            parts.append(pd.DataFrame(X, columns=GENES).assign(tissue=np.take(TISSUES, kinds), **about))
    pd.concat(parts).to_csv(folder / "own.csv", index=False)
    return (
        "table, reference = pd.read_csv('own.csv'), 'before'\n"
        "sample, group, paired_by, label = 'slide', 'visit', 'mouse', 'tissue'\n"
    )


def test_a_change_of_abundance_alone_names_no_feature(run, tmp_path):
    found, printed = run(paired_file(tmp_path, 8, abundance=2.5))
    assert "The proportion of vessel is" in printed and not any(gene in printed for gene in GENES)
    assert set(found["findings"]["kind"]) == {"abundance"}
    assert list(found["findings"].query("estimate > 0")["population"]) == ["vessel"]


def test_six_pairs_show_a_shift_and_a_new_kernel_shows_the_saved_result(run, tmp_path):
    found, printed = run(paired_file(tmp_path, 6, shift=1.6))
    assert "The mean of Lrp2 in medulla is" in printed and "higher for after" in printed
    assert set(found["findings"]["population"]) == {"medulla"}
    assert finding(found)["low"] < 1.6 < finding(found)["high"]

    (tmp_path / "own.csv").unlink()
    notebook = nbformat.read(GUIDE, 4)
    notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"][-1:]
    with started_kernel() as kernel:
        shown = [output.data for output in execute(notebook, tmp_path, kernel).cells[0].outputs]
    assert found["result"]._repr_html_() in [data.get("text/html") for data in shown]
    assert any("image/png" in data for data in shown)


def test_four_pairs_show_a_mean_and_say_what_they_could_not_show(run, tmp_path):
    found, printed = run(paired_file(tmp_path, 4, shift=3))
    assert "could not show a change in spread or shape" in printed
    assert found["findings"]["feature"].iloc[0] == "Lrp2"


def test_a_unit_and_further_covariates_reach_the_test(run, tmp_path):
    changes = paired_file(tmp_path, 8) + (
        "table = table.assign(strain=np.where(table['mouse'] % 2, 'B6', 'CD1'))\n"
        "table = table.assign(weight=table['mouse'] ** 1.5)\n"
        "group, reference, paired_by, unit, adjust = 'strain', 'CD1', None, 'mouse', ['weight']\n"
        "table = table.drop(columns='visit')"
    )
    printed = run(f"import numpy as np\n{changes}")[1]
    assert all(words in printed for words in ("B6 against CD1", "adjusted for weight", "unit mouse"))


def test_a_misspelt_reference_gets_the_levels(run, tmp_path):
    with pytest.raises(ValueError, match="'befor'.*'after', 'before'"):
        run(paired_file(tmp_path, 6) + "reference = 'befor'")


def test_the_example_can_be_unpaired(run):
    printed = run("paired_by = None")[1]
    assert "The mean of pS6 in B cells is" in printed and "within donor" not in printed


def test_dropped_rows_do_not_count_among_the_cells_that_did_not_change(run):
    found, _ = run("table.loc[::3, 'CD3'], nan_policy = float('nan'), 'omit'")
    b_cells = found["table"].dropna().query("`cell type` == 'B cells'").index
    assert len(found["called"]) == len(found["table"].dropna())
    assert found["called"].loc[b_cells, "more abundant"].mean() > 0.3


def test_samples_that_the_explorer_leaves_out_are_named(run):
    found, printed = run(
        "import numpy as np\n"
        "x = np.random.default_rng(0).normal(size=1030)\n"
        "table = pd.DataFrame({'id': np.repeat(range(103), 10), 'x': x})\n"
        "table['arm'], sample, group, paired_by, label = table['id'] % 2, 'id', 'arm', None, None"
    )
    named = printed.split("Not in the explorer: ")[1].splitlines()[0].split(", ")
    assert sorted([*map(int, named), *found["some"]]) == list(range(103))


COUNTS = """
import anndata, numpy as np, scipy.sparse
rng, file = np.random.default_rng(0), np.repeat(range(12), 80)
obs = pd.DataFrame({"file": file, "donor": file // 2, "condition": np.where(file % 2, "treated", "control")})
obs["cell type"] = pd.Categorical(rng.choice(["T", "B"], len(file)))
rates = np.tile(rng.lognormal(0.5, 0.5, 40), (len(file), 1))
rates[(obs["condition"] == "treated") & (obs["cell type"] == "B"), 7] *= 4
genes = pd.DataFrame(rng.poisson(rates * rng.lognormal(0, 0.3, (len(file), 1)))).add_prefix("gene ")
"""
ANNDATA = "table = anndata.AnnData(scipy.sparse.csr_array(genes), obs.rename(index=str), genes.T[[]])"


@pytest.mark.parametrize(
    "table", [ANNDATA, "table, counts = obs.join(genes), True"], ids=["AnnData", "table"]
)
def test_raw_counts(run, table):
    found, printed = run(COUNTS + table)
    assert tuple(finding(found)[["population", "feature"]]) == ("B", "gene 7")
    assert finding(found)["log2_fold"] == pytest.approx(2, abs=0.3) and "The nearest samples to 11" in printed
