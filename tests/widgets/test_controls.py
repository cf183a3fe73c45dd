"""Each control does what its explorer's docstring and its guide say."""

import re
import warnings
from functools import cache
from html import unescape
from itertools import pairwise

import controls
import numpy as np
import pandas as pd
import pytest
from awkward_data import LABELS_X, LABELS_Y, MAKERS, STUDY, X, Y, cohort_table, gaussians, on_the_line
from oracles import bures_squared, gaussian_squared, rbf
from pytest import approx
from scipy.stats import norm
from screens import COLUMNS, assert_text_is_clear, curves, messages, numbers, pictures, words

import kwnb
from kwnb import widgets

pytestmark = pytest.mark.slow

NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"


class Screen:
    """What an explorer shows at one moment, and the value of the control that is being tried."""

    def __init__(self, explorer, name):
        self.name, self.value, self.settings = name, explorer.controls[name].value, explorer._values()
        self.readouts = {key: control.value for key, control in explorer.controls.items()}
        self.facts, self.card, self.messages = dict(explorer.facts), numbers(explorer), messages(explorer)
        self.pictures, self.hidden = pictures(explorer), explorer.controls[name].layout.display == "none"
        self.words = [words(explorer, k) for k in range(len(self.pictures))]
        self.curves = [curves(explorer, k) for k in range(len(self.pictures))]

    def caption(self, start):
        """The numbers in the one caption that starts with these words."""
        (text,) = (text for panel in self.words for text in panel if re.match(rf"{start}.*\d", text))
        return [float(number) for number in re.findall(NUMBER, text)]

    def names(self, panel, name):
        return re.sub(r"\s", "", str(name)) in re.sub(r"\s", "", "".join(self.words[panel]))


# A check takes the screen before the control is moved, and the screens at its positions, from left to right.


def fact(screens, name):
    return [screen.facts[name] for screen in screens]


def rises(values):
    return all(first < second for first, second in pairwise(values))


def falls(values):
    return rises(values[::-1])


def assert_redrawn(screens, *panels):
    """These panels have a different picture at each position, and the others keep theirs."""
    distinct = [len(set(shown)) for shown in zip(*(screen.pictures for screen in screens))]
    assert distinct == [len(screens) if k in panels else 1 for k in range(len(distinct))]


def view_only(*panels, named_in=None):
    """The check for a control that changes these pictures and no number."""

    def check(before, screens):
        assert all((screen.facts, screen.card) == (before.facts, before.card) for screen in screens)
        assert_redrawn(screens, *panels)
        assert named_in is None or all(screen.names(named_in, screen.value) for screen in screens)

    return check


# explore_gaussians and explore_entropy


def moments():
    return {side: [g.mean, g.cov] for side, g in zip("ab", gaussians())}


def t_runs_from_a_to_b(before, screens):
    whole = before.facts["W₂(a, b)"]
    assert list(screens[0].facts.values()) == approx([whole, 0, whole])
    assert list(screens[1].facts.values()) == approx([whole, whole, 0])
    assert_redrawn(screens, 0, 1)


def no_separation_leaves_only_shape(before, screens):
    (m0, C0), (m1, C1) = moments().values()
    expected = [bures_squared(m0, C0, m0, C1), bures_squared(m0, C0, m1, C1)]
    assert np.square(fact(screens, "W₂(a, b)")) == approx(expected)
    assert screens[0].caption("W₂² =") == approx([0, expected[0]], rel=1e-3)


def stretch_scales_the_longest_axis(before, screens):
    for screen in screens:
        sides = moments()
        variances, axes = np.linalg.eigh(sides[screen.name[-1]][1])
        variances[-1] *= screen.value**2
        sides[screen.name[-1]][1] = axes * variances @ axes.T
        assert screen.facts["W₂(a, b)"] ** 2 == approx(bures_squared(*sides["a"], *sides["b"]))


def turning_changes_only_the_shape_term(before, screens):
    location, shape = before.caption("W₂² =")
    for screen in screens:
        assert screen.caption("W₂² =")[0] == location and screen.caption("W₂² =")[1] != shape
        assert screen.facts["W₂(a, b)"] ** 2 == approx(sum(screen.caption("W₂² =")), rel=1e-3)


def epsilon_leads_from_w2_to_mmd(before, screens):
    left, right = screens
    w2, mmd = before.facts["W₂²"], before.facts["MMD²"]
    assert fact(screens, "Sinkhorn divergence") == approx([w2, mmd], abs=(w2 - mmd) / 10)
    assert rises([w2, *fact([left, before, right], "entropic cost")])
    assert falls([screen.caption("correlation")[0] for screen in (left, before, right)])
    (entropic, debiased), (collapsed, kept) = left.caption("s.d."), right.caption("s.d.")
    assert entropic == approx(debiased, rel=0.01) and collapsed == 0 and kept == approx(debiased, rel=0.1)
    assert not left.messages and "AccuracyWarning" in right.messages


# explore_kernels and explore_compression


def assert_distance_is_under(screen, kernel, name="KW₂"):
    assert screen.facts["kernel"] == kernel
    fitted = (kwnb.Gaussian.from_samples(Z, kernel=kernel) for Z in (X, Y))
    assert screen.facts[name] == approx(kwnb.distance(*fitted))


def chosen_kernel(screen):
    gamma = screen.settings["gamma"]
    return {
        "RBF": kwnb.RBF(gamma),
        "Matérn": kwnb.Matern(2.5, 1 / np.sqrt(gamma)),
        "Laplace": kwnb.Laplace(gamma),
        "Quadratic": kwnb.Polynomial(2, gamma, 1),
        "Linear": kwnb.Linear(),
    }[screen.settings["kernel"]]


def the_menu_chooses_the_kernel(before, screens):
    for screen in screens:
        assert_distance_is_under(screen, chosen_kernel(screen))
    assert screens[-1].facts["KW₂"] == approx(before.facts["input-space W₂"])  # Linear


def gamma_raises_the_distance_towards_root_2(before, screens):
    assert rises([0, *fact([screens[0], before, screens[1]], "KW₂"), 2**0.5])
    for screen in screens:
        expected = gaussian_squared(rbf(screen.value), X.to_numpy(), Y.to_numpy())
        assert screen.facts["KW₂"] ** 2 == approx(expected, abs=1e-6)
        assert screen.facts["input-space W₂"] == before.facts["input-space W₂"]


def rank(screen):
    return sum(screen.caption("ranks"))


def laplace_needs_the_most_landmarks(before, screens):
    for screen in screens:
        assert_distance_is_under(screen, chosen_kernel(screen), "at the default tol")
    assert rank(screens[-1]) == max(map(rank, screens))


def a_narrower_kernel_needs_more_landmarks(before, screens):
    for screen in screens:
        assert_distance_is_under(screen, kwnb.RBF(screen.value), "at the default tol")
    assert rank(screens[0]) < rank(screens[1])


def a_tighter_tol_keeps_more_landmarks_and_errs_less(before, screens):
    ranks, errors = [rank(screen) for screen in screens], [screen.caption("off by") for screen in screens]
    assert ranks == sorted(ranks) and ranks[0] < ranks[-1]
    assert all(observed <= bound for observed, bound in errors) and errors[0][1] > 10 * errors[-1][1]
    for screen in screens:
        fitted = (
            kwnb.Gaussian.from_samples(Z, kernel=before.facts["kernel"], tol=screen.value) for Z in (X, Y)
        )
        assert screen.facts["KW₂"] == approx(kwnb.distance(*fitted))


# explore_mixtures, explore_geodesics and explore_weights


def labelled(gamma):
    sides = (X, LABELS_X), (Y, LABELS_Y)
    return [kwnb.Mixture.from_samples(Z, labels, kernel=kwnb.RBF(gamma)) for Z, labels in sides]


def mixtures_on(screen):
    """The two mixtures that a screen should be showing."""
    mixtures = labelled(screen.settings["gamma"]) if "gamma" in screen.settings else on_the_line()
    return [m.with_weights(screen.settings[f"weight_{side}"]) for m, side in zip(mixtures, "ab")]


def squared(screen):
    return screen.facts["d²"] if "d²" in screen.facts else screen.facts["d"] ** 2


def the_menu_points_the_weight_slider_at_a_component(before, screens):
    side = before.name[-1]
    view_only()(before, screens)
    labels = {"a": LABELS_X, "b": LABELS_Y}[side]
    expected = [np.mean(labels == screen.value) for screen in screens]
    assert [screen.readouts[f"weight_{side}"] for screen in screens] == approx(expected)
    assert expected[0] != expected[-1]


def a_weight_removes_its_component_or_leaves_only_that(before, screens):
    k, mixtures = "ab".index(before.name[-1]), mixtures_on(before)
    own, name = mixtures[k], before.settings[f"component_{before.name[-1]}"]
    chosen = np.array([each == name for each in own.names])
    rest = own.weights * ~chosen
    for screen, weights in zip(screens, (rest / rest.sum(), 1.0 * chosen)):
        mixtures[k] = own.with_weights(weights)
        assert squared(screen) == approx(kwnb.distance(*mixtures) ** 2)
        table = np.reshape(re.findall(r"<td>(.*?)</td>", unescape(screen.card)), (-1, 5))
        assert table[table[:, k] == name, 2].astype(float).sum() == approx(screen.value, abs=1e-3)


def gamma_raises_the_mixture_distance(before, screens):
    assert rises([*fact([screens[0], before, screens[1]], "d"), 2**0.5])
    assert fact(screens, "d") == approx([kwnb.distance(*mixtures_on(screen)) for screen in screens])


def the_third_panel_shows_the_function_at_t(before, screens):
    view_only(2)(before, screens)
    for screen in screens:
        (a, b), t, show = mixtures_on(screen), screen.settings["t"], screen.settings["show"]
        between = a if t == 0 else b if t == 1 else kwnb.transport(a, b).interpolate(t)
        values = getattr(between, f"{show}_function")(pd.concat([X, Y]))
        assert screen.caption(f"{show} function")[::2] == approx([t, values.max()], rel=5e-3)


def both_geodesics_run_from_a_to_b(before, screens):
    view_only(0, 1)(before, screens)
    for screen, end in zip(screens, mixtures_on(before)):
        for panel in screen.curves:
            x, height = panel[-1].T
            assert height / height.max() == approx(end.pdf(x) / end.pdf(x).max(), abs=1e-3)


OWN_WEIGHTS = "d at the samples' own weights"


def gamma_raises_every_cost(before, screens):
    assert np.all(np.diff([screen.caption("KW₂², from") for screen in screens], axis=0) > 0)
    assert fact(screens, OWN_WEIGHTS) == approx([kwnb.distance(*labelled(s.value)) for s in screens])


def fewer_points_look_further_apart(before, screens):
    few, whole = fact(screens, OWN_WEIGHTS)
    assert few > whole == approx(kwnb.distance(*labelled(before.settings["gamma"])))


# explore_conditional and explore_bayes


def assert_moments(screens, embed):
    """The numbers are the moments of `embed(settings)`, which returns an embedding and a column of it."""
    for screen in screens:
        try:
            embedding, k = embed(screen.settings)
        except ValueError:
            assert not screen.facts and "No answer" in screen.messages
        else:
            assert screen.facts["mean"] == approx(embedding.mean[k])
            assert screen.facts["variance"] == approx(embedding.cov[k, k])


def follows(embed):
    def check(before, screens):
        assert_moments(screens, embed)
        assert screens[0].facts != screens[-1].facts
        assert_redrawn(screens, 0, 1)

    return check


def follows_unless_hidden(embed):
    return lambda before, screens: (view_only() if before.hidden else follows(embed))(before, screens)


def a_column_has_a_slider_only_if_it_matters(embed):
    def check(before, screens):
        if before.hidden:
            view_only()(before, screens)
            assert_moments(screens, embed)
        else:
            follows(embed)(before, screens)
            assert [screen.curves[0][-1][0, 0] for screen in screens] == [screen.value for screen in screens]

    return check


@cache
def model(n_inputs):
    return kwnb.ConditionalEmbedding(X[COLUMNS[:n_inputs]], X[COLUMNS[n_inputs:]])


def conditional(settings):
    return model(8).given([settings[f"x{k}"] for k in range(8)]), COLUMNS[8:].index(settings["column"])


def posterior(settings):
    points = norm.ppf((np.arange(400) + 0.5) / 400, settings["prior_mean"], settings["prior_sd"])
    prior = kwnb.Embedding(points, kernel=model(1).kernel_x)
    observation = [settings[f"observation{k}"] for k in range(11)]
    return kwnb.kernel_bayes(prior, model(1), observation, method=settings["method"]), 0


def the_prior_raises(name):
    def check(before, screens):
        follows(posterior)(before, screens)
        assert rises(fact(screens, name))

    return check


# explore_cohort and explore_sample_size


@cache
def matrix(gamma, metric):
    return kwnb.Cohort(cohort_table(), kernel=kwnb.RBF(gamma), **STUDY).pairwise(metric)


def shows_the_matrix_entry(before, screens):
    for screen in screens:
        expected = matrix(screen.settings["gamma"], screen.settings["metric"])
        cell = tuple(expected.names.index(screen.settings[side]) for side in "ab")
        assert screen.facts["distance"] == approx(expected.values[cell])
    assert len(set(fact(screens, "distance"))) == len(screens)


def gamma_raises_distance_and_noise(before, screens):
    shows_the_matrix_entry(before, screens[:: len(screens) - 1])
    assert rises(fact(screens, "distance")) and rises(fact(screens, "noise level"))


def mixture_exceeds_gaussian_exceeds_mmd(before, screens):
    shows_the_matrix_entry(before, screens)
    assert falls(fact(screens, "distance"))


def debiasing_lowers_the_distance_and_gives_its_error(before, screens):
    plug_in, debiased = (screen.facts for screen in screens)
    assert "noise level" in plug_in and "standard error" not in plug_in
    assert debiased["standard error"] > 0 and debiased["squared"] < plug_in["distance"] ** 2
    assert_redrawn(screens, 0, 2)


def show_adds_the_matching_or_the_test(before, screens):
    added = [set(screen.facts) - set(before.facts) for screen in screens]
    assert added == [set(), set(), {"matched mass"}, {"p"}]
    assert all(f"The {screen.value}" in screen.words[1] for screen in screens)
    assert_redrawn(screens, 1)


def zoom_names_the_48_samples_around_the_pair(before, screens):
    view_only(0)(before, screens)
    assert {text for text in screens[1].words[0] if text.isdigit()} == set(map(str, range(48)))


def more_points_lower_the_plug_in_distance(before, screens):
    assert falls(fact(screens, "plug-in")) and len(set(fact(screens, "estimate on all the rows"))) == 1
    assert_redrawn(screens, 0, 1, 2)


def dimension_adds_columns_and_bias(before, screens):
    assert screens[0].facts["columns"] == repr(COLUMNS[0])
    assert falls([kernel.gamma for kernel in fact(screens, "kernel")])  # more columns, longer distances
    bias = np.subtract(fact(screens, "plug-in"), fact(screens, "mean estimate"))
    assert bias[0] < bias[-1]


def both_sides(name, check):
    return {f"{name}_a": check, f"{name}_b": check}


def axis_menus(*panels):
    return dict.fromkeys(["across", "up"], view_only(*panels, named_in=panels[0]))


WEIGHTS = {
    **both_sides("component", the_menu_points_the_weight_slider_at_a_component),
    **both_sides("weight", a_weight_removes_its_component_or_leaves_only_that),
}
CHECKS = {
    "gaussians": {
        "t": t_runs_from_a_to_b,
        "separation": no_separation_leaves_only_shape,
        **both_sides("stretch", stretch_scales_the_longest_axis),
        **both_sides("turn", turning_changes_only_the_shape_term),
        **axis_menus(0),
    },
    "entropy": {"epsilon": epsilon_leads_from_w2_to_mmd, "across": view_only(0, 2, named_in=0)},
    "kernels": {
        "kernel": the_menu_chooses_the_kernel,
        "gamma": gamma_raises_the_distance_towards_root_2,
        **axis_menus(0),
    },
    "compression": {
        "kernel": laplace_needs_the_most_landmarks,
        "gamma": a_narrower_kernel_needs_more_landmarks,
        "tol": a_tighter_tol_keeps_more_landmarks_and_errs_less,
    },
    "mixtures": {
        **WEIGHTS,
        "gamma": gamma_raises_the_mixture_distance,
        **dict.fromkeys(["t", "show"], the_third_panel_shows_the_function_at_t),
        **axis_menus(0, 2),
    },
    "weights": {
        "gamma": gamma_raises_every_cost,
        "share": fewer_points_look_further_apart,
        **both_sides("component", view_only(1, named_in=1)),
    },
    "geodesics": {**WEIGHTS, "t": both_geodesics_run_from_a_to_b},
    "conditional": {
        **{f"x{k}": a_column_has_a_slider_only_if_it_matters(conditional) for k in range(8)},
        "column": follows(conditional),
        "across": view_only(0, named_in=0),
    },
    "bayes": {
        "prior_mean": the_prior_raises("mean"),
        "prior_sd": the_prior_raises("variance"),
        **{f"observation{k}": a_column_has_a_slider_only_if_it_matters(posterior) for k in range(11)},
        "method": follows_unless_hidden(posterior),
        "across": view_only(0, named_in=0),
    },
    "cohort": {
        **dict.fromkeys("ab", shows_the_matrix_entry),
        "color": view_only(0),
        "gamma": gamma_raises_distance_and_noise,
        "metric": mixture_exceeds_gaussian_exceeds_mmd,
        "debiased": debiasing_lowers_the_distance_and_gives_its_error,
        "show": show_adds_the_matching_or_the_test,
        "population": view_only(3),
        **axis_menus(3),
    },
    "sample_size": {
        "n": more_points_lower_the_plug_in_distance,
        "dimension": dimension_adds_columns_and_bias,
    },
}


def try_control(explorer, name, check):
    """Move a control to both ends (or to each entry of a short menu) and back, and check what was shown."""
    control = explorer.controls[name]
    if re.fullmatch(r"(x|observation)\d+", name):
        explorer.set(across=control.tooltip)  # draw the slider's own column
    trait, positions = controls.positions(control)
    start, before, screens = getattr(control, trait), Screen(explorer, name), []
    assert len(positions) > 1
    for position in positions:
        setattr(control, trait, position)  # as a browser does: `Explorer.set` would redraw in any case
        found = [value for value in explorer.facts.values() if isinstance(value, float)]
        assert np.isfinite(found).all() and (found or "No answer" in messages(explorer))
        assert_text_is_clear(explorer)
        screens.append(Screen(explorer, name))
    setattr(control, trait, start)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kwnb.AccuracyWarning)  # the checks recompute at extreme settings
        check(before, screens)


@pytest.mark.parametrize("name", MAKERS)
def test_both_ends_of_every_control(name):
    explorer = MAKERS[name]()
    assert set(explorer.controls) == set(CHECKS[name])
    for control in explorer.controls:
        try_control(explorer, control, CHECKS[name][control])
    assert explorer.facts


def test_the_zoom_of_a_large_cohort():
    table = pd.DataFrame({"id": np.repeat(range(60), 4), "x": np.random.default_rng(0).normal(size=240)})
    try_control(widgets.explore_cohort(table, sample="id"), "zoom", zoom_names_the_48_samples_around_the_pair)


# Claims that the guides make about their own kind of data.


def test_turning_b_along_a_lowers_the_distance_to_that_of_aligned_axes():
    a, b = kwnb.Gaussian([0, 0], [[5, 4], [4, 5]]), kwnb.Gaussian([3, 4], [[16, 0], [0, 1]])
    explorer = widgets.explore_gaussians(a, b)  # a has standard deviations 3 and 1, at 45 degrees
    start = explorer.facts["W₂(a, b)"]
    assert start**2 > explorer.set(turn_b=45).facts["W₂(a, b)"] ** 2 == approx(25 + (4 - 3) ** 2)
    assert explorer.set(turn_b=0, turn_a=-45).facts["W₂(a, b)"] ** 2 == approx(26)


def test_on_the_line_epsilon_blurs_the_plan_from_a_line_to_a_cloud():
    def check(before, screens):
        epsilon_leads_from_w2_to_mmd(before, screens)
        for screen in screens:
            quarter = screen.value / 4
            assert screen.caption("correlation") == approx([2 / (np.hypot(quarter, 2) + quarter)], abs=5e-4)

    try_control(widgets.explore_entropy(kwnb.Gaussian(0, 1), kwnb.Gaussian(4, 4)), "epsilon", check)


def ring_and_cross(n=200):
    """Both have mean 0 and the same covariance."""
    angles, arm = np.linspace(0, 2 * np.pi, n, endpoint=False), np.linspace(-1, 1, n // 2)
    return np.column_stack([np.cos(angles), np.sin(angles)]), np.kron(np.eye(2), arm[:, None] / arm.std())


def test_a_wide_kernel_is_nearly_blind_and_the_quadratic_one_sees_only_covariances():
    explorer = widgets.explore_kernels(*ring_and_cross())
    gamma, start = explorer.controls["gamma"], explorer.facts["KW₂"]
    assert explorer.facts["input-space W₂"] == 0
    facts = explorer.set(kernel="Quadratic").facts
    assert facts["MMD"] == 0 < facts["KW₂"]
    assert explorer.set(kernel="RBF", gamma=10**gamma.min).facts["KW₂"] < start / 10


def test_laplace_needs_several_times_the_landmarks():
    explorer = widgets.explore_compression(*ring_and_cross())
    smooth, sharp = (rank(Screen(explorer.set(kernel=name), "kernel")) for name in ("RBF", "Laplace"))
    assert sharp > 3 * smooth


def test_with_equal_weights_no_component_splits_and_the_geodesics_nearly_agree():
    explorer = widgets.explore_geodesics(*kwnb.datasets.paper_example())
    assert numbers(explorer).count("<tr>") == 3
    assert explorer.facts["d²"] > 1.05 * explorer.facts["ordinary W₂²"]
    assert numbers(explorer.set(weight_b=0.3)).count("<tr>") == 2
    assert explorer.facts["d²"] == approx(explorer.facts["ordinary W₂²"], rel=0.01)


def test_the_posterior_follows_the_observation_and_a_narrow_prior_holds_it_back():
    rng = np.random.default_rng(0)
    theta, kernel = rng.uniform(5, 45, 4000), kwnb.RBF(0.04)
    likelihood = kwnb.ConditionalEmbedding(theta, rng.normal(theta, 2.5), kernel_x=kernel, kernel_y=kernel)
    explorer = widgets.explore_bayes(likelihood).set(prior_mean=25, prior_sd=4)
    low, high = (explorer.set(observation=value).facts["mean"] for value in (20, 30))
    assert rises([20, low, 25, explorer.set(prior_sd=2.5).facts["mean"], high, 30])
