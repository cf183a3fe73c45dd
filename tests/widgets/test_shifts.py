"""The cohort explorer names the population and the feature that differ between two samples."""

import numpy as np
import pandas as pd
import pytest
from screens import assert_text_is_clear, words

import kwnb
from kwnb.widgets import explore_cohort
from kwnb.widgets._shifts import mean_shifts

METALS = ["Na", "K", "Ca", "Mg", "Fe", "Cu"]


def cores(rng, sizes, draw="normal"):
    """Samples of one distribution, with two common populations and a rare one."""
    n = sum(sizes)
    table = pd.DataFrame(getattr(rng, draw)(size=(n, len(METALS))), columns=METALS)
    soil = rng.choice(["clay", "sand", "peat"], n, p=[0.6, 0.33, 0.07])
    return table.assign(core=np.repeat(range(len(sizes)), sizes), soil=soil)


@pytest.mark.slow
def test_the_shift_is_named_and_the_view_outlasts_the_pair():
    table = cores(np.random.default_rng(0), [150, 120, 180])
    table.loc[(table["core"] == 2) & (table["soil"] == "sand"), "Cu"] += 4
    explorer = explore_cohort(table, sample="core", label="soil")
    assert explorer.facts["largest shift"] == "none beyond chance"

    a, b = (table.query(f"core == {k} and soil == 'sand'")["Cu"] for k in (0, 2))
    deviation = np.sqrt(((a - a.mean()).pow(2).sum() + (b - b.mean()).pow(2).sum()) / (len(a) + len(b) - 2))
    size = (b.mean() - a.mean()) / deviation
    assert explorer.set(b=2).facts["largest shift"] == f"Cu in sand, {size:.2g} SD higher in b"
    assert explorer.set(a=2, b=0).facts["largest shift"] == f"Cu in sand, {size:.2g} SD lower in b"
    assert explorer._panels[1].ax.get_xticklabels()[0].get_text() == "Cu"
    assert_text_is_clear(explorer)

    for show in ("plan", "match", "test"):
        explorer.set(b=0, show=show).controls["b"].value = 1
        assert f"The {show}" in words(explorer, 1)


@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_a_shift_is_seldom_named_where_there_is_none(draw):
    table = cores(np.random.default_rng(0), [80, 400] * 200, draw)
    with pytest.warns(kwnb.AccuracyWarning, match="Sample sizes"):
        cohort = kwnb.Cohort(table, sample="core", label="soil")
    named = [len(mean_shifts(cohort, k, k + 1).table) > 0 for k in range(0, 400, 2)]
    assert np.mean(named) < 0.05 + 2 * np.sqrt(0.05 * 0.95 / 200)


@pytest.mark.slow
def test_a_population_too_rare_to_test_is_named_as_such():
    table = cores(np.random.default_rng(0), [200, 200])
    table.loc[[0, 1, 2, *range(200, 230)], "soil"] = "chalk"
    table.loc[200:229, "Cu"] += 10
    explorer = explore_cohort(table, sample="core", label="soil")
    said = explorer.facts["largest shift"]
    assert "beyond chance" not in said and "not tested" in said and "'chalk'" in said
    assert "not tested" in words(explorer, 1)
    assert_text_is_clear(explorer)
