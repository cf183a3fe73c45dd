"""How long the guides' explorers take to answer a slider."""

import contextlib
import io
import time

import controls
import ipywidgets
import matplotlib
import nbformat
import numpy as np
from notebooks import GUIDES

from kwnb.widgets import Explorer

from .timing import relative, shown


def explorers_of(guide):
    """Run a guide's code here, and return the explorers that it made."""
    matplotlib.use("agg")
    namespace = {}
    with contextlib.chdir(guide.parent), contextlib.redirect_stdout(io.StringIO()):
        controls.start_afresh(guide.parent)
        for cell in nbformat.read(guide, 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, namespace)
    return [widget for widget in controls.made if isinstance(widget, Explorer)]


def redraw_times(slider):
    """From a new value to the new pictures, at positions across the range that have not been seen yet."""
    trait, ends = controls.positions(slider)
    start, times = getattr(slider, trait), []
    spaced = np.geomspace if isinstance(slider, ipywidgets.FloatLogSlider) else np.linspace
    values = range(ends[-1] + 1) if trait == "index" else spaced(*ends, 15)[1::2] * (1 - 1e-9)
    for value in values:
        if value != getattr(slider, trait):
            before = time.perf_counter()
            setattr(slider, trait, value)
            times.append(time.perf_counter() - before)
    setattr(slider, trait, start)
    return times


def guides():
    """Its guide's data."""
    return GUIDES


def redraws(data):
    for guide in data():
        for explorer in explorers_of(guide):
            sliders = {name: c for name, c in explorer.controls.items() if "Slider" in type(c).__name__}
            times = {name: redraw_times(slider) for name, slider in sliders.items()}
            slowest = max(times, key=lambda name: np.median(times[name]))
            note = f"median for its slowest slider; longest of all {shown(max(map(max, times.values())))}"
            case = f"redraw, {guide.stem}, {explorer._title}: {slowest}"
            yield relative(case, np.median(times[slowest]), "limit", 0.2, note)


CASES = [(redraws, guides)]
