"""The combined test on mixed tables, through both of its doors."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from samples import orders
from scipy import stats

import kwnb
from kwnb import Reference, two_sample_test

DOORS = {
    "two_sample_test": two_sample_test,
    "Reference": lambda X, Y, **options: Reference(X, **options).compare(Y),
}
through_both = pytest.mark.parametrize("test", DOORS.values(), ids=DOORS)


def pair(seed=0, n=800, m=400):
    rng = np.random.default_rng(seed)
    return orders(rng, n), orders(rng, m)


def first(column, n, value):
    return column.mask(np.arange(len(column)) < n, value)


CHANGES = {
    "The mean of price is": ("price", lambda t: 1.5 * t["price"]),
    "rows with paid by = voucher is 5 percentage points higher": (
        "paid by",
        lambda t: first(t["paid by"], 20, "voucher"),
    ),
    "rows with store = 12 is": ("store", lambda t: first(t["store"], 80, 12)),
    "rows with gift = True is": ("gift", lambda t: first(t["gift"], 80, True)),
    "rows that lack weight is": ("weight", lambda t: first(t["weight"], 50, np.nan)),
    "rows that lack price is 5 percentage points higher": ("price", lambda t: first(t["price"], 20, np.nan)),
    "The standard deviation of weight is": ("weight", lambda t: 2 * t["weight"] - 5),
    "an extreme value of price is": ("price", lambda t: first(t["price"], 15, 1e6)),
    "The relation of paid by to the other columns differs": (
        "paid by",
        lambda t: t["paid by"].to_numpy()[::-1],
    ),
}


@through_both
@pytest.mark.parametrize("said", CHANGES)
def test_a_change_is_found_named_and_put_in_words(test, said):
    (X, Y), (key, column) = pair(), CHANGES[said]
    found = test(X, Y.assign(**{key: column}))
    assert (
        found.pvalue <= 0.01 and found.by_feature.index[0] == key and said in found.summary().splitlines()[1]
    )
    assert found._repr_html_().index("differs from") < found._repr_html_().index("<table")
    assert (
        found.plot(Figure().subplots()).collections and found.plot(Figure().subplots(), finding=0).has_data()
    )


def test_a_finding_without_an_estimate_still_gets_a_mark():
    X, Y = pair()
    ax = two_sample_test(X, Y.assign(store=first(Y["store"], 150, 12))).plot(Figure().subplots())
    assert all(np.isfinite(marks.get_sizes()).all() for marks in ax.collections)


def test_the_table_is_a_studys_and_has_the_textbook_estimates():
    X, Y = pair(1)
    table = two_sample_test(X, Y).to_frame()
    assert list(table) == [
        "population",
        "kind",
        "feature",
        "level",
        "estimate",
        "low",
        "high",
        "pvalue",
        "adjusted",
    ]
    assert table["adjusted"].is_monotonic_increasing and (table["adjusted"] >= table["pvalue"]).all()
    mean = table.query("kind == 'mean' and feature == 'price'").iloc[0]
    welch = stats.ttest_ind(Y["price"], X["price"], equal_var=False).confidence_interval()
    assert [mean["low"], mean["high"]] == pytest.approx(welch, abs=0.01 * (welch.high - welch.low))
    scores = stats.norm.ppf(stats.rankdata([*X["price"], *Y["price"]]) / 1201)
    assert mean["pvalue"] == pytest.approx(stats.ttest_ind(scores[:800], scores[800:]).pvalue, abs=0.07)
    levels = table.query("kind == 'abundance' and feature == 'paid by'").set_index("level")["estimate"]
    x, y = (t["paid by"].fillna("(missing)").value_counts(normalize=True) for t in (X, Y))
    assert levels.to_dict() == pytest.approx((y - x).to_dict(), abs=1e-6)


@pytest.mark.slow
@through_both
def test_false_alarms_on_a_mixed_table(test):
    pvalues = np.array([test(*pair(seed, 100, 60)).pvalue for seed in range(200)])
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.999, 200, 0.05) and stats.kstest(
        pvalues, "uniform"
    ).pvalue > 0.001


@pytest.mark.slow
def test_a_kernel_fitted_to_the_reference_alone_gives_no_false_alarms():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        X, Y = np.where(rng.random((2, 64, 150)) < 0.02, np.nan, rng.lognormal(size=(2, 64, 150)))
        pvalues.append(Reference(X).compare(Y, n_permutations=39).pvalue)
    assert (np.array(pvalues) <= 0.05).sum() <= stats.binom.ppf(0.999, 40, 0.05)


@through_both
def test_a_table_of_categories_alone(test):
    X, Y = pair()
    assert test(X[["store", "gift"]], Y[["store", "gift"]]).pvalue > 0.01
    assert "= card is" in test(X["paid by"], first(Y["paid by"], 150, "card")).summary()
    assert test(["a"] * 70, ["a"] * 70).pvalue == 1


@pytest.mark.slow
def test_false_alarms_where_rows_are_permuted_in_groups(monkeypatch):
    monkeypatch.setattr("kwnb._testing._splits.N_GROUPS", 60)
    monkeypatch.setattr("kwnb._testing._splits.MIN_GROUPS", 12)
    rng = np.random.default_rng(0)
    pvalues = np.array(
        [
            two_sample_test(*np.split(rng.lognormal(size=(500, 3)), [467]), n_permutations=99).pvalue
            for _ in range(300)
        ]
    )
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.999, 300, 0.05)
    assert stats.kstest(pvalues - rng.random(300) / 100, "uniform").pvalue > 0.001


@through_both
def test_untidy_tables_give_the_same_findings(test):
    X, Y = pair(2)
    clean, rng = test(X, Y).to_frame(), np.random.default_rng(0)
    X, Y = (
        t.sample(frac=1, random_state=rng)
        .iloc[:, ::-1]
        .assign(id=np.arange(len(t)), day=pd.Timestamp(0))
        .convert_dtypes()
        .reindex(range(len(t) + 3))
        for t in (X, Y)
    )
    found = test(X, Y)
    keys = ["kind", "feature", "level"]
    clean, untidy = (
        t.astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True)
        for t in (clean, found.to_frame())
    )
    assert_frame_equal(untidy, clean, atol=0.003)
    assert found.summary().endswith("Left out: 'id' (a running id); 'day' (dates).")
    assert test(X, Y).pvalue == found.pvalue


@through_both
@pytest.mark.parametrize("change", [lambda x: x + 10, lambda x: 100 * x, lambda x: x + 1e6, lambda x: 0 * x])
@pytest.mark.parametrize("shared", [0, 3])
def test_a_column_that_changes_greatly_is_first(test, change, shared):
    X, Y = np.random.default_rng(0).normal(size=(2, 400, 6))
    X, Y = (Z[:, 1:] + shared * Z[:, :1] for Z in (X, Y))
    Y[:, 3] = change(Y[:, 3])
    found = test(X, Y)
    assert (
        found.by_feature.index[0] == found.to_frame()["feature"][0] == 3
        and "column 3" in found.summary().splitlines()[1]
    )


def test_the_columns_of_a_tight_cluster_are_first():
    rng = np.random.default_rng(0)
    for _ in range(5):
        X, Y = rng.normal(size=(2, 400, 12))
        Y[:40, [2, 7]] = rng.normal(5, 0.05, (40, 2))
        assert set(Reference(X).compare(Y).by_feature.index[:2]) == {2, 7}


def test_a_new_correlation_names_both_columns():
    X, Y = np.random.default_rng(0).normal(size=(2, 500, 6))
    Y[:, 4] = 0.4 * Y[:, 1] + np.sqrt(0.84) * Y[:, 4]
    found = two_sample_test(X, Y)
    assert set(found.by_feature.index[:2]) == {1, 4} and "between column 1 and column 4" in found.summary()


@through_both
@pytest.mark.parametrize("width", [8, 300])
def test_corrupt_rows_are_found_and_ranked_first(test, width):
    X, Y = np.split(np.random.default_rng(0).normal(size=(1000, width)), [800])
    Y[:8] *= 1000
    Y[8, 0] = 60
    found = test(X, Y)
    assert found.pvalue <= 0.05 and "extreme value" in found.summary()
    assert set(found.by_point["score"].nlargest(9).index) == set(range(9))


def test_every_row_is_used():
    rng = np.random.default_rng(0)
    X, Y = (
        pd.DataFrame(rng.normal(size=(n, 3))).assign(kind=np.where(rng.permutation(n) < p * n, "a", "b"))
        for n, p in ((20_000, 0.1), (28_000, 0.115))
    )
    for test in DOORS.values():
        found = test(X, Y)
        assert found.pvalue <= 0.005 and "kind = a is 1.5 percentage points higher" in found.summary()


@through_both
def test_omitted_rows_are_tested_and_an_empty_column_omits_none(test):
    X, Y = (pd.DataFrame(Z).assign(unused=np.nan) for Z in np.random.default_rng(0).normal(size=(2, 400, 3)))
    X.iloc[:4, 2] = Y.iloc[:104, 2] = np.nan
    summary = test(X, Y, nan_policy="omit").summary()
    assert "omitted for a gap is 25 percentage points higher" in summary and "'unused' (empty)" in summary
    assert "lack unused is 100 percentage points lower" in test(X, Y.assign(unused=1.0)).summary()


def test_gaps_against_a_complete_reference_leave_its_estimates_comparable():
    X, Y = np.random.default_rng(0).normal(1e6, 1, (2, 400, 4))
    holed = Y.copy()
    holed[:100, 1] = np.nan
    reference = Reference(X)
    ranking, kernel = reference.rank({"whole": Y, "holed": holed}), reference.compare(holed).estimate.kernel
    assert np.allclose(kernel(X, Y), reference.kernel(X, Y), atol=1e-8)
    assert ranking.difference("holed", "whole").interval()[0] > 0


def test_populations_are_tested_with_the_columns():
    X, Y = pair(3)
    Y["weight"] += 1.2 * (Y["store"] == 13)
    found = two_sample_test(X, Y, "store", "store")
    assert "The mean of weight in 13 is" in found.summary() and found.by_component["adjusted"].idxmin() == 13
    assert found.plot(Figure().subplots(), finding=0).lines and found.plot(Figure().subplots()).collections
    assert found.estimate.squared == kwnb.estimate(X, Y, "store", "store").squared
    assert (
        "The proportion of rows in 10 is"
        in two_sample_test(X, Y[Y["store"] != 10], "store", "store").summary()
    )


def test_users_text_stays_text():
    X, Y = (t.rename(columns={"paid by": "<b>$a$"}) for t in pair())
    found = two_sample_test(X, Y.assign(**{"<b>$a$": "<i>$\\frac$"}))
    assert "<i>" not in found._repr_html_() and "&lt;b&gt;$a$ = &lt;i&gt;" in found._repr_html_()
    for finding in (None, 0):
        found.plot(Figure().subplots(), finding=finding).figure.draw_without_rendering()


def test_other_containers_of_rows():
    polars, (X, Y) = pytest.importorskip("polars"), np.random.default_rng(0).normal(size=(2, 300, 4))
    expected = Reference(X).compare(Y).pvalue
    assert Reference(pd.Series(list(X))).compare(pd.Series(Y.tolist())).pvalue == expected
    lazy = [polars.DataFrame(part).lazy() for part in np.split(X, 3)]
    assert Reference(lazy).compare(Y).pvalue == Reference(iter(lazy)).compare(Y).pvalue == expected
    kept = [
        Reference(Z, n_points=100).compare(Y).missing.index
        for Z in (X, pd.DataFrame(X, columns=list("dcab")))
    ]
    assert kept[0].equals(kept[1])


def test_chunks_of_a_mixed_table_give_the_result_of_the_whole():
    X, Y = pair()
    whole, chunked = (
        Reference(x, n_points=500).compare(Y) for x in (X, (X[k : k + 7] for k in range(0, 800, 7)))
    )
    assert_frame_equal(chunked.to_frame(), whole.to_frame())


@pytest.mark.slow
def test_the_memory_for_a_stream_does_not_grow():
    def peak(n_chunks):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        Reference((rng.normal(size=(50_000, 2)) for _ in range(n_chunks)), n_points=500)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(60) < 1.1 * peak(15)


def test_rows_drawn_with_replacement_are_named():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(130, 5))[rng.integers(130, size=640)], rng.normal(size=(640, 5))
    for call in (lambda: kwnb.estimate(X, Y), lambda: Reference(Y).compare(X).estimate):
        with pytest.warns(kwnb.AccuracyWarning, match="repeated.*with replacement"):
            call()


def test_what_is_and_is_not_left_out():
    X, Y = (pd.DataFrame(Z, columns=["a", "b"]) for Z in np.random.default_rng(0).normal(size=(2, 300, 2)))
    assert "The mean of a is" in two_sample_test(X.sort_values("a"), Y.assign(a=-999.0)).summary()
    assert (
        "a running id"
        in two_sample_test(X.assign(id=np.arange(300).clip(1)), Y.assign(id=np.arange(300, 600))).summary()
    )
    for column, why in (
        (pd.Timestamp(0), "dates"),
        ([f"{k:06}" for k in range(300)], "free text"),
        ([f"10.0.{k}.1" for k in range(300)], "free text"),
    ):
        assert f"'e' ({why}" in Reference(X.assign(e=np.nan)).compare(Y.assign(e=column)).summary()
    for levels in (["08:00-12:00", "12:00-16:00"], pd.Categorical(2**60 + np.arange(2))):
        x, y = (
            t.assign(slot=pd.Series(levels).iloc[k].array) for t, k in ((X, 1 * (X["b"] > 0)), (Y, [0] * 300))
        )
        assert two_sample_test(x, y).by_feature.index[0] == "slot"
    assert "dropped: 20 of the 320 in Y" in two_sample_test(X, Y.reindex(range(320))).summary()


def test_a_wide_table_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    X, Y = np.maximum(rng.normal(size=(2, 400, 300)) + np.linspace(-3, 1, 300), 0)
    X[:, 0] = Y[:, 0] = X[::50, 200] = Y[::50, 200] = np.nan
    Y[:, 250] += 0.6
    found = two_sample_test(X, Y, n_permutations=199)
    assert found.to_frame().query("adjusted <= 0.01")["feature"].dropna().unique().tolist() == [250]
