"""The figures of a study, checked on what is rendered."""

import io
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import kwnb
from kwnb.studies import _pictures
from kwnb.studies._heat_maps import draw_matrix
from kwnb.studies._pictures import draw_map

GREY = "#bbbbbb"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def assert_apart(labels):
    assert not [
        (a, b) for a, b in combinations(labels, 2) if a.get_window_extent().overlaps(b.get_window_extent())
    ]


def assert_inside(box, outer):
    assert (box.min >= outer.min - 1).all() and (box.max <= outer.max + 1).all()


def named(ax):
    """The names on a map, which must lie inside its axes and clear of each other."""
    ax.figure.draw_without_rendering()
    labels = [label for label in ax.texts if label.get_visible()]
    assert_apart(labels)
    for label in labels:
        assert_inside(label.get_window_extent(), ax.bbox)
    return {label.get_text() for label in labels}


def key(ax):
    return [label.get_text() for label in ax.get_legend().get_texts()]


def clusters(n):
    """Two clusters and five outliers: one far, three together, and one off the plane of the map."""
    X = np.random.default_rng(n).normal(size=(n, 4)) * [1, 1, 0.2, 0.2]
    X[n // 2 :, 0] += 6
    X[:5] = [[-12, 0, 0, 0], [3, 9, 0, 0], [3, 9.01, 0, 0], [3.01, 9, 0, 0], [0, 0, 5, 0]]
    return X, tuple(f"patient {k}" for k in range(n))


@pytest.mark.slow
@pytest.mark.parametrize("n", [24, 41, 100, 634, 5000])
def test_outliers_are_named_at_any_size(n, monkeypatch):
    X, names = clusters(n)
    if n > 1000:  # the eigenvectors would take too long
        monkeypatch.setattr(_pictures, "principal_coordinates", lambda G: (X[:, :2], np.ones(2) / 2))
    ax = draw_map(X @ X.T, names, None, None)
    shown = named(ax)
    assert shown >= set(names[:5])
    assert len(shown) == n if n == 24 else f"The {len(shown)} most isolated of {n:,}" in ax.get_xlabel()


@pytest.mark.slow
def test_names_stay_apart_when_the_figure_changes():
    X, names = clusters(40)
    ax = draw_map(X @ X.T, names, pd.Series(np.arange(40.0), name="age"), Figure((12, 9)).subplots())
    assert len(named(ax)) == 40
    ax = pickle.loads(pickle.dumps(ax))
    ax.figure.set(size_inches=(3, 2.5), dpi=200)
    assert set(names[:5]) <= named(ax) < set(names)
    ax.set(aspect="auto", xlim=(-20, -10))
    assert named(ax) <= {"patient 0"}
    for kind in "svg", "pdf":
        ax.figure.savefig(io.BytesIO(), format=kind, bbox_inches="tight")


@pytest.mark.parametrize("n", [1, 2, 3, 12])
def test_samples_at_one_place_are_all_named(n):
    assert len(named(draw_map(np.zeros((n, n)), tuple(range(n)), None, None))) == n


def test_a_cohort_names_its_odd_sample():
    sample = np.repeat(np.arange(60), 30)
    X = np.random.default_rng(0).normal(size=(len(sample), 3)) * np.where(sample == 37, 3, 1)[:, None]
    assert "37" in named(kwnb.Cohort(pd.DataFrame(X).assign(file=sample), sample="file").plot())


INCOMPLETE = {
    "float": [1.5, np.nan, 3, 2],
    "integer": pd.array([1, None, 3, 2], "Int64"),
    "objects": np.array([1, None, 3, 2], object),
    "boolean": pd.array([True, None, False, True], "boolean"),
    "text": ["a", None, "b", "a"],
    "category": pd.Categorical(["a", None, "b", "a"]),
    "date": pd.to_datetime(["2024-01-01", None, "2024-03-01", "2024-02-01"]),
    "plain date": pd.to_datetime(["2024-01-01", None, "2024-03-01", "2024-02-01"]).date,
    "month": pd.PeriodIndex(["2024-01", None, "2024-03", "2024-02"], freq="M"),
    "duration": pd.to_timedelta([1, None, 3, 2], "D"),
    "no number": [np.nan] * 4,
    "no text": [None] * 4,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", INCOMPLETE)
def test_missing_values_are_grey(name):
    column, x = pd.Series(INCOMPLETE[name], name=name), np.array([0.0, 1, 3, 7])
    ax = draw_map(np.outer(x, x), tuple("abcd"), column, None)
    grey = [dots for dots in ax.collections if to_hex(dots.get_facecolor()[0]) == GREY]
    assert np.allclose(grey[0].get_offsets()[:, 0], (x - x.mean())[column.isna()]) and len(grey) == 1
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 4 == len(named(ax))
    assert key(ax)[-1] == "missing"

    ax = draw_matrix(abs(x[:, None] - x), (0, 1, 2, 3), None, "distance", column.to_frame(), None)
    order = [int(label.get_text()) for label in ax.get_yticklabels()]
    (strip,) = (child.images[0].get_array()[:, 0] for child in ax.child_axes if child.images)
    assert [to_hex(tint) == GREY for tint in np.array(strip)] == column.isna()[order].tolist()
    assert key(ax)[-1] == "missing" and not {"nan", "NaT", "<NA>", "None"} & set(key(ax))
    ax.figure.draw_without_rendering()
    assert_inside(ax.get_legend().get_window_extent(), ax.figure.bbox)


def test_complete_covariates_have_no_key_for_missing_and_cuts_are_stated():
    x = np.arange(50.0)
    table = pd.DataFrame({f"c{k}": x.astype(str) if k else x for k in range(8)})
    heat = draw_matrix(abs(x[:, None] - x), tuple(x), None, "distance", table, None)
    assert "missing" not in key(heat) and key(heat)[-1] == "(6 of 8 covariates)"
    assert draw_map(np.outer(x, x), tuple(x), table["c0"], None).get_legend() is None
    legend = draw_map(np.outer(x, x), tuple(x), table["c1"], None).get_legend()
    assert "40 of 50 levels" in legend.get_title().get_text()


def result_of(by, features=("u", "v"), populations=("B", "T"), shift=2.0, others=None, **options):
    """A test in which every feature of the first population rises with the covariate."""
    sheet = pd.DataFrame(by | (others or {}))
    sample, rng = np.repeat(sheet.index, 12 * max(len(populations), 1)), np.random.default_rng(0)
    label, step = np.arange(len(sample)) % max(len(populations), 1), pd.factorize(sheet.iloc[:, 0])[0]
    X = rng.normal(size=(len(sample), len(features))) + (shift * step[sample] * (label == 0))[:, None]
    table = pd.concat(
        [pd.DataFrame(X, columns=features), sheet.loc[sample].reset_index(names="file")], axis=1
    )
    table = table.assign(type=np.array(populations)[label]) if populations else table
    cohort = kwnb.Cohort(table, sample="file", label="type" if populations else None, covariates=list(sheet))
    return cohort.test(*by, n_permutations=99, **options)


ARMS = {"arm": ["control", "drug"] * 6}
LONG = r"a very long name, for $5 or $\nonsense 10, number "
DESIGNS = {
    "no labels": lambda: result_of(ARMS, populations=()),
    "one feature": lambda: result_of(ARMS, features=["u"], populations=()),
    "200 features": lambda: result_of(ARMS, features=[f"gene {k}" for k in range(200)]),
    "30 populations": lambda: result_of({"arm": list("abc") * 4}, populations=range(30)),
    "five levels": lambda: result_of({"stage": [f"day {k}" for k in (1, 2, 5, 10, 20)] * 3}),
    "trend": lambda: result_of({"age": np.linspace(20, 80, 12)}),
    "dates": lambda: result_of({"day": pd.date_range("2024-01-01", periods=12, freq="9D")}),
    "interaction": lambda: result_of(
        {"visit": ["a", "b", "c"] * 8},
        others={"donor": np.repeat(list("abcdefgh"), 3), "sex": np.repeat(["f", "m"], 12)},
        within="donor",
        interaction="sex",
    ),
    "long names": lambda: result_of({LONG: [LONG + "1", LONG + "2"] * 6}, [LONG + "3", "$"], [LONG, "_T"]),
    "nothing significant": lambda: result_of(ARMS, shift=0),
}


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_the_figures_of_a_test_are_whole_and_legible(design):
    result = DESIGNS[design]()
    given = Figure((9, 7), layout="constrained").subplots()
    assert result.plot(given) is given
    for ax in (findings := result.plot()), result.plot(finding=0), given:
        ax.figure.draw_without_rendering()
        assert_inside(ax.get_tightbbox(), ax.figure.bbox)
        assert_apart([*ax.get_yticklabels(), *ax.texts, ax.title])
        assert_apart([label for label in ax.get_xticklabels() if label.get_rotation() != 45])

    table, note = result.to_frame(), " ".join(findings.get_xlabel().split())
    *marks, dots = (len(each.get_offsets()) for each in findings.collections)
    hidden = (table["adjusted"] <= 0.05).sum() - sum(marks)
    assert bool(marks) == (result.pvalue <= 0.05) and not (marks and design == "nothing significant")
    if design == "200 features":
        assert f"30 of 200 means, 12 of 200 spreads. The rest hold {hidden} more" in note and hidden > 100
    elif design == "30 populations":
        assert "40 of 60 rows. None of the rest is significant." in note and not hidden
    else:
        assert not note and sum(marks) + dots == len(table)


def test_a_mark_stands_at_its_finding():
    ax = result_of(ARMS, features=["u"], shift=-3).plot()
    rows, columns = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    assert (rows, columns) == (["B", "T"], ["abundance", "shape", "u", "u"]) and key(ax)[0] == "lower"
    assert ax.collections[0].get_offsets().tolist() == [[2, 0]]


def test_the_axis_of_a_finding_reads_as_the_covariate_does():
    ax = DESIGNS["five levels"]().plot(finding=0)
    assert [label.get_text() for label in ax.get_xticklabels()] == [f"day {k}" for k in (1, 2, 5, 10, 20)]
    assert DESIGNS["dates"]().plot(finding=0).get_xlabel() == "day (days since 2024-01-01)"
    ax = result_of({"wait": pd.to_timedelta(np.arange(5, 17), "D")}).plot(finding=0)
    assert ax.collections[0].get_offsets()[:, 0].tolist() == list(range(5, 17))
