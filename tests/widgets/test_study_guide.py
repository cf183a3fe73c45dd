"""The study guide finds what was put into its example, and runs on other tables once one cell is changed."""

import json
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import kwnb

GUIDE = Path(__file__).parents[2] / "nbs/guides/08_your_data.ipynb"


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the guide with these lines added to the reader's cell. Gives its variables and what it printed."""
    monkeypatch.chdir(GUIDE.parent)
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    cells = json.loads(GUIDE.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    (own,) = (source for source in sources if "stimulated_cells" in source)

    def run(changes=""):
        found = {}
        with plt.rc_context(), warnings.catch_warnings():
            warnings.simplefilter("ignore", kwnb.AccuracyWarning)
            for source in sources:
                exec(f"{source}\n{changes}" if source is own else source, found)
        return found, capsys.readouterr().out

    yield run
    plt.close("all")


def test_the_example_has_one_changed_marker_and_one_changed_share(run):
    found, printed = run()
    assert "The samples differ with condition" in printed
    assert "Changed in state: B cells.\nChanged in share: NK cells.\n" in printed
    assert (found["population"], found["feature"]) == ("B cells", "pS6")
    assert found["leading"]["shift"] == pytest.approx(1.5, abs=0.1)
    assert found["atlas_file"].exists() and len(found["apart"]) == 15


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
        (["$\\a$", "b", "c"], "label = 'kind'", "rare"),
        (["treated", "high", "highest"], "label, reference = 'kind', 'treated'", "rare"),
        ([0.5, 1.5, 2.5, 3.5], "label, features = None, ['volume', '$ out_of $', 'z']", "whole samples"),
    ],
)
def test_another_table_runs_to_the_end_and_names_what_differs(run, tmp_path, levels, more, where):
    found, printed = run(csv_file(tmp_path, levels, 2) + more)
    assert "The samples differ with arm" in printed and "The nearest samples to 11" in printed
    assert f"is in {where}, and its leading feature is $ out_of $:" in printed
    assert found["leading"]["spread"] > 0.3


def test_it_claims_no_difference_where_there_is_none(run, tmp_path):
    printed = run(csv_file(tmp_path, [False, True], 0) + "label = 'kind'")[1]
    assert "were not shown to differ" in printed and printed.count("no population") == 2
