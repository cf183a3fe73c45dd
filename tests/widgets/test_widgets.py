"""The explorers on users' own data: their numbers, their pictures, their warnings and their errors."""

import warnings
from html import unescape

import matplotlib
import numpy as np
import ot
import pandas as pd
import pytest
from oracles import bures_squared, gaussian_squared, mixture_squared, random_cov, rbf
from screens import assert_text_is_clear, messages, numbers, pictures, words

import kwnb
from kwnb import widgets
from kwnb.datasets import paper_example
from kwnb.widgets._controls import LinearSlider, SteppedSlider

AWKWARD = ["$1 to $2", r"<b>$\frac$</b>", "a name that is a great deal longer than any margin"]


def two_samples(dimension=2, scale=1.0, shift=0.0, n=36):
    """Two DataFrames and their labels, with awkward names for everything."""
    rng, labels = np.random.default_rng(0), np.resize(AWKWARD, n)
    columns = [rf"<i>$\oops{index}$" for index in range(dimension)]
    points = rng.normal(size=(2, n, dimension)) + 2 * (np.arange(n) % 3)[:, None]
    X, Y = (pd.DataFrame(shift + scale * Z, columns=columns) for Z in (points[0], 1.3 * points[1]))
    return X, Y, labels, labels


def fitted(*samples):
    return [kwnb.Gaussian.from_samples(Z, kernel=kwnb.Linear()) for Z in samples]


def long_table(X, Y, labels_x, labels_y):
    return pd.concat([X.assign(donor=AWKWARD[0], gate=labels_x), Y.assign(donor=AWKWARD[1], gate=labels_y)])


def on_the_line(X, Y, *labels):
    return [
        kwnb.Mixture.from_samples(Z.iloc[:, :1], own, kernel=kwnb.Linear()) for Z, own in zip((X, Y), labels)
    ]


MAKERS = {
    "gaussians": lambda X, Y, *_: widgets.explore_gaussians(*fitted(X, Y)),
    "entropy": lambda X, Y, *_: widgets.explore_entropy(*fitted(X, Y)),
    "kernels": lambda X, Y, *_: widgets.explore_kernels(X, Y),
    "compression": lambda X, Y, *_: widgets.explore_compression(X, Y),
    "mixtures": widgets.explore_mixtures,
    "weights": widgets.explore_weights,
    "geodesics": lambda *data: widgets.explore_geodesics(*on_the_line(*data)),
    "conditional": lambda X, Y, *_: widgets.explore_conditional(kwnb.ConditionalEmbedding(X, Y)),
    "bayes": lambda X, Y, *_: widgets.explore_bayes(kwnb.ConditionalEmbedding(X.iloc[:, :1], Y)),
    "cohort": lambda *data: widgets.explore_cohort(long_table(*data), sample="donor", label="gate"),
    "sample_size": lambda X, Y, *_: widgets.explore_sample_size(pd.concat([X, Y[::-1] + X.std()]), Y),
}


def test_every_explorer_is_tried_here():
    assert {f"explore_{name}" for name in MAKERS} | {"Explorer"} == set(widgets.__all__)


@pytest.mark.slow
@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize(("dimension", "scale", "shift"), [(1, 1e-6, 0), (4, 1e3, 1e7)])
def test_any_dimension_units_and_names(name, dimension, scale, shift):
    explorer = MAKERS[name](*two_samples(dimension, scale, shift))
    found = [value for value in explorer.facts.values() if isinstance(value, float)]
    assert found and np.isfinite(found).all()
    assert not any("<i>" in control.description for control in explorer.controls.values())
    assert_text_is_clear(explorer)


def test_gaussians_show_the_distance_of_equation_7():
    rng = np.random.default_rng(0)
    (m0, m1), C0, C1 = rng.normal(size=(2, 5)), random_cov(rng, 5), random_cov(rng, 5)
    explorer = widgets.explore_gaussians(kwnb.Gaussian(m0, C0), kwnb.Gaussian(m1, C1)).set(t=0.25)
    expected = np.sqrt(bures_squared(m0, C0, m1, C1))
    assert list(explorer.facts.values()) == pytest.approx([expected, expected / 4, 3 * expected / 4])
    assert explorer.set(separation=0).facts["W₂(a, b)"] ** 2 == pytest.approx(bures_squared(m0, C0, m0, C1))


def test_kernel_distances_follow_gamma_and_match_columns_by_name():
    X, Y, labels, _ = two_samples()
    swapped, arrays = Y.iloc[:, ::-1], (X.to_numpy(), Y.to_numpy())
    whole = widgets.explore_kernels(X, swapped).set(gamma=0.3).facts["KW₂"]
    assert whole**2 == pytest.approx(gaussian_squared(rbf(0.3), *arrays), abs=1e-6)
    parts = widgets.explore_mixtures(X, swapped, labels, labels).set(gamma=0.3).facts["d"]
    assert parts**2 == pytest.approx(
        mixture_squared(rbf(0.3), arrays[0], labels, arrays[1], labels), abs=1e-6
    )


def test_a_weight_slider_sets_its_component_and_follows_the_menu():
    a, b = paper_example()
    explorer = widgets.explore_geodesics(a, b).set(component_a=1)
    assert explorer.controls["weight_a"].value == pytest.approx(0.7)
    reweighted = a.with_weights([0.8, 0.2])
    assert explorer.set(weight_a=0.2).facts["d²"] == pytest.approx(kwnb.distance(reweighted, b) ** 2)
    grid = np.linspace(-0.2, 1.3, 3000)
    p, q = (m.pdf(grid) / m.pdf(grid).sum() for m in (reweighted, b))
    assert explorer.facts["ordinary W₂²"] == pytest.approx(ot.wasserstein_1d(grid, grid, p, q, p=2), abs=5e-4)


def test_weights_are_neither_rounded_nor_forgotten():
    X, Y, labels, _ = two_samples()
    explorer = widgets.explore_mixtures(X, Y, labels, labels)
    own, kernel = explorer.facts["d"], explorer.facts["kernel"]
    a, b = (kwnb.Mixture.from_samples(Z, labels, kernel=kernel) for Z in (X, Y))
    assert explorer.controls["weight_a"].step is None  # a browser would snap to it
    assert own == pytest.approx(kwnb.distance(a, b))

    moved = explorer.set(weight_a=0.33).facts["d"]
    assert moved == pytest.approx(kwnb.distance(a.with_weights([0.33, 0.335, 0.335]), b)) != own
    assert explorer.set(component_a=a.names[1]).facts["d"] == moved
    assert explorer.controls["weight_a"].value == pytest.approx(0.335)
    expected = kwnb.distance(a.with_weights([0.33, 0.665, 0.335]), b)
    assert explorer.set(weight_a=1).set(weight_a=0.5).facts["d"] == pytest.approx(expected)


def test_a_weight_taken_to_one_and_back_or_reset_gives_the_samples_own_proportions():
    X, Y, _, _ = two_samples()
    labels = np.repeat(["p", "q", "r"], [9, 6, 21])
    explorer = widgets.explore_mixtures(X, Y, labels, labels[::-1])
    own, slider = explorer.facts["d"], explorer.controls["weight_a"]
    assert explorer.set(weight_a=1).facts["d"] != own == explorer.set(weight_a=0.25).facts["d"]
    explorer.set(weight_a=1, component_a="q").set(component_a="p", weight_a=0.25)
    assert explorer.facts["d"] == pytest.approx(own)

    explorer.set(weight_a=0.5, component_a="q").set(weight_a=1 / 6)  # q is back at its own weight; p is not
    assert explorer.facts["d"] != pytest.approx(own)
    slider.reset.click()
    assert explorer.facts["d"] == own and slider.value == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("1e-4", 1e-4), ("0,012", 0.01), ("200", 0.1), ("-3", 1e-6), ("inf", 0.1), ("nan", 1e-3), ("", 1e-3)],
)
def test_a_stepped_slider_goes_to_the_stop_nearest_to_what_is_typed(typed, expected):
    slider = SteppedSlider("tol", [0.1, 0.01, 1e-3, 1e-4, 1e-6], 2)
    slider.typed.value = typed
    assert slider.value == float(slider.typed.value) == expected


@pytest.mark.parametrize(
    ("typed", "high", "expected"),
    [
        *[(typed, 50_000, 10_000) for typed in ("10,000", "10 000", "10,000.0", "10.000,0", " 1e4 ")],
        *[("0,5", 1, 0.5), ("0,125", 500, 0.125), ("1,250", 2, 1.25), ("−0,5", 1, -0.5), ("12,5", 500, 12.5)],
        *[(typed, 500, 0.25) for typed in ("1,2,3", "half", "", "5 kg")],
        *[("10,000", 5, 5), ("10,000", 602, 602), ("1,000", 602, 602)],
    ],
)
def test_a_number_is_read_as_it_is_written_and_the_box_shows_what_the_slider_has(typed, high, expected):
    slider = LinearSlider("x", 0.25, -1, high)
    slider.typed.value = typed
    assert slider.value == float(slider.typed.value) == expected


def test_the_box_does_not_round_the_sliders_value():
    slider = LinearSlider("x", 0.25, 0, 1)
    slider.value = 1 / 3
    assert (slider.value, slider.typed.value) == (1 / 3, "0.3333")
    assert SteppedSlider("n", [16, 123_457], 1).typed.value == "123457"


KERNEL_TAKERS = {
    "kernels": lambda X, Y, *_, **kernel: widgets.explore_kernels(X, Y, **kernel),
    "compression": lambda X, Y, *_, **kernel: widgets.explore_compression(X, Y, **kernel),
    "mixtures": widgets.explore_mixtures,
    "weights": widgets.explore_weights,
    "sample_size": lambda X, Y, *_, **kernel: widgets.explore_sample_size(X, Y, **kernel),
    "cohort": lambda *data, **kernel: widgets.explore_cohort(
        long_table(*data), sample="donor", label="gate", **kernel
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNEL_TAKERS)
def test_unequal_units_are_mended_and_a_kernel_overrides_that(name):
    X, Y, *labels = two_samples()
    X, Y = (Z.set_axis(["income", "age"], axis=1) * [1e4, 1] for Z in (X, Y))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        explorer = KERNEL_TAKERS[name](X, Y, *labels)
    said = unescape(messages(explorer)) + "".join(str(warning.message) for warning in caught)
    assert "income" not in said
    assert explorer.facts["kernel"].gamma == pytest.approx(kwnb.TableKernel.from_data(X, Y).gamma)

    explorer = KERNEL_TAKERS[name](X, Y, *labels, kernel=kwnb.RBF(1e-9))
    assert "pass a kernel" not in messages(explorer)
    assert explorer.facts["kernel"].gamma == pytest.approx(1e-9, abs=0, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("explore", [widgets.explore_kernels, widgets.explore_compression])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_slider_shows_the_kernels_own_gamma(explore, scale):
    explorer = explore(*two_samples(scale=scale)[:2])
    gamma = explorer.controls["gamma"]
    start = gamma.value
    assert explorer.set(kernel="Laplace").facts["kernel"] == kwnb.Laplace(gamma.value)
    assert gamma.value == pytest.approx(start**0.5)
    assert explorer.set(gamma=start).facts["kernel"] == kwnb.Laplace(start)
    explorer.set(gamma=start**0.5, kernel="Matérn")
    assert "length_scale" in gamma.description
    assert explorer.facts["kernel"].length_scale ** -2 == pytest.approx(gamma.value) == start


def test_a_wide_kernel_still_gives_a_picture():
    explorer = widgets.explore_mixtures(*two_samples())
    explorer.set(gamma=10 ** explorer.controls["gamma"].min)
    panel = explorer._panels[2]
    left, bottom, right, top = panel.ax.bbox.padded(-3).extents.astype(int)
    assert np.ptp(panel.pixels[::-1][bottom:top, left:right, 1]) > 150  # from white to dark green


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_rounding_is_neither_shaded_nor_shown(dimension):
    X, Y = (Z - Z.mean() for Z in two_samples(dimension)[:2])
    explorer = widgets.explore_kernels(X, Y)
    assert not any("no shading" in text for text in words(explorer, 0))
    assert explorer.set(kernel="Linear").facts["MMD"] == 0
    assert any("no shading" in text for text in words(explorer, 0))


def shading_at(explorer, points):
    """Positive where the picture is blue, for "more like a", and negative where it is orange."""
    panel = explorer._panels[0]
    x, y = panel.ax.transData.transform(points).astype(int).T
    red, _, blue, _ = panel.pixels[::-1][y, x].astype(int).T
    return blue - red


@pytest.mark.parametrize("kernel", ["Linear", "Quadratic", "RBF"])
@pytest.mark.parametrize("centre", [-50, 0, 50])
def test_each_samples_side_has_its_own_shade_wherever_the_origin_is(kernel, centre):
    X, Y = np.random.default_rng(0).normal(centre, 0.1, (2, 60, 2)) + [[[-1, 0]], [[1, 0]]]
    explorer = widgets.explore_kernels(X, Y).set(kernel=kernel)
    left, middle, right = shading_at(explorer, centre + np.array([[-0.6, 0], [0, 0], [0.6, 0]]))
    assert left > 40 and right < -40 and abs(middle) < 20


@pytest.mark.parametrize("explore", [widgets.explore_kernels, widgets.explore_mixtures])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_an_outlier_is_marked_at_the_edge_and_does_not_shrink_the_picture(explore, dimension):
    X, Y = np.random.default_rng(0).normal(size=(2, 60, dimension))
    X[7, 0] = 1e5
    explorer = explore(X, Y, kernel=kwnb.RBF(0.5))
    if dimension == 3:
        explorer.set(across="column 0", up="column 1")
    low, high = explorer._panels[0].ax.get_xlim()
    assert -6 < low < Y[:, 0].min() and Y[:, 0].max() < high < 6
    assert any("1 beyond the edge" in text for text in words(explorer, 0))
    assert_text_is_clear(explorer)


def test_outliers_do_not_put_all_other_points_on_one_side():
    X, Y = np.random.default_rng(0).normal(0, 0.1, (2, 300, 2)) + [[[1, 0]], [[-1, 0]]]
    X[:5, 0] = 9999
    explorer = widgets.explore_kernels(X, Y, kernel=kwnb.RBF(1)).set(kernel="Linear")
    left, right = shading_at(explorer, [[-0.6, 0], [0.6, 0]])
    assert left < -40 and right > 40


def test_a_rare_and_remote_population_of_a_cohort_stays_in_the_picture():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["x", "y"])
    table = table.assign(id=table.index % 2, rare=table.index < 12)
    table.loc[table["rare"], "x"] += 100
    assert widgets.explore_cohort(table, sample="id", label="rare")._panels[3].ax.get_xlim()[1] > 100


def test_names_are_drawn_in_the_users_font():
    X, Y = (Z.set_axis(["の", "x"], axis=1) for Z in two_samples()[:2])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Glyph .* missing from")
        with matplotlib.rc_context({"font.sans-serif": ["STIXGeneral"]}):  # it comes with Matplotlib
            assert not messages(widgets.explore_kernels(X, Y).set(gamma=0.3)) and not caught
        widgets.explore_kernels(X, Y)
    assert caught


def test_a_population_is_at_exactly_zero_from_itself():
    X, _, labels, _ = two_samples()
    explorer = widgets.explore_cohort(
        long_table(X, X[::-1], labels, labels[::-1]), sample="donor", label="gate"
    )
    assert explorer.facts["distance"] == 0
    assert "e-" not in numbers(explorer.set(show="plan")).split("<table")[1]
    assert words(explorer.set(show="match"), 1).count("0") == 3
    assert words(widgets.explore_weights(X, X[::-1], labels, labels[::-1]), 0).count("0") == 3


def test_the_bars_axis_fits_the_distance():
    explorer = widgets.explore_gaussians(kwnb.Gaussian(0, 1), kwnb.Gaussian(40, 4))
    assert {"1601", "1000 –"} <= set(words(explorer, 1))
    assert {"1", "0.5 –"} <= set(words(explorer.set(separation=0), 1))


def test_a_series_gives_its_name_to_the_axis():
    x, y = (pd.Series(Z.iloc[:, 0], name="mass in $ (kg)") for Z in two_samples()[:2])
    assert "mass in $ (kg)" in words(widgets.explore_kernels(x, y), 0)
    assert "before in a, after in b" in words(
        widgets.explore_mixtures(x.rename("before"), y.rename("after")), 0
    )
    model = kwnb.ConditionalEmbedding(x.rename("dose"), (2 * x + np.sin(9 * x)).rename("response"))
    assert {"dose", "response"} <= set(words(widgets.explore_conditional(model), 0))


def test_a_cohort_shows_its_own_numbers_and_a_test_only_until_gamma_moves():
    table = long_table(*two_samples())
    cohort = kwnb.Cohort(table, sample="donor", label="gate", scale="standard")
    explorer = widgets.explore_cohort(table, sample="donor", label="gate", scale="standard")
    assert explorer.facts["distance"] == pytest.approx(cohort.pairwise().values[0, 1])
    assert explorer.facts["noise level"] == pytest.approx(cohort.pairwise().noise_level)
    assert "p" in explorer.set(show="test").facts
    explorer.controls["gamma"].index = 0
    assert "p" not in explorer.facts and explorer.controls["show"].value == "shifts"


def test_a_cohort_may_lack_populations_and_compare_a_sample_with_itself():
    table = long_table(*two_samples())
    table.loc[table["donor"] == AWKWARD[1], "gate"] = "only here"
    explorer = widgets.explore_cohort(table, sample="donor", label="gate").set(
        population="only here", show="match"
    )
    assert_text_is_clear(explorer)
    assert explorer.set(b=AWKWARD[0], show="test").facts["p"] == 1


def test_a_slider_recomputes_and_redraws_only_what_it_changes():
    explorer = widgets.explore_mixtures(*two_samples())
    before, calls = pictures(explorer), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kwnb.widgets._kernels.mixture_of", lambda *args, **options: calls.append(args))
        *same, path = pictures(explorer.set(t=0.1))
        assert same == before[:2] and path != before[2]
        points, plan, _ = pictures(explorer.set(weight_a=0.9))
        assert points == before[0] and plan != before[1]
    assert not calls


def test_a_picture_does_not_depend_on_the_way_to_it_or_on_the_users_style():
    data = two_samples()
    direct = pictures(widgets.explore_kernels(*data[:2]).set(gamma=0.5))
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black"}):
        indirect = (
            widgets.explore_kernels(*data[:2]).set(gamma=0.02, kernel="Laplace").set(kernel="RBF", gamma=0.5)
        )
        assert matplotlib.rcParams["font.size"] == 30
    assert pictures(indirect) == direct


def test_a_warning_is_shown_for_as_long_as_it_holds():
    explorer = widgets.explore_kernels(*np.random.default_rng(0).normal(size=(2, 30, 40)))
    start = explorer.controls["gamma"].value
    for _ in range(2):  # the second time, the result is cached
        assert not messages(explorer.set(gamma=start))
        assert "AccuracyWarning" in messages(explorer.set(gamma=30 * start))
    assert warnings.filters[0][0] == "error"


def test_an_observation_that_the_prior_rules_out_is_warned_of():
    rng = np.random.default_rng(0)
    theta, kernel = rng.uniform(5, 45, 4000), kwnb.RBF(0.04)
    likelihood = kwnb.ConditionalEmbedding(theta, rng.normal(theta, 2.5), kernel_x=kernel, kernel_y=kernel)
    explorer = widgets.explore_bayes(likelihood).set(prior_mean=25, prior_sd=2.5)
    assert not messages(explorer.set(observation=28))
    assert explorer.facts["mean"] == pytest.approx(26.5, abs=0.3)
    assert "all but rules out" in messages(explorer.set(observation=38))


@pytest.mark.parametrize(
    ("explore", "control"), [(widgets.explore_bayes, "observation"), (widgets.explore_conditional, "x")]
)
def test_a_slider_in_a_gap_of_the_data_gets_a_plain_message(explore, control):
    rng = np.random.default_rng(0)
    x, y = np.repeat([-50, 50], 100) + rng.normal(size=(2, 200))
    explorer = explore(kwnb.ConditionalEmbedding(x, y, kernel_x=kwnb.RBF(0.1), kernel_y=kwnb.RBF(0.1)))
    if control == "observation":
        explorer.set(prior_mean=25, prior_sd=20)
    assert not explorer.set(**{control: 0}).facts and messages(explorer).count("No answer</b>") == 1
    assert "towards the" in messages(explorer) and "Error" not in messages(explorer)
    assert any("no answer" in text for text in words(explorer, 1))
    assert explorer.set(**{control: 50}).facts["mean"] == pytest.approx(50, abs=1)
    assert "No answer" not in messages(explorer)


def test_a_failure_is_shown_as_text_and_raised_and_can_be_left_behind():
    def truth(y, x):
        if x > 1:
            raise ValueError("no <b>truth</b> here")
        return np.ones_like(y)

    x = np.linspace(-2, 2, 50)
    explorer = widgets.explore_conditional(kwnb.ConditionalEmbedding(x, np.sin(40 * x)), truth=truth)
    before = pictures(explorer.set(x=0))
    with pytest.raises(ValueError, match="truth"):
        explorer.set(x=1.5)
    assert "ValueError</b>: no &lt;b&gt;truth" in messages(explorer) and not explorer.facts
    assert pictures(explorer.set(x=0)) == before and not messages(explorer) and explorer.facts


def test_incomplete_rows_are_refused_or_omitted():
    X, Y, labels, _ = two_samples()
    gappy = X.copy()
    gappy.iloc[0, 0] = np.nan
    with pytest.raises(ValueError, match="X has a missing.*omit"):
        widgets.explore_mixtures(gappy, Y, labels, labels, nan_policy="raise")
    omitted = widgets.explore_mixtures(gappy, Y, labels, labels, nan_policy="omit")
    assert omitted.facts["d"] == pytest.approx(
        widgets.explore_mixtures(X[1:], Y, labels[1:], labels).facts["d"]
    )


X, Y, LABELS, _ = two_samples()
POINT, BELL = kwnb.Gaussian(0, 0), kwnb.Gaussian(0, 1)


def model(columns_x, columns_y):
    return kwnb.ConditionalEmbedding(X.iloc[:, :columns_x], Y.iloc[:, :columns_y])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: widgets.explore_gaussians(X, BELL), "a must be a Gaussian"),
        (lambda: widgets.explore_gaussians(BELL, *fitted(X)), "2 feature.*has 1"),
        (
            lambda: widgets.explore_entropy(*[kwnb.Gaussian.from_samples(X, kernel=kwnb.RBF(1))] * 2),
            "input space",
        ),
        (lambda: widgets.explore_entropy(POINT, POINT), "single points"),
        (lambda: widgets.explore_geodesics(*fitted(X, Y)), "one-dimensional"),
        (lambda: widgets.explore_geodesics(POINT, BELL), "no density"),
        (lambda: widgets.explore_kernels(X, Y.iloc[:, :1]), "different columns"),
        (lambda: widgets.explore_mixtures(X, Y, LABELS, LABELS[1:]), "labels_y has 35 entries"),
        (lambda: widgets.explore_weights(X, Y, LABELS, None), "labels_y must name at least two"),
        (lambda: widgets.explore_cohort(X.assign(donor="one"), sample="donor"), "at least two samples"),
        (lambda: widgets.explore_sample_size(X, Y[:31]), "at least 32 rows each.*got 36 and 31"),
        (lambda: widgets.explore_mixtures(X, Y, kernel=kwnb.Linear()), "kernel must be an RBF"),
        (lambda: widgets.explore_compression(X, Y).set(tol=5), "tol must be a finite number in"),
        (lambda: widgets.explore_conditional(X), "model must be a ConditionalEmbedding"),
        (lambda: widgets.explore_conditional(model(1, 2), truth=np.add), "one column of Y"),
        (lambda: widgets.explore_conditional(model(1, 1), truth=lambda y, x: 1.0), "truth must return"),
        (lambda: widgets.explore_bayes(model(2, 1)), "one parameter"),
        (lambda: widgets.explore_bayes(model(1, 1), exact=3), "exact must be a function"),
        (lambda: widgets.explore_gaussians(BELL, BELL).set(t=2), r"t must be a finite number in \[0, 1\]"),
        (lambda: widgets.explore_gaussians(BELL, BELL).set(gamma=2), "one of 't', 'separation'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
