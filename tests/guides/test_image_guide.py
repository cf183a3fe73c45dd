"""The guide to images takes them as files give them."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow

data = pytest.importorskip("skimage.data")

OWN = """
photographs = {"tissue": data.immunohistochemistry()[:96, :192], "coins": data.coins()[:96, :192]}
opaque = np.dstack([data.astronaut()[::4, ::4] / 255, np.ones((128, 128))])
two_images = opaque.astype("float32"), data.coffee()
"""


def test_colour_grey_and_transparent_images_of_any_type(edit_and_run):
    found, _ = edit_and_run("12_images", OWN, until="def simulate_dna")
    assert found["clustering"]["nearest neighbour right"].min() > 0.5
    assert np.allclose(found["source"], data.astronaut()[::4, ::4] / 255)
    assert found["recoloured"][1].mean(axis=0) == pytest.approx(data.coffee().mean((0, 1)) / 255, abs=0.03)
