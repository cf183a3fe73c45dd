"""The explorers of conditionals and posteriors, on columns that are skewed or span decades."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import find_peaks
from scipy.stats import lognorm, norm
from screens import assert_text_is_clear, curves

import kwnb
from kwnb.widgets import explore_bayes, explore_conditional

pytestmark = pytest.mark.slow


def n_peaks(explorer):
    return len(find_peaks(curves(explorer, 1)[0][:, 1], prominence=0.1)[0])


@pytest.mark.parametrize("decades", [0.5, 5])
def test_a_log_normal_column_has_one_peak_of_the_right_place_and_width(decades):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 3000)
    explorer = explore_conditional(
        kwnb.ConditionalEmbedding(x, 10 ** (decades * x) * rng.lognormal(size=3000))
    )
    assert explorer._panels[1].ax.get_xscale() == "log"
    for at in (0.2, 0.7):
        facts = explorer.set(x=at).facts
        low, high = map(float, facts["middle 90%"].split(" to "))
        truth = lognorm.ppf([0.05, 0.5, 0.95], 1, scale=10 ** (decades * at))
        assert np.log([low, facts["median"], high]) == pytest.approx(np.log(truth), abs=0.35)
        assert n_peaks(explorer) == 1
    assert_text_is_clear(explorer)


@pytest.mark.parametrize("seed", range(4))
def test_skewed_counts_with_zeros_give_no_peak_for_each_value(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, 3000)
    explorer = explore_conditional(kwnb.ConditionalEmbedding(x, rng.poisson(x * rng.lognormal(0, 1.5, 3000))))
    median = np.median(rng.poisson(6 * rng.lognormal(0, 1.5, 100_000)))
    assert explorer.set(x=6).facts["median"] == pytest.approx(median, abs=1.5)
    assert n_peaks(explorer) <= 2  # the zeros may have their own
    assert not explorer.facts["middle 90%"].startswith("-")
    assert_text_is_clear(explorer)


@pytest.fixture(scope="module")
def decades():
    """A parameter from 1e2 to 1e7, its logarithm with noise, and a column that says nothing."""
    rng = np.random.default_rng(0)
    size = 10 ** rng.uniform(2, 7, 4000)
    observed = pd.DataFrame({"plate": rng.normal(size=4000), "diversity": rng.normal(np.log(size), 0.7)})
    return explore_bayes(kwnb.ConditionalEmbedding(size, observed))


@pytest.mark.parametrize("mean", [1e3, 3e4, 2e6])
def test_the_prior_reaches_every_decade_and_gives_the_conjugate_posterior(decades, mean):
    variance = np.log(2)  # of the logarithm, under a log-normal prior whose s.d. equals its mean
    centre = np.log(mean) - variance / 2
    facts = decades.set(prior_mean=mean, prior_sd=mean, observation1=centre + 0.8).facts
    gain = variance / (variance + 0.7**2)
    truth = norm.ppf([0.05, 0.5, 0.95], centre + 0.8 * gain, 0.7 * np.sqrt(gain))
    low, high = map(float, facts["middle 90%"].split(" to "))
    assert np.log([low, facts["median"], high]) == pytest.approx(truth, abs=0.25)


def test_a_column_that_says_nothing_is_named_and_has_no_slider(decades):
    assert [decades.controls[f"observation{k}"].layout.display for k in (0, 1)] == ["none", None]
    assert decades.facts["not used, as uninformative"] == "'plate'"
    assert decades.controls["across"].value == "diversity"


@pytest.mark.parametrize("zeros", [0.3, 0.98])
def test_the_slider_of_a_skewed_column_with_zeros_spreads_its_values_out(zeros):
    rng = np.random.default_rng(0)
    rain = rng.lognormal(0, 2.5, 4000) * (rng.random(4000) > zeros)
    explorer = explore_conditional(kwnb.ConditionalEmbedding(rain, rng.normal(np.log1p(rain), 0.1)))
    slider = explorer.controls["x"]
    for quantile in np.quantile(rain[rain > 0], [0.5, 0.75]):
        explorer.set(x=quantile)
        assert slider.value == quantile and 0.1 < slider.handle.value / slider.handle.max < 0.9
    before = explorer.facts["mean"]
    slider.handle.value = 0
    assert slider.value == 0 and slider.typed.value == "0" and explorer.facts["mean"] < before
