"""Reads what an explorer shows: its messages, its pictures and the words in them."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.text import Text

from kwnb.widgets._panels import panel_style

COLUMNS = [f"Comp-PE-Cy7-A :: CD{k} (arcsinh, $ per µl)" for k in range(12)]
POPULATIONS = [f"Lymphocytes/Singlets/Live/CD3+/CD4+/memory subset {k} of T" for k in range(10)]
FILES = [f"2024-03-01_Cytometry_Core_PBMC_panel_B_compensated_{k:02}.fcs" for k in range(40)]


def awkward_table(files=FILES, rows=60):
    """Long names that differ in one place, for 12 columns, 10 populations and 40 samples."""
    rng, parts = np.random.default_rng(0), []
    centres = rng.normal(0, 2, (10, 12))
    for k, file in enumerate(files):
        codes = np.r_[np.arange(20) % 10, rng.choice(10, rows - 20, p=rng.dirichlet(np.full(10, 5)))]
        points = centres[codes] + rng.normal(size=(rows, 12))
        points[:, 7] += 3 * (k % 2)
        about = {"file": file, "arm": ("placebo", "$5 <b>drug</b>")[k % 2], "age": 30 + 7 * k % 41}
        parts.append(pd.DataFrame(points, columns=COLUMNS).assign(gate=np.take(POPULATIONS, codes), **about))
    return pd.concat(parts, ignore_index=True)


def messages(explorer):
    return explorer._messages.value


def numbers(explorer):
    return explorer._numbers.value


def pictures(explorer):
    return [bytes(panel.image.value) for panel in explorer._panels]


def placed_words(explorer, panel):
    """Each piece of text in both of a panel's layers, with its box."""
    ax, before = panel.ax, set(panel.ax.get_children())
    with panel_style():
        panel.foreground.run(ax, explorer._values())
        ticks = [t.label1 for axis in (ax.xaxis, ax.yaxis) for t in axis._update_ticks()]
        found = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *ticks]
        found += [ax.xaxis.offsetText, ax.yaxis.offsetText, *(ax.get_legend() or ax.title).findobj(Text)]
        boxes = [
            (t.get_text(), t.get_window_extent().padded(-1)) for t in dict.fromkeys(found) if t.get_text()
        ]
    for artist in set(ax.get_children()) - before:
        artist.remove()
    return boxes


def words(explorer, index):
    """A panel's pieces of text, as a reader sees them."""
    found = placed_words(explorer, explorer._panels[index])
    return [text.replace("\n", " ").replace(r"\$", "$") for text, _ in found]


def curves(explorer, index):
    """The vertices of each line in a panel's foreground."""
    panel = explorer._panels[index]
    before = set(panel.ax.get_children())
    with panel_style():
        panel.foreground.run(panel.ax, explorer._values())
    found = [line.get_xydata() for line in panel.ax.lines if line not in before]
    for artist in set(panel.ax.get_children()) - before:
        artist.remove()
    return found


def assert_text_is_clear(explorer):
    for panel in explorer._panels:
        ax, page, boxes = panel.ax, panel.canvas.figure.bbox.padded(1), placed_words(explorer, panel)
        assert ax.get_title() and ax.get_xlabel() and (ax.get_ylabel() or not ax.get_frame_on())
        assert not [text for text, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))]
        assert not [(first, second) for (first, a), (second, b) in combinations(boxes, 2) if a.overlaps(b)]
