"""The explorers work for a reader: in JupyterLab, in Chromium, with a mouse."""

import os
import re
import shutil

import nbformat
import pytest
from browser import PATIENCE, chromium, drag, jupyter_lab, run_notebook
from notebooks import ROOT
from playwright.sync_api import expect

expect.set_options(timeout=PATIENCE / 3)

AWKWARD_NAMES = """
import numpy as np, pandas as pd, kwnb
from kwnb.widgets import explore_cohort, explore_conditional

x = np.random.default_rng(0).normal(np.repeat([0, 1, 5], 30))
cells = pd.DataFrame({"donor": np.repeat(["$1 to $2", "<b>bold</b>", "plain"], 30), "<i>$x$</i>": x})
display(explore_cohort(cells, sample="donor"))
explore_conditional(kwnb.ConditionalEmbedding(cells[["<i>$x$</i>"]], x + np.sin(np.arange(90))))
"""


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("KWNB_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("Chromium is not on PATH, so the explorers were not tried in a browser.")
    folder = tmp_path_factory.mktemp("lab")
    shutil.copytree(ROOT / "nbs/guides", folder, dirs_exist_ok=True)  # Lab saves what it runs
    notebook = nbformat.read(folder / "01_gaussians.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(AWKWARD_NAMES)]
    nbformat.write(notebook, folder / "names.ipynb")
    with jupyter_lab(folder) as address, chromium(path) as browser:
        yield lambda name: run_notebook(browser, address(name))


def test_dragging_a_slider_changes_the_figure_and_the_number(open_notebook):
    page = open_notebook("01_gaussians.ipynb")
    picture, numbers = page.locator("img.widget-image").first, page.locator(".widget-html-content p").first
    expect(numbers).to_contain_text("from a to t")
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0

    def legs():
        return [float(number) for number in re.findall(r"\d+\.\d+", numbers.inner_text())]

    whole, first, second = legs()
    assert first == second
    picture.hover()
    before, source = picture.screenshot(), picture.get_attribute("src")
    drag(page, page.locator(".noUi-handle").first, 400)

    expect(numbers).to_contain_text(f"from a to t {whole}")
    expect(picture).not_to_have_attribute("src", source)
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300
    assert picture.screenshot() != before


def test_clicking_the_heat_map_picks_a_pair_and_names_stay_text(open_notebook):
    page = open_notebook("names.ipynb")
    numbers, picture = page.locator(".widget-html-content p").first, page.locator("img.widget-image").first
    expect(numbers).to_contain_text("noise level")
    before = numbers.inner_text()

    picture.evaluate("image => image.decode().then(() => image.scrollIntoView({block: 'center'}))")
    box = picture.bounding_box()
    page.mouse.click(
        box["x"] + 0.55 * box["width"], box["y"] + 0.62 * box["height"]
    )  # last row, middle column
    expect(numbers).not_to_have_text(before, use_inner_text=True)
    expect(page.locator(".widget-dropdown select").first).to_have_value("plain")
    expect(page.locator(".widget-dropdown select").nth(1)).to_have_value("<b>bold</b>")

    expect(page.locator(".widget-slider .widget-label").last).to_have_text("<i>$x$</i>")
    assert page.locator(".jupyter-widgets mjx-container").count() == 0
