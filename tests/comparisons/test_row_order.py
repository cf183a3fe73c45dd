"""Rows that depend on their neighbours or come in units, and tables that are merely sorted."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import kwnb
from kwnb import Reference, two_sample_test


def series(rng, n, memory=0.8):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(n + 100, 3)), axis=0)[100:]


def visits(rng, n_users, size, shuffle=True):
    user = np.arange(n_users).repeat(size)
    table = pd.DataFrame(rng.normal(size=(n_users, 3))[user] + rng.normal(size=(len(user), 3))).add_prefix(
        "x"
    )
    table["user"] = [f"u{k}" for k in user + rng.integers(10**9)]
    return table.sample(frac=1, random_state=rng) if shuffle else table


def by_class(rng, n):
    labels = np.sort(rng.integers(4, size=n))
    return np.column_stack([rng.normal(2 * labels), rng.normal(labels % 2), rng.normal(size=n)]), labels


NULLS = {
    "a series": lambda rng: (*np.split(series(rng, 700), [600]), {}),
    "a series, by one distance": lambda rng: (
        *np.split(series(rng, 400), [300]),
        {"statistic": "mmd", "rank": 8},
    ),
    "a spread that persists": lambda rng: (
        *np.split(np.exp(series(rng, 700, 0.95)) * rng.normal(size=(700, 3)), [600]),
        {},
    ),
    "adjacent rows": lambda rng: (*(visits(rng, n, 5, False).drop(columns="user") for n in (100, 24)), {}),
    "units": lambda rng: (visits(rng, 60, 5), visits(rng, 20, 5), {"unit": "user"}),
    "units of other sizes": lambda rng: (visits(rng, 100, 2), visits(rng, 20, 12), {"unit": "user"}),
    "units in the index": lambda rng: (*(visits(rng, n, 5).set_index("user") for n in (60, 20)), {}),
    "sorted": lambda rng: (by_class(rng, 400)[0], by_class(rng, 150)[0], {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", NULLS)
def test_false_alarms(case):
    rng = np.random.default_rng(0)
    draws = (NULLS[case](rng) for _ in range(150))
    pvalues = np.array(
        [two_sample_test(X, Y, n_permutations=99, **options).pvalue for X, Y, options in draws]
    )
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.999, 150, 0.05) and pvalues.mean() < 0.7


@pytest.mark.parametrize("m", [150, 1000])
def test_a_shift_in_a_series_is_found_and_the_summary_says_how(m):
    X, Y = np.split(series(np.random.default_rng(0), 1000 + m), [1000])
    found = Reference(X).compare(Y + [0, 3, 0])
    assert found.pvalue <= 0.02 and found.by_feature.index[0] == 1 and "cyclic shifts" in found.summary()
    plain = Reference(X, ordered=False).compare(Y + [0, 3, 0])
    widths = [
        (x.to_frame().query("kind == 'mean' and feature == 0").eval("high - low")).item()
        for x in (found, plain)
    ]
    assert 2 < widths[0] / widths[1] < 4  # √((1 + 0.8) / (1 − 0.8)) is 3
    assert (
        "cyclic" not in plain.summary()
        and "cyclic" in two_sample_test(X[::20], Y[::20], ordered=True).summary()
    )


def test_dependent_rows_get_no_interval():
    X, Y = np.split(series(np.random.default_rng(0), 1000), [700])
    rng = np.random.default_rng(0)
    of_units = Reference(visits(rng, 60, 5), unit="user").compare(visits(rng, 20, 5))
    for found in (
        kwnb.estimate(X, Y),
        Reference(X).compare(Y).estimate,
        two_sample_test(X, Y).estimate,
        of_units.estimate,
    ):
        with pytest.warns(kwnb.AccuracyWarning, match="depend on each other"):
            assert found.interval() == (-np.inf, np.inf)
        assert "no interval" in found._repr_html_() and found.plot().lines
    assert "same 'user' counted as one unit" in of_units.summary() and "user" not in of_units.by_feature.index


SORTED = {
    "by a hidden class": lambda X, Y, a, b: (X, Y),
    "by labels": lambda X, Y, a, b: (X, Y, a, b),
    "by a column": lambda X, Y, a, b: (X[X[:, 0].argsort()], Y[Y[:, 0].argsort()]),
    "the first alone": lambda X, Y, a, b: (X, np.random.default_rng(0).permutation(Y)),
    "the second alone": lambda X, Y, a, b: (np.random.default_rng(0).permutation(X), Y),
}


@pytest.mark.parametrize("how", SORTED)
def test_a_sorted_table_gives_the_result_of_a_shuffled_one(how):
    rng = np.random.default_rng(0)
    (X, a), (Y, b) = by_class(rng, 900), by_class(rng, 300)
    given = SORTED[how](X, Y + [0, 0.4, 0], a, b)
    found = two_sample_test(*given)
    assert found.pvalue == two_sample_test(*given, ordered=False).pvalue <= 0.01
    assert np.isfinite(kwnb.estimate(*given).interval()).all()


def test_a_shuffled_reference_is_named_as_a_cause():
    rng = np.random.default_rng(0)
    X, Y = np.split(series(rng, 1300, 0.98), [1000])
    found = Reference(rng.permutation(X)).compare(Y)
    with pytest.warns(kwnb.AccuracyWarning, match="rows of the batch depend on their neighbours, but"):
        assert "original order" in found.summary()


def test_past_n_points_a_reference_keeps_runs_units_or_random_rows():
    rng = np.random.default_rng(0)

    def kept(X, **options):
        return Reference(X, n_points=800, **options).compare(X[:50], n_permutations=1).missing.index

    assert (np.diff(kept(series(rng, 8000))) > 1).sum() < 8
    X, labels = by_class(rng, 8000)
    assert (
        stats.chisquare(np.bincount(labels[rows := kept(X)])).pvalue > 0.001
        and (np.diff(rows) > 1).sum() > 600
    )
    assert (np.diff(kept(pd.DataFrame(X[:, 2]).assign(time=rng.random(8000).cumsum()))) > 1).sum() > 600
    table = visits(rng, 500, 8)
    assert set(table["user"][kept(table, unit="user")].value_counts()) == {8}


def test_too_few_units_are_said_to_be():
    rng = np.random.default_rng(0)
    assert (
        two_sample_test(visits(rng, 3, 50), visits(rng, 2, 50), unit="user")
        .summary()
        .startswith("So few units")
    )


@pytest.mark.parametrize("n, m", [(2000, 2800), (400, 4000), (4000, 400)])
def test_a_burst_of_odd_rows_in_the_second_sample_is_a_change(n, m):
    X, Y = np.split(np.random.default_rng(0).normal(size=(n + m, 3)), [n])
    Y[: m // 10, 1] = np.nan
    found = two_sample_test(X, Y)
    assert found.pvalue == 0.001 and "cyclic" not in found.summary()


def test_a_key_that_does_not_explain_the_likeness_is_no_sign_of_sorting():
    rng = np.random.default_rng(0)
    X, Y = (
        pd.DataFrame(series(rng, n, 0.98) + rng.normal(size=(n, 3))).assign(
            site=np.repeat(["p", "q"], n // 2)
        )
        for n in (2000, 400)
    )
    assert "cyclic" in two_sample_test(X, Y, n_permutations=19).summary()
    X, Y = (visits(rng, n, 10, shuffle=False) for n in (100, 30))  # new values of the key: it is a unit
    assert "cyclic" in two_sample_test(X, Y, n_permutations=19).summary()


def test_a_large_table_that_is_sorted_by_many_levels_keeps_random_rows():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=200)
    X, Y = (
        pd.DataFrame({"store": pd.Categorical(k), "x": rng.normal(effects[k])})
        for k in (np.sort(rng.integers(200, size=n)) for n in (20_000, 3000))
    )
    found = Reference(X, n_points=3000).compare(Y)
    assert X["store"][found.missing.index].nunique() == 200 and "cyclic" not in found.summary()


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_an_estimate_has_no_interval_if_only_the_smaller_sample_is_a_series(order):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(2000, 3)), series(rng, 500, 0.95)
    with pytest.warns(kwnb.AccuracyWarning, match="depend on each other"):
        assert kwnb.estimate(*samples[order]).interval() == (-np.inf, np.inf)
