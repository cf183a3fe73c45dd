"""Finds the widgets that a notebook makes, and moves them. This runs inside the notebook's kernel."""

import os
import sys
import warnings

import ipywidgets
import matplotlib
import matplotlib.pyplot as plt

made = []


def start_afresh(folder):
    """Forget the last notebook, and start to collect widgets."""
    os.chdir(folder)
    ipywidgets.Widget.close_all()
    plt.close("all")
    matplotlib.style.use("default")
    warnings.filterwarnings("error", category=RuntimeWarning)
    sys.last_value = None
    made.clear()
    ipywidgets.Widget.on_widget_constructed(made.append)


def raise_swallowed():
    """`interact`, buttons and `with Output()` only print an error. IPython keeps the last that it printed."""
    if sys.last_value is not None:
        raise sys.last_value


def positions(control):
    """The trait that a user would change, and the values to try: both ends, or each entry of a short menu."""
    if isinstance(control, ipywidgets.FloatLogSlider):
        return "value", [control.base**control.min, control.base**control.max]
    if isinstance(control, ipywidgets.FloatSlider | ipywidgets.IntSlider):
        return "value", [control.min, control.max]
    if isinstance(control, ipywidgets.Checkbox | ipywidgets.ToggleButton):
        return "value", [False, True]
    if hasattr(control, "options"):
        size = len(control.options)
        return "index", list(range(size)) if size <= 5 else [0, size - 1]
    return "value", []


def move(control):
    """Move a control to each of its positions and back. Returns how many there were."""
    trait, values = positions(control)
    for value in values and [*values, getattr(control, trait)]:
        setattr(control, trait, value)
    return len(values)


def move_all():
    return sum(move(widget) for widget in list(made))
