"""The explorers work for a reader: in JupyterLab, in Chromium, with a mouse."""

import json
import os
import re
import shutil

import nbformat
import pytest
from browser import IDLE, PATIENCE, chromium, drag, jupyter_lab, reopen_on_a_new_kernel, run_notebook
from notebooks import ROOT
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

expect.set_options(timeout=PATIENCE / 3)

AWKWARD_NAMES = """
import numpy as np, pandas as pd, kwnb
from kwnb.widgets import explore_cohort, explore_conditional

x = np.random.default_rng(0).normal(np.repeat([0, 1, 5], 30))
cells = pd.DataFrame({"donor": np.repeat(["$1 to $2", "<b>bold</b>", "plain"], 30), "<i>$x$</i>": x})
display(explore_cohort(cells, sample="donor"))
explore_conditional(kwnb.ConditionalEmbedding(cells[["<i>$x$</i>"]], x + np.sin(np.arange(90))))
"""
LONG_NAME = "Comp-PE-Cy7-A :: CD45RA (arcsinh, MEDIAN WITHIN WELL)"
NUMBERS = f"""
import numpy as np, pandas as pd, kwnb
from kwnb.widgets import explore_conditional, explore_kernels, explore_mixtures

X, Y = np.random.default_rng(0).normal(0, 30, (2, 60, 1))
display(explore_kernels(X, Y), explore_mixtures(X, Y, np.arange(60) % 3))
explore_conditional(kwnb.ConditionalEmbedding(pd.DataFrame(X, columns=[{LONG_NAME!r}]), Y))
"""
CONTROLS = """
import numpy as np, kwnb
from kwnb.widgets import explore_compression, explore_entropy, explore_mixtures, explore_sample_size

X, Y = np.random.default_rng(0).normal([[[0]], [[1]]], 1, (2, 240, 2))
labels = np.repeat(["p", "q", "r"], [60, 30, 150])
display(explore_sample_size(X, Y).set(n=25), explore_compression(X, Y))
display(explore_mixtures(X + 3 * (labels == "q")[:, None], Y, labels, labels[::-1]))
explore_entropy(kwnb.Gaussian(0, 1), kwnb.Gaussian(4, 4))
"""
COHORT = """
import numpy as np, pandas as pd, kwnb

cells = pd.DataFrame({"id": np.repeat(range(30), 8), "x": np.random.default_rng(0).normal(size=240)})
explorer = kwnb.widgets.explore_cohort(cells, sample="id")
print([*map(float, explorer._panels[0].ax.get_position().bounds)])
explorer
"""
LONG_WORK = """
import time, kwnb
from kwnb._support._progress import PATIENCE, Progress

with Progress("Patience", 2) as progress:
    time.sleep(PATIENCE)
    progress.show(1)
    time.sleep(3)
kwnb.widgets.explore_gaussians(kwnb.Gaussian(0, 1), kwnb.Gaussian(4, 16))
"""


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("KWNB_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("Chromium is not on PATH, so the explorers were not tried in a browser.")
    folder = tmp_path_factory.mktemp("lab")
    shutil.copytree(ROOT / "nbs/guides", folder, dirs_exist_ok=True)  # Lab saves what it runs
    notebook = nbformat.read(folder / "01_gaussians.ipynb", 4)
    sources = {"names": AWKWARD_NAMES, "numbers": NUMBERS, "controls": CONTROLS, "saved": LONG_WORK}
    sources["cohort"] = COHORT
    for name, source in sources.items():
        notebook.cells = [nbformat.v4.new_code_cell(source)]
        nbformat.write(notebook, folder / f"{name}.ipynb")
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


@pytest.fixture(scope="module")
def cohort(open_notebook):
    found = open_notebook("cohort.ipynb").locator(".kwnb-live")
    expect(found.locator(".kwnb-cells button")).to_have_count(900, timeout=PATIENCE)
    return found


@pytest.mark.parametrize("width", [1366, 960, 620])
def test_a_click_on_the_heat_map_picks_the_cell_under_it_in_any_window(cohort, width):
    cohort.page.set_viewport_size({"width": width, "height": 900})
    picture, menus = cohort.locator("img").first, cohort.locator("select")
    left, bottom, across, up = json.loads(cohort.page.locator(".jp-OutputArea pre").inner_text())
    for row, column in [(0, 29), (29, 1), (width % 29, 14)]:
        picture.evaluate("image => image.scrollIntoView({block: 'center'})")
        box = picture.bounding_box()
        natural = picture.evaluate("image => image.naturalWidth / image.naturalHeight")
        assert box["width"] / box["height"] == pytest.approx(natural, rel=0.01)
        x, y = left + across * (column + 0.5) / 30, 1 - bottom - up + up * (row + 0.5) / 30
        cohort.page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
        expect(menus.first).to_have_value(str(row))
        expect(menus.nth(1)).to_have_value(str(column))
    expect(cohort.locator(".kwnb-cells button:hover")).to_have_css("font-size", "0px")


def test_labels_are_whole_and_sliders_agree_with_the_card(open_notebook):
    page = open_notebook("numbers.ipynb")
    kernels, mixtures, conditional = (page.locator(".kwnb-live").nth(k) for k in range(3))
    label = conditional.locator(".widget-slider .widget-label")
    expect(label).to_have_text(LONG_NAME)
    assert label.evaluate("label => label.scrollWidth <= label.clientWidth")
    expect(mixtures.locator("input").first).to_have_value("0.3333")
    expect(mixtures.locator("td", has_text=re.compile(r"^0\.3333$"))).to_have_count(3)

    kernels.locator("select").select_option("Laplace")
    card, readout = kernels.locator(".widget-html-content p"), kernels.locator("input")
    expect(card).to_contain_text("Laplace")
    for pixels in (0, 400):
        if pixels:
            before = card.inner_text()
            drag(page, kernels.locator(".noUi-handle"), pixels)
            expect(card).not_to_have_text(before, use_inner_text=True)
        expect(card).to_contain_text(f"Laplace(gamma={float(readout.input_value()):.4g})")


@pytest.fixture(scope="module")
def explorers(open_notebook):
    """Those of sample size, compression, mixtures and entropy, on one page."""
    found = open_notebook("controls.ipynb").locator(".kwnb-live")
    expect(found).to_have_count(4, timeout=PATIENCE)
    return found.all()


def type_in(box, text):
    box.fill(text)
    box.press("Enter")


def test_a_typed_readout_moves_a_stepped_slider(explorers):
    card, box = explorers[0].locator(".widget-html-content p"), explorers[0].locator("input")
    for typed, stop in (("200", "200"), ("60", "50"), ("many", "50"), ("5,000", "240")):
        type_in(box, typed)
        expect(box).to_have_value(stop)
        expect(card).to_contain_text(f"found at {stop} rows")
    expect(explorers[0].locator(".noUi-handle")).to_have_attribute("aria-valuenow", "5.0")

    card, box = explorers[1].locator(".widget-html-content p"), explorers[1].locator("input").last
    before = card.inner_text()
    type_in(box, "200")
    expect(box).to_have_value("0.1")
    expect(card).not_to_have_text(before, use_inner_text=True)


def test_a_number_left_by_tab_or_by_a_click_reaches_the_picture(explorers):
    mixtures = explorers[2]
    box, picture = mixtures.locator("input").last, mixtures.locator("img").last  # those of t
    for typed, shown, leave in (("0,25", "0.25", lambda: box.press("Tab")), ("7", "1", picture.click)):
        before = picture.get_attribute("src")
        box.fill(typed)
        leave()
        expect(box).to_have_value(shown)
        expect(picture).not_to_have_attribute("src", before)
        expect(mixtures.locator(".noUi-handle").last).to_have_attribute("aria-valuetext", shown)


@pytest.mark.parametrize("width", [1366, 960])
def test_three_pictures_and_their_warning_are_on_screen_with_the_slider(explorers, width):
    entropy = explorers[3]
    entropy.page.set_viewport_size({"width": width, "height": 768})
    type_in(entropy.locator("input"), "1e9")
    expect(entropy.get_by_role("alert")).to_be_visible()
    entropy.evaluate("explorer => explorer.scrollIntoView({block: 'start'})")
    for part in [
        entropy.locator(".noUi-handle"),
        *entropy.locator("img").all(),
        entropy.get_by_role("alert"),
    ]:
        expect(part).to_be_in_viewport(ratio=0.99)


def test_a_weight_comes_back_from_one_and_resets(explorers):
    mixtures = explorers[2]
    card, readout = mixtures.locator(".widget-html-content p"), mixtures.locator("input").first
    own = card.inner_text()
    for come_back in (lambda: type_in(readout, "0.25"), mixtures.get_by_text("reset").first.click):
        drag(mixtures.page, mixtures.locator(".noUi-handle").first, 300)
        expect(readout).to_have_value("1")
        expect(card).not_to_have_text(own, use_inner_text=True)
        come_back()
        expect(card).to_have_text(own, use_inner_text=True)
        expect(readout).to_have_value("0.25")


@pytest.mark.parametrize("width", [1366, 1000], ids=["whole laptop screen", "beside the file browser"])
def test_the_slider_t_is_on_screen_with_its_picture(explorers, width):
    explorers[2].page.set_viewport_size({"width": width, "height": 768})
    slider = explorers[2].locator(".widget-slider", has=explorers[2].page.get_by_text("t", exact=True))
    slider.evaluate("slider => slider.scrollIntoView({block: 'end'})")
    expect(slider).to_be_in_viewport()
    expect(explorers[2].locator("img").last).to_be_in_viewport(ratio=0.99)


def test_a_saved_notebook_shows_a_still_picture_and_no_progress_bar(open_notebook):
    page = open_notebook("saved.ipynb")
    outputs, still = page.locator(".jp-OutputArea"), page.get_by_alt_text("An explorer")
    expect(page.locator("img.widget-image").first).to_be_visible()
    expect(still).to_be_hidden()
    expect(outputs).not_to_contain_text("Patience")

    reopen_on_a_new_kernel(page)
    expect(page.get_by_text("model not found")).to_be_hidden()
    expect(page.get_by_text("model not found")).to_have_count(1)
    expect(still).to_be_visible()
    assert outputs.inner_text().strip() == "A still picture. For the controls, choose Run ▸ Run All Cells."

    page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")  # without waiting
    expect(outputs).to_contain_text("Patience")
    expect(page.locator("img.widget-image").first).to_be_visible()
    expect(still).to_be_hidden()


def test_the_study_guide_runs_to_its_end_and_its_explorer_answers(open_notebook):
    page = open_notebook("08_your_data.ipynb")
    explorer = page.locator(".kwnb-live")
    card, menus = explorer.locator(".widget-html-content p").first, explorer.locator("select")
    expect(card).to_contain_text("noise level", timeout=PATIENCE)
    outputs = page.locator(".jp-OutputArea")
    expect(outputs.get_by_text("The mean of pS6 in B cells is").first).to_be_visible()

    explorer.locator(".kwnb-cells > div").nth(2).locator("button").nth(10).click()
    expect(card).to_contain_text("their donor D3 and D3")
    expect(card).to_contain_text("their condition control and stimulated")
    expect(card).to_contain_text("largest shift pS6 in B cells")
    menus.filter(has_text="debiased").select_option("debiased")
    expect(card).to_contain_text("standard error")
    menus.filter(has_text="match").select_option("test")
    expect(explorer.locator("table")).to_contain_text("share_pvalue")

    page.wait_for_function(IDLE)
    expect(outputs.get_by_text("The nearest samples to")).to_be_visible()
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
