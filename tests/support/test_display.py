"""Users' names in figures: distinct, legible, and shown as they were written."""

import itertools
import re

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kwnb._support._display import draw_plan, name_ticks, short_names, text, text_colour_on

AWKWARD = ["$1 to $5", "a_b_c", "100%", r"C:\new\$x", r"$\frac{$", "_hidden", "IFNγ <lo>"]
FILES = {
    "end": [f"2024-03-01_Cytometry_Core_PBMC_panel_B_compensated_{n:02}" for n in range(40)],
    "middle": [f"2024-03-01_Cytometry_Core_PBMC_{n:02}_panel_B_compensated_export.fcs" for n in range(40)],
    "start": [f"{n:02}_2024-03-01_Cytometry_Core_PBMC_panel_B_compensated.fcs" for n in range(40)],
    "one word": [f"{'x' * 40}{n:02}{'y' * 40}" for n in range(40)],
}


def new_axes(size=(6.6, 6)):
    figure = Figure(size, layout="constrained")
    FigureCanvasAgg(figure)
    return figure.add_subplot()


def overlaps(labels):
    boxes = [label.get_window_extent() for label in labels]
    return sum(a.overlaps(b) for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize("width", [10, 16, 32])
@pytest.mark.parametrize("names", FILES.values(), ids=FILES)
def test_short_names_keep_the_part_that_differs(names, width):
    shown = short_names(names, width)
    assert len(set(shown)) == 40 and max(map(len, shown)) <= width
    assert all(f"{n:02}" in name and "#" not in name for n, name in enumerate(shown))


@pytest.mark.parametrize("minus", "-−")
def test_a_shortened_name_keeps_the_sign_of_whatever_it_shows(minus):
    signs = itertools.product([minus, "+", "++"], [minus, "+"], [f"{minus}0.25", "0.5"])
    names = [f"Live/CD3+/T cells CD45RA{a} CCR7{b} kept at {c} degrees overnight" for a, b, c in signs]
    for width in range(12, 60):
        for name, short in zip(names, short_names(names, width)):
            for shown in (short, text(name, width).split("…")[0]):
                assert set(re.findall(r"(?:CD45RA|CCR7)[-−+]*", shown)) <= set(name.split())
            assert set(re.findall(r"[-−]?[\d.]*5\b", short.split(" #")[0])) <= set(name.split())


@pytest.mark.parametrize("sign", ["({})", " ({})", " {}"])
def test_a_sign_that_stands_apart_stays_with_its_marker(sign):
    markers = [f"CD45RA{sign.format(s)}" for s in "-+"]
    names = [f"Live T cells {marker} , of the effector memory kind" for marker in markers]
    assert all(marker in short for marker, short in zip(markers, short_names(names, 20)))


def test_names_that_would_clash_keep_what_tells_them_apart():
    names = [f"{town} {time}" for town in ("Bryan-College Station", "Abilene") for time in ("early", "late")]
    assert [short.split()[-1] for short in short_names(names, 24)] == ["early", "late"] * 2


def test_short_names_are_distinct_whatever_they_are_given():
    shuffled = ["_".join(words) for words in itertools.permutations(["alpha", "beta", "gamma", "delta"])]
    for names in (shuffled, [1, "1", "1 #1", "1 #2"], ["", "", "…", "." * 50, "." * 51], ["a\nb", "a b"]):
        shown = short_names(names, 12)
        assert len(set(shown)) == len(names) and max(map(len, shown)) <= 12
    assert short_names(["T cells", 3, ("a", 1)]) == ["T cells", "3", "('a', 1)"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [(6.6, 6), (3.5, 3.5)])
@pytest.mark.parametrize("count", [3, 17, 40, 700])
def test_names_along_an_axis_never_overlap(count, size):
    ax, names = new_axes(size), [f"2024-03-01_Cytometry_Core_PBMC_panel_B_{n}.fcs" for n in range(count)]
    ax.imshow(np.eye(count), aspect="auto")
    name_ticks(ax.xaxis, np.arange(count), names, rotation=90)
    name_ticks(ax.yaxis, np.arange(count), names)
    ax.figure.canvas.draw()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        assert overlaps(labels) == 0 and len({label.get_text() for label in labels}) == len(labels)
        assert len(labels) == count if count <= 40 and size[0] > 6 else len(labels) >= min(count, 10)


def pixels(label, **style):
    ax = new_axes((3, 1))
    ax.set_axis_off()
    ax.text(0, 0.5, label, **style)
    ax.figure.canvas.draw()
    return np.array(ax.figure.canvas.buffer_rgba())


@pytest.mark.parametrize("parse_math", [True, False])
@pytest.mark.parametrize("name", AWKWARD)
def test_text_is_drawn_as_it_was_written(name, parse_math):
    with mpl.rc_context({"text.parse_math": parse_math}):
        assert np.array_equal(pixels(text(name)), pixels(name, parse_math=False))
        ax = new_axes()
        ax.plot([0], label=text(name))
        assert len(ax.get_legend_handles_labels()[1]) == 1


def test_text_is_escaped_for_latex():
    with mpl.rc_context({"text.usetex": True}):
        assert text("$5_a 10% {#&}") == r"\$5\_a 10\% \{\#\&\}"
        assert text(r"a\b<γé細") == r"a\textbackslash{}b\textless{}$\gamma$é(U+7D30)"


@pytest.mark.parametrize("settings", [{"text.parse_math": False}, {"text.usetex": True}])
def test_names_along_an_axis_ignore_the_text_settings(settings):
    def widths():
        ax = new_axes()
        name_ticks(ax.yaxis, np.arange(len(AWKWARD)), AWKWARD)
        return [label.get_window_extent().width for label in ax.get_yticklabels()]

    usual, ax = widths(), new_axes()
    literal = [
        ax.text(0, 0, name, fontsize=9, parse_math=False).get_window_extent().width for name in AWKWARD
    ]
    with mpl.rc_context(settings):
        assert widths() == pytest.approx(usual) == literal


def test_ink_is_legible_on_every_shade():
    def luminance(shade):  # with the plain power that sRGB approximates
        return np.array(mpl.colors.to_rgb(shade)) ** 2.2 @ [0.2126, 0.7152, 0.0722]

    for shade in np.random.default_rng(0).random((500, 3)):
        dark, light = sorted([luminance(shade), luminance(text_colour_on(shade))])
        assert (light + 0.05) / (dark + 0.05) > 4.4


@pytest.mark.parametrize("count", [6, 60])
def test_a_plan_names_every_population_and_shows_the_rarest_move(count):
    weights = np.r_[1, np.full(count - 1, 1e-5)]
    names = [f"CD3+ CD4+ CD45RA- CCR7+ central memory T cells, cluster {n}" for n in range(count)]
    ax = draw_plan(np.diag(weights / weights.sum()), names, names, "ab", "", None)
    ax.figure.canvas.draw()
    assert len(ax.collections) == count
    for labels in (ax.get_yticklabels(), ax.child_axes[0].get_yticklabels()):
        assert len({label.get_text() for label in labels}) == count and overlaps(labels) == 0
