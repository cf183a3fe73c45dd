"""Prints the manual's table of adjusted Rand indices for `KernelGaussianMixture`."""

from functools import partial

from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import kwnb

DATA = {
    "make_circles(noise=0.05, factor=0.3)": partial(make_circles, noise=0.05, factor=0.3),
    "make_circles(noise=0.08, factor=0.5)": partial(make_circles, noise=0.08, factor=0.5),
    "make_moons(noise=0.08)": partial(make_moons, noise=0.08),
}
KERNELS = {"default kernel": None} | {f"`RBF({gamma})`": kwnb.RBF(gamma) for gamma in (5, 20, 30)}


def score_range(make, kernel):
    model = kwnb.KernelGaussianMixture(2, kernel=kernel, random_state=0)
    draws = (make(600, random_state=seed) for seed in range(6))
    scores = [adjusted_rand_score(labels, model.fit_predict(X)) for X, labels in draws]
    return "–".join(dict.fromkeys(f"{score:z.2f}" for score in (min(scores), max(scores))))


if __name__ == "__main__":
    print("| Data | " + " | ".join(KERNELS) + " |\n|---|---|---|---|---|")
    for name, make in DATA.items():
        print(f"| `{name}` | " + " | ".join(score_range(make, kernel) for kernel in KERNELS.values()) + " |")
