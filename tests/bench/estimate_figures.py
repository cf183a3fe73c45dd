"""The figures on the manual's page on estimates."""

import numpy as np
from scipy.stats import sem, spearmanr

import kwnb

from . import cohorts, hipc


def normals(rng, n, m, dimension, changed, kernel):
    Y = rng.normal(0.8 * changed / dimension**0.5, 1 + 0.2 * changed, (m, dimension))
    return kwnb.estimate(rng.normal(size=(n, dimension)), Y, kernel=kernel)


def sizes(_):
    rng, cases = (
        np.random.default_rng(0),
        [(200, 200, 300), (200, 3000, 100), (2000, 2000, 30), (20_000, 20_000, 4)],
    )
    for dimension in (2, 10, 50, 256):
        kernel = kwnb.RBF(0.5 / dimension)
        found = [[normals(rng, n, m, dimension, True, kernel) for _ in range(r)] for n, m, r in cases]
        means = [np.mean([e.squared for e in some]) for some in found]
        equal = [[normals(rng, n, m, dimension, False, kernel) for _ in range(r)] for n, m, r in cases[:2]]
        trials = [*((some, means[-1]) for some in found[:2]), *((some, 0) for some in equal)]
        covered = [
            np.mean([e.interval()[0] < truth < e.interval()[1] for e in some]) for some, truth in trials
        ]
        ratios = [
            np.mean([e.standard_error for e in some]) / np.std([e.squared for e in some])
            for some, _ in trials
        ]
        print(
            dimension,
            "means",
            np.round(means, 4),
            "coverage",
            np.round(covered, 2),
            "ratio",
            np.round(ratios, 2),
        )


def rare(_):
    rng = np.random.default_rng(0)

    def labelled(n, m, in_x, in_y):
        a, b = rng.random(n) < in_x, rng.random(m) < in_y
        X, Y = (rng.normal(size=(len(far), 2)) + [4, 0] * far[:, None] for far in (a, b))
        return kwnb.estimate(X, Y, a, b, kernel=kwnb.Linear())

    def column(n, m, in_x, in_y):
        return kwnb.estimate(rng.random(n) < in_x, rng.random(m) < in_y, kernel=kwnb.RBF(1))

    for draw, case, repeats in [
        (labelled, (100, 3000, 0.01, 0.01), 400),
        (labelled, (1000, 3000, 0, 0.01), 50),
        (column, (130, 2000, 0.01, 0.01), 600),
        (column, (1000, 2000, 0, 0.02), 50),
    ]:
        above = sum(draw(*case).interval()[0] > 0 for _ in range(repeats))
        print(f"{draw.__name__} {case}: {above} of {repeats} intervals lie above 0", flush=True)


def gates(options):
    rng, kernel = np.random.default_rng(0), kwnb.RBF(hipc.GAMMA)

    def show(case, pairs):
        values = [kwnb.estimate(X, Y, a, b, kernel=kernel).squared for (X, a), (Y, b) in pairs]
        print(f"{case}: {np.mean(values):.4f} ± {sem(values):.4f}", flush=True)

    for n, repeats in ((200, 100), (1000, 200), (8000, 25)):
        wholes = (hipc.draw(options.hipc, 0, 2 * n, rng) for _ in range(repeats))
        show(f"halves, {n} a side", ([(X[:n], a[:n]), (X[n:], a[n:])] for X, a in wholes))
        show(
            f"samples 0 and 9, {n}",
            ([hipc.draw(options.hipc, k, n, rng) for k in (0, 9)] for _ in range(repeats)),
        )


def random_labels(options):
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        X, Y = rng.normal(size=(1500, 5)), rng.normal(size=(2500, 5))
        found.append(kwnb.estimate(X, Y, rng.integers(6, size=1500), rng.integers(6, size=2500)))
    print(f"random labels: {np.mean([e.squared / e.standard_error for e in found]):.2f} standard errors")
    print(f"{sum(low < 0 < high for low, high in (e.interval() for e in found))} of 100 intervals cover 0")


def patients(options):
    table = cohorts.kidney(options.kidney)[0]
    cohort = kwnb.Cohort(table, sample="patient", scale="standard", min_points=16)
    for debiased in (False, True):
        typical = cohort.pairwise(debiased=debiased).squared.mean(axis=1)
        print(
            f"{len(cohort)} patients, {debiased=}: {spearmanr(typical, cohort.samples['points'])[0]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    cohorts.run(__doc__, sizes, rare, gates, random_labels, patients)
