"""Every explorer on an awkward table: long names, 12 columns, 10 populations, 40 samples."""

import re
from html import unescape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from awkward_data import LABELS_X, LABELS_Y, MAKERS, PAIR, STUDY, X, Y
from screens import COLUMNS, FILES, POPULATIONS, assert_text_is_clear, awkward_table, messages, numbers, words

import kwnb
from kwnb import widgets
from kwnb.widgets._panels import SCREEN_PIXELS_PER_INCH

pytestmark = pytest.mark.slow


def squeezed(text):
    return re.sub(r"\s", "", text)


def test_every_explorer_is_tried_here():
    assert {f"explore_{name}" for name in MAKERS} | {"Explorer"} == set(widgets.__all__)


@pytest.mark.parametrize(
    "name", ["gaussians", "entropy", "kernels", "mixtures", "geodesics", "conditional", "bayes"]
)
def test_a_column_can_be_chosen_and_is_named_whole(name):
    explorer = MAKERS[name]()
    if name != "geodesics":
        explorer.set(across=COLUMNS[7])
    assert squeezed(COLUMNS[7]) in squeezed("".join(words(explorer, 0)))


def test_kernels_start_on_the_column_that_differs_and_draw_its_values():
    explorer = MAKERS["kernels"]().set(up=COLUMNS[2])
    assert explorer.controls["across"].value == COLUMNS[7]
    panel = explorer._panels[0]
    panel.foreground.run(panel.ax, explorer._values())
    first, second = panel.ax.collections
    assert np.allclose(first.get_offsets(), X[[COLUMNS[7], COLUMNS[2]]])
    assert np.allclose(second.get_offsets(), Y[[COLUMNS[7], COLUMNS[2]]])
    assert len(first.get_paths()[0]) != len(second.get_paths()[0])  # a circle and a triangle


def test_every_population_is_tagged_named_and_in_the_table():
    explorer = MAKERS["mixtures"]()
    tags = [f"{side}{k}" for side in "ab" for k in range(1, 11)]
    assert set(tags) <= set(words(explorer, 0))
    labels = dict(text.split(": ") for text in words(explorer, 1) if ": " in text)
    assert all(f"subset {int(tag[1:]) - 1} " in labels[tag] for tag in tags)

    cells = np.reshape(re.findall(r"<td>(.*?)</td>", unescape(numbers(explorer))), (-1, 5))
    assert set(cells[:, 0]) == set(cells[:, 1]) == set(POPULATIONS)
    assert cells[:, 4].astype(float).sum() == pytest.approx(explorer.facts["d"] ** 2, rel=1e-3)


def test_sixty_populations_a_side_are_all_tagged():
    points, labels = np.random.default_rng(0).normal(size=(180, 2)), np.arange(180) % 60
    explorer = widgets.explore_mixtures(points, points[::-1], labels, labels)
    assert {f"{side}{k}" for side in "ab" for k in range(1, 61)} <= set(words(explorer, 0))
    assert numbers(explorer).count("<tr>") == 60
    assert_text_is_clear(explorer)


def test_other_kinds_of_table_keep_their_names():
    explorer = widgets.explore_mixtures(
        pl.from_pandas(X), pl.from_pandas(Y[COLUMNS[::-1]]), LABELS_X.tolist(), LABELS_Y
    )
    assert explorer.facts["d"] == pytest.approx(MAKERS["mixtures"]().facts["d"])
    assert explorer.set(across=COLUMNS[3]).controls["across"].value == COLUMNS[3]


def click(explorer, row, column):
    explorer._panels[0].widget.children[1].children[row].value = column
    return explorer.controls["a"].value, explorer.controls["b"].value


def test_forty_samples_each_have_a_name_and_a_cell_in_their_covariates_order():
    explorer = widgets.explore_cohort(awkward_table(rows=20).drop(columns="gate"), **STUDY | {"label": None})
    order = FILES[1::2] + FILES[::2]  # "$5 drug" sorts before "placebo"
    shown = [label.get_text() for label in explorer._panels[0].ax.get_yticklabels()]
    assert len(shown) == 40 and all(file[-6:] in label for file, label in zip(order, shown))
    assert explorer._panels[0].ax.get_yticklabels()[0].get_size() / 72 * SCREEN_PIXELS_PER_INCH > 10
    assert click(explorer, 3, 39) == (order[3], order[39])
    assert explorer.facts["their arm"] == "$5 <b>drug</b> and placebo" and "<b>drug" not in numbers(explorer)
    assert click(explorer.set(a=FILES[0]), 3, 39) == (order[3], order[39])


def test_two_clicks_reach_any_pair_of_a_large_cohort():
    table = pd.DataFrame({"id": np.repeat(range(130), 4), "x": np.random.default_rng(0).normal(size=520)})
    explorer = widgets.explore_cohort(table, sample="id")
    for pair in [(0, 129), (77, 78), (128, 31)]:
        click(explorer.set(zoom="all samples"), *(k * 48 // 130 for k in pair))
        ax = explorer._panels[0].ax
        shown = ([int(label.get_text()) for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
        assert click(explorer, *map(list.index, shown, pair)) == pair
        assert_text_is_clear(explorer)


@pytest.mark.parametrize("metric", ["mixture", "gaussian", "mmd"])
def test_the_menus_choose_the_cohorts_own_matrices(metric):
    table = PAIR.assign(gate=PAIR["gate"] < POPULATIONS[5])
    cohort, explorer = kwnb.Cohort(table, **STUDY), widgets.explore_cohort(table, **STUDY).set(metric=metric)
    assert explorer.facts["distance"] == pytest.approx(cohort.pairwise(metric).values[0, 1])
    matrix, facts = cohort.pairwise(metric, debiased=True, block_size=25), explorer.set(debiased=True).facts
    assert facts["squared"] == pytest.approx(matrix.squared[0, 1])
    assert facts["standard error"] == pytest.approx(matrix.standard_error[0, 1])


def test_a_sample_too_small_for_the_debiased_matrix_is_named_and_nothing_is_raised():
    explorer = widgets.explore_cohort(PAIR[:102], **STUDY).set(debiased=True)
    assert not explorer.facts and FILES[1] in messages(explorer) and "min_points" in messages(explorer)
    assert explorer.set(debiased=False).facts


def test_the_pairs_test_names_the_population_that_changed():
    rng, gate = np.random.default_rng(0), np.resize(["steady", "changed"], 200)
    x = rng.normal(size=200) + 9 * (gate == "steady") + 2 * (gate == "changed") * (np.arange(200) >= 100)
    table = pd.DataFrame({"file": np.repeat(["u", "v"], 100), "gate": gate, "x": x})
    explorer = widgets.explore_cohort(table, sample="file", label="gate").set(show="test")
    sides = [rows for _, rows in table.groupby("file")]
    arguments = [rows[column] for column in ("x", "gate") for rows in sides]
    direct = kwnb.two_sample_test(
        *arguments, kernel=explorer.facts["kernel"], statistic="gaussian", n_permutations=199, random_state=0
    )
    assert list(direct.by_component.query("pvalue < 0.05").index) == ["changed"]
    assert direct.by_component.to_html(float_format="{:.4g}".format, border=0) in numbers(explorer)
