"""True equals 1 and False equals 0, but a label that was given as a number is never shown as a boolean.

Names are compared by their repr, since == cannot tell the two apart.
"""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import kwnb
from kwnb._inputs import read_pair
from kwnb.widgets._mixtures import _describe_populations

X, Y = np.random.default_rng(0).normal(size=(2, 240, 2))
BOOLEANS, NUMBERS = np.arange(240) % 2 == 0, np.arange(240) % 3


def objects(values, size=240):
    return np.resize(np.array(values, dtype=object), size)


@pytest.mark.parametrize("container", [list, np.asarray, pd.Series])
@pytest.mark.parametrize(
    "labels, names",
    [
        ([True, False, 0, 1], "(0, 1)"),
        ([True, 1, "other"], "(1, 'other')"),
        ([np.False_, 0.0, 2.5], "(0.0, 2.5)"),
        ([True, 0, 2], "(0, True, 2)"),
        ([True, False, None], "(False, True)"),
    ],
)
def test_a_mixed_column_has_the_same_names_in_any_order(container, labels, names):
    for order in permutations(labels):
        given = container(objects(order))
        assert (
            repr(kwnb.Mixture.from_samples(X, given, kernel=kwnb.Linear(), nan_policy="omit").names) == names
        )


@pytest.mark.parametrize("labels", [(BOOLEANS, NUMBERS), (NUMBERS, BOOLEANS)])
def test_pooled_populations_are_named_by_the_numbers(labels):
    result = kwnb.two_sample_test(X, Y, *labels, n_permutations=19)
    assert repr(result.by_component.index.tolist()) == "[0, 1, 2]"
    assert set(map(repr, result.to_frame()["population"])) == {"None", "0", "1", "2"}
    assert "True" not in result.summary() + result._repr_html_()


@pytest.mark.parametrize("numbers", [NUMBERS, pd.Categorical(NUMBERS)], ids=["plain", "categorical"])
def test_pooled_levels_are_named_by_the_numbers(numbers):
    tables = [pd.DataFrame({"x": X[:, 0], "grade": grades}) for grades in (BOOLEANS, numbers)]
    for order in permutations(tables):
        names = kwnb.TableKernel.from_data(*order)._encoding.encoded_names
        assert {name for name in names if "=" in name} == {"grade = 0", "grade = 1", "grade = 2"}


def test_a_column_of_booleans_and_numbers_is_read_alike_in_any_order():
    table = pd.DataFrame({"x": X[:, 0], "flag": objects([True, False, 1, 0])})
    assert kwnb.TableKernel.from_data(table) == kwnb.TableKernel.from_data(table[::-1])


def test_a_cohort_names_samples_populations_and_covariates_by_the_numbers():
    keys = {"s": objects([True, False, 2, 1, 0, 2]), "gate": objects([True, 1, 2, 2])}
    table = pd.DataFrame({"x": X[:, 0], **keys, "dose": objects([1, 0, 5, True, False, 5])})
    cohort = kwnb.Cohort(table, sample="s", label="gate", covariates="dose")
    assert repr(cohort.names) == "(0, 1, 2)" and repr(cohort.counts.columns.tolist()) == "[1, 2]"
    assert repr(cohort.samples["dose"].tolist()) == "[0, 1, 5]"


def test_a_barycenter_is_named_by_the_numbers():
    parts = [kwnb.Gaussian(0, 1), kwnb.Gaussian(9, 1)]
    for order in permutations([kwnb.Mixture([1, 1], parts, names) for names in ([False, True], [0, 1])]):
        assert repr(kwnb.barycenter(order).names) == "(0, 1)"


def test_an_estimates_plot_gives_each_side_its_own_labels():
    found = kwnb.estimate(X + 3 * BOOLEANS[:, None], Y + 3 * (NUMBERS == 1)[:, None], BOOLEANS, NUMBERS)
    shown = {label.get_text().split(" (")[0] for label in found.plot().get_yticklabels()}
    assert shown == {"False → 0", "False → 2", "True → 0", "True → 1", "whole samples"}


def test_an_explorer_shows_the_numbers():
    _, second = _describe_populations(read_pair(X, Y, BOOLEANS, NUMBERS, nan_policy="raise"))
    assert [population.label for population in second] == ["0", "1", "2"]
