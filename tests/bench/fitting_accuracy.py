"""Prints the manual's table of adjusted Rand indices for `KernelGaussianMixture`."""

import time
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

import kwnb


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


def mean_score(make, method, prepare):
    """Return the mean index over six seeds, and the mean seconds that a fit took."""
    scores, start = [], time.process_time()
    for seed in range(6):
        X, labels = make(random_state=seed)
        found = method(len(set(labels)), random_state=seed).fit_predict(prepare(X))
        scores.append(adjusted_rand_score(labels, found))
    return np.mean(scores), (time.process_time() - start) / 6


if __name__ == "__main__":
    print("| Data | " + " | ".join(METHODS) + " |\n|---|---|---|---|")
    for name, make in DATA.items():
        # Each baseline gets the better of raw and standardised columns.
        best = [
            max(mean_score(make, method, prepare) for prepare in [np.asarray] + [scale] * (key != "kwnb"))
            for key, method in METHODS.items()
        ]
        print(
            f"| {name} | " + " | ".join(f"{score:z.2f} ({seconds:.2f} s)" for score, seconds in best) + " |",
            flush=True,
        )
