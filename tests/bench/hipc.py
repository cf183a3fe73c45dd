"""The HIPC flow cytometry data, which is not part of this project. The performance page gives its layout."""

from functools import cache

import numpy as np
import pandas as pd

GAMMA = 0.078


@cache
def load(path):
    """A long table of z-scored cells, the marker names, and a table of the samples."""
    with np.load(path) as file:
        X, markers = file["X"].astype(float), file["markers"].tolist()
        cells = pd.DataFrame((X - X.mean(0)) / X.std(0), columns=markers)
        cells["sample"] = file["sample"]
        cells["population"] = pd.Categorical.from_codes(file["label"], file["populations"])
        return cells, markers, pd.DataFrame({"lab": file["lab"], "patient": file["patient"]})


def draw(path, sample, n, rng):
    """The markers and population codes of n random cells of one sample."""
    cells, markers, _ = load(path)
    chosen = cells.iloc[rng.choice(np.flatnonzero(cells["sample"] == sample), n, replace=False)]
    return np.ascontiguousarray(chosen[markers]), chosen["population"].cat.codes.to_numpy()
