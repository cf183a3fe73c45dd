"""How near an atlas's squared distances are to the true ones."""

import numpy as np
import pandas as pd

import kwnb

from .common import show, size, trials

SEED = 2026  # the method's constants were chosen on other draws


def first_order():
    """A shift of 0.2 and a 10% wider spread in the plane, between large samples and for small batches."""
    rng, kernel, n = np.random.default_rng(0), kwnb.RBF(0.25), size(200_000, 200)
    X, Y = rng.normal(size=(n, 2)), rng.normal([0.2, 0], 1.1, (n, 2))
    atlas = kwnb.Atlas(kernel=kernel).fit([X, Y])
    exact = kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kernel, tol=1e-8) for Z in (X, Y))) ** 2
    print(f"atlas {atlas.squared_distances()[0, 1]:.5f}, exact {exact:.5f}")
    batches = [rng.normal([0.2, 0], 1.1, (100, 2)) for _ in trials(2000)]
    found = pd.Series(atlas.squared_distances(batches)[:, 0])
    print(f"batches of 100: {found.mean():.4f} ± {found.sem():.4f}")


def new_batches():
    """An atlas of eight standard normal samples scores a batch from that distribution, and shifted ones."""
    rng, rows, m = np.random.default_rng(SEED), {}, size(2000, 200)
    for n, d in size([(100, 384), (100, 50), (100, 20), (100, 10), (100, 3), (20, 20), (20, 3)], [(20, 3)]):
        atlases = (kwnb.Atlas().fit(list(rng.normal(size=(8, n, d)))) for _ in trials(40))
        found = pd.Series([atlas.squared_distances([rng.normal(size=(m, d))]).mean() for atlas in atlases])
        rows[f"{n} × {d}"] = found.agg(["mean", "sem"])
    show("An unchanged batch, by the shape of the fitted samples", rows, digits=5)

    atlas = kwnb.Atlas().fit(list(rng.normal(size=(8, 200, 5))))
    for shift in (1, 1.5, 2, 3, 20):
        batch = rng.normal(shift, 1, (200, 5))
        estimate = kwnb.estimate(rng.normal(size=(m, 5)), batch, kernel=atlas.kernel_).squared
        ours = atlas.squared_distances([batch]).mean()
        print(f"shifted by {shift}: atlas {ours:.2f}, estimate {estimate:.2f}")


PARTS = [first_order, new_batches]
