"""What compression costs a distance, and how well `KernelGaussianMixture` finds populations."""

from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

import kwnb

from .common import show, size, trials


def compression():
    """The squared distance between moons and circles at the default `tol`, less that at `tol=0`."""
    n = size(1000, 100)

    def squared(seed, gamma, tol):
        moons = datasets.make_moons(n, noise=0.08, random_state=seed)
        circles = datasets.make_circles(n, noise=0.08, factor=0.5, random_state=seed + 1)
        a, b = (
            kwnb.Mixture.from_samples(*rows, kernel=kwnb.RBF(gamma), tol=tol) for rows in (moons, circles)
        )
        return kwnb.transport(a, b).squared

    for gamma in (1, 10):
        worst = max(abs(squared(seed, gamma, None) - squared(seed, gamma, 0)) for seed in trials(12))
        print(f"γ = {gamma}: the largest difference is {worst:.1e}")


def unequal_blobs(random_state):
    centres, deviations = [[0, 0], [5, 0], [10, 0]], [1.5, 0.7, 0.3]
    return datasets.make_blobs(
        [400, 100, 30], centers=centres, cluster_std=deviations, random_state=random_state
    )


def table(load):
    return lambda random_state: load(return_X_y=True)


DATA = {
    "Moons, noise 0.08": partial(datasets.make_moons, 600, noise=0.08),
    "Rings, radii 1 and 0.5, noise 0.08": partial(datasets.make_circles, 600, noise=0.08, factor=0.5),
    "Rings, radii 1 and 0.8, noise 0.02": partial(datasets.make_circles, 600, noise=0.02, factor=0.8),
    "Blobs of 400, 100 and 30 rows": unequal_blobs,
    "Iris": table(datasets.load_iris),
    "Wine": table(datasets.load_wine),
    "Breast cancer": table(datasets.load_breast_cancer),
    "Digits": table(datasets.load_digits),
}
METHODS = {
    "kwnb": kwnb.KernelGaussianMixture,
    "Gaussian mixture": partial(GaussianMixture, n_init=10),
    "Spectral clustering": partial(SpectralClustering, affinity="nearest_neighbors"),
}


def mean_index(make, method, prepare):
    indices = []
    for seed in trials(6):
        X, labels = make(random_state=seed)
        found = method(len(set(labels)), random_state=seed).fit_predict(prepare(X))
        indices.append(adjusted_rand_score(labels, found))
    return np.mean(indices)


def clustering():
    """Each baseline gets the better of raw and standardised columns, and kwnb gets the raw ones."""
    rows = {name: {} for name in size(DATA, ["Iris"])}
    for name, row in rows.items():
        for key, method in METHODS.items():
            choices = [np.asarray] if key == "kwnb" else [np.asarray, scale]
            row[key] = max(mean_index(DATA[name], method, prepare) for prepare in choices)
    show("Mean adjusted Rand index", rows, digits=2)


PARTS = [compression, clustering]
