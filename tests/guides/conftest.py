import json
import warnings

import matplotlib.pyplot as plt
import pytest
from notebooks import GUIDES

import kwnb


@pytest.fixture
def edit_and_run(monkeypatch, capsys, tmp_path):
    """Run a guide in an empty folder, with lines added to each cell that a reader is told to change.

    It stops before the cell that holds `until`, and gives the guide's variables and what it printed.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())

    def run(name, changes, until=None):
        (guide,) = (path for path in GUIDES if path.stem == name)
        cells = json.loads(guide.read_text(encoding="utf-8"))["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        found = {}
        with plt.rc_context(), warnings.catch_warnings():
            warnings.simplefilter("ignore", kwnb.AccuracyWarning)
            for source in sources:
                if until and until in source:
                    break
                exec(f"{source}\n{changes}" if "# yours:" in source else source, found)
        return found, capsys.readouterr().out

    yield run
    plt.close("all")
