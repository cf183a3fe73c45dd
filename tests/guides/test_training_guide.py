"""The guide to training moves its points onto other targets, and shows them."""

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.slow

pytest.importorskip("torch")


def test_a_swiss_roll_in_other_units_is_reached_and_fills_the_picture(edit_and_run):
    roll = "__import__('sklearn.datasets').datasets.make_swiss_roll(2000, random_state=0)[0]"
    found, _ = edit_and_run("11_training", f"target = {roll} * [1e3, 1, 1] + 1e6", until="arrived =")
    history = found["flows"]["kwnb", "half the width"]
    assert found["on_target"](history[-1]) > max(0.5, 2 * found["on_target"](history[0]))

    ax = plt.gcf().axes[-1]
    for line in ax.lines:  # the target, and the points
        x, y = ax.transLimits.transform(line.get_xydata()).T
        assert ((x > 0) & (x < 1) & (y > 0) & (y < 1)).mean() > 0.95
        assert x.max() - x.min() > 0.7 and y.max() - y.min() > 0.7
