"""Every notebook runs, with every control moved to both ends, and what is stored of the guides reads well."""

import json
import re

import matplotlib
import nbformat
import pytest
from nbclient.exceptions import CellExecutionError
from notebooks import GUIDES, NOTEBOOKS, ROOT, execute, started_kernel, still

from kwnb._support._display import PALETTE

pytestmark = pytest.mark.slow

MOVE = "moves = __import__('controls').move_all()"


def short_name(path):
    return path.relative_to(ROOT / "nbs").with_suffix("").as_posix()


@pytest.fixture(scope="module")
def kernel():
    """One kernel for all notebooks, since importing the package takes longer than running most of them."""
    with started_kernel() as started:
        yield started


@pytest.mark.parametrize("path", [path for path in NOTEBOOKS if path not in GUIDES], ids=short_name)
def test_notebook_runs_and_its_controls_move(path, kernel):
    execute(nbformat.read(path, 4), path.parent, kernel, MOVE)


def shown(cell):
    """A cell's outputs as text. A picture is known by its size, since one of them shows times."""
    data = [output.get("data", {"text/plain": output.get("text")}) for output in still(cell.outputs)]
    return "".join(entry.get("text/html") or entry.get("text/plain", "") for entry in data)


@pytest.mark.parametrize("path", GUIDES, ids=short_name)
def test_a_guides_claims_hold_and_any_cell_can_be_run_again(path, kernel, tmp_path):
    """The second run is backwards, so each cell meets whatever the later ones have left behind."""
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert not any(re.search(r"^ *assert ", source, re.MULTILINE) for source in cells)
    check = f"__import__('guide_claims').check({path.stem!r}, globals())\n{MOVE}"
    check += "\nassert moves" * any("explore_" in source for source in cells)
    notebook = nbformat.v4.new_notebook(
        cells=[*map(nbformat.v4.new_code_cell, [*cells, check, *cells[::-1]])]
    )
    ran = execute(notebook, tmp_path, kernel).cells
    assert not [output.text for cell in ran for output in cell.outputs if output.get("name") == "stderr"]
    assert [shown(cell) for cell in ran[: len(cells)]] == [shown(cell) for cell in ran[: len(cells) : -1]]


BROKEN_EXPLORER = """
import kwnb
from kwnb.widgets import explore_gaussians

explorer = explore_gaussians(kwnb.Gaussian(0, 1), kwnb.Gaussian(1, 4))
explorer._compute_facts = lambda now: {"broken at one end": 1 / (1 - now["t"])}
"""
BROKEN_INTERACT = """
from ipywidgets import interact

interact(lambda x=1: 1 / x, x=(0, 2))
"""


@pytest.mark.parametrize("source", [BROKEN_EXPLORER, BROKEN_INTERACT], ids=["explorer", "interact"])
def test_a_broken_callback_fails_the_run(source, kernel):
    def notebook():
        return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])

    execute(notebook(), ROOT, kernel)
    with pytest.raises(CellExecutionError, match="ZeroDivisionError"):
        execute(notebook(), ROOT, kernel, MOVE)


@pytest.mark.parametrize("path", GUIDES, ids=short_name)
def test_stored_guide_has_small_pictures_and_no_state(path):
    text = path.read_text(encoding="utf-8")
    cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    for cell in cells:
        if re.match(r"explore_\w+\(", "".join(cell["source"][-1:])):
            assert "image/png" in cell["outputs"][-1]["data"], "run `make figures`"
    assert "image/png" in text and len(text) < 400_000
    assert "vnd.jupyter.widget" not in text and '"stderr"' not in text and str(ROOT) not in text


@pytest.mark.parametrize("path", NOTEBOOKS, ids=short_name)
def test_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert links or path not in GUIDES
    assert not [link for link in links if not (path.parent / link).exists()]


def test_guides_use_the_packages_palette():
    style = matplotlib.rc_params_from_file(ROOT / "kwnb/guide.mplstyle")
    assert tuple(style["axes.prop_cycle"].by_key()["color"]) == PALETTE
