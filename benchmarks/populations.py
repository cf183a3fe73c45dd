"""Testing, naming and correcting the populations of HIPC's samples. The kernel is the default."""

from importlib.util import find_spec
from itertools import permutations

import numpy as np
import pandas as pd
from ot.gmm import gmm_ot_plan
from ot.unbalanced import mm_unbalanced
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

import kwnb

from . import data
from .common import mean_of, show, size, trials

TESTS = {
    "default": {},
    "gaussian": {"statistic": "gaussian"},
    "mixture": {"statistic": "mixture"},
    "mmd": {"statistic": "mmd"},
    "gaussian under Linear()": {"statistic": "gaussian", "kernel": kwnb.Linear()},
}


def planted(change, n, seed):
    """Two disjoint draws of n cells from one sample, of which the second is changed, and their labels."""
    sample = seed % len(data.hipc_samples())
    points, labels = data.hipc_draw(np.random.default_rng(seed), sample, 2 * n)
    all_points, all_labels = data.points_and_codes(data.hipc().query("sample == @sample"))
    X, Y = points[:n], points[n:].copy()
    if change == "wider":
        means = pd.DataFrame(all_points).groupby(all_labels).mean().loc[labels[n:]].to_numpy()
        Y = means + 1.25 * (Y - means)
    if change == "shifted":  # one marker of the largest population, by the marker's SD over all cells
        Y[labels[n:] == np.bincount(all_labels).argmax(), seed % Y.shape[1]] += 1
    return X, Y, labels[:n], labels[n:]


def power():
    def alarms(samples, seed):
        return {
            name: kwnb.two_sample_test(
                *samples, n_permutations=size(99, 19), random_state=seed, **test
            ).pvalue
            <= 0.05
            for name, test in TESTS.items()
        }

    rates = {
        f"{change}, {n} a side": mean_of(
            alarms(planted(change, size(n, 40), seed), seed) for seed in trials(100)
        )
        for change, n in [("none", 100), ("wider", 500), ("shifted", 200)]
    }
    show("Power at 0.05", rates)


def across_labs():
    """The first sample of each lab, with each sample of every other lab."""
    labs = data.hipc_samples()["lab"]
    pairs = [(i, j) for i in labs.drop_duplicates().index for j in labs.index if labs[i] != labs[j]]
    return size(pairs, pairs[:2])


def for_pot(a, b):
    """The arguments that POT's functions take for two mixtures under `Linear()`."""
    means = (np.array([g.mean for g in mixture.components]) for mixture in (a, b))
    covs = (np.array([g.cov for g in mixture.components]) for mixture in (a, b))
    return *means, *covs, a.weights.copy(), b.weights.copy()


def matching():
    """The new sample is divided by its own gates, and only their names are hidden."""
    cohort, linear = data.hipc_cohort(), data.hipc_cohort(kernel=kwnb.Linear())

    def named_correctly(i, j):
        a, b = cohort[i], cohort[j]
        mmds = np.array([[kwnb.mmd(x, y) ** 2 for y in b.components] for x in a.components])
        plans = {
            "match": kwnb.match(a, b).plan,
            "an unbalanced plan on MMD²": mm_unbalanced(a.weights, b.weights, mmds / np.median(mmds), 0.1),
            "POT's balanced plan": gmm_ot_plan(*for_pot(linear[i], linear[j])),
        }
        names = np.array(a.names)
        return {key: b.weights @ (names[plan.argmax(axis=0)] == b.names) for key, plan in plans.items()}

    table = pd.DataFrame([named_correctly(i, j) for i, j in across_labs()])
    show(f"Share of cells named correctly, over {len(table)} pairs", table.agg(["mean", "min"]))


def naming():
    """The new sample has 3,000 cells and no gates.

    `match` names its 20 clusters from k-means. The best possible naming gives each cluster its commonest
    gate. The baseline needs no clusters, and takes each cell's 15 nearest neighbours in the reference.
    """
    cohort, scores = data.hipc_cohort(n_points=3000), []
    for j in sorted({j for _, j in across_labs()}):
        X, gates = cohort.points(j), cohort.labels(j)
        clusters = KMeans(20, n_init=10, random_state=0).fit_predict(X)
        new = kwnb.Mixture.from_samples(X, clusters, kernel=cohort.kernel)
        for i in (i for i, target in across_labs() if target == j):
            names = dict(zip(new.names, kwnb.match(cohort[i], new).names))
            classifier = KNeighborsClassifier(15).fit(cohort.points(i), cohort.labels(i))
            scores.append(
                {
                    "match": np.mean(pd.Series(clusters).map(names) == gates),
                    "best possible": pd.crosstab(clusters, gates).max(axis=1).sum() / len(X),
                    "nearest neighbours": classifier.score(X, gates),
                }
            )
    show("Share of cells named correctly", pd.DataFrame(scores).agg(["mean", "min"]))


def uncertain():
    """How many matches of true gates are flagged, also where the right one is taken out of the reference."""
    cohort, tables = data.hipc_cohort(n_points=3000), []
    for k, (a, b) in enumerate((cohort[i], cohort[j]) for i, j in across_labs()):
        table, gone = kwnb.match(a, b).to_frame(), np.arange(len(a.names)) == k % len(a.names)
        tables.append(table.assign(kind=np.where(table["match"] == table.index, "right", "wrong")))
        table = kwnb.match(a.with_weights(a.weights * ~gone), b).to_frame()
        tables.append(table[table.index == a.names[gone.argmax()]].assign(kind="absent"))
    show("Matches flagged as uncertain", pd.concat(tables).groupby("kind")["uncertain"].agg(["sum", "size"]))


def mapped(X, source, target, source_labels=None, target_labels=None):
    a = kwnb.Mixture.from_samples(source, source_labels, kernel=kwnb.Linear())
    b = kwnb.Mixture.from_samples(target, target_labels, kernel=kwnb.Linear())
    return kwnb.transport(a, b).map(X)


def harmony(target, source, X):
    """Correct all the samples together, by lab. Harmony moves the reference's cells too."""
    import harmonypy

    cells = np.vstack([target, X] if source is X else [target, source, X])
    labs = pd.DataFrame({"lab": np.where(np.arange(len(cells)) < len(target), "reference", "new")})
    moved = harmonypy.run_harmony(cells, labs, "lab", verbose=False, ncores=1).Z_corr
    return moved[: len(target)], moved[-len(X) :]


def corrections(target, source, X):
    """Fit each method from `source` to `target`. Return the reference's cells and X after each."""
    corrected = {
        "no correction": X,
        "mean and SD": (X - source.mean(0)) / source.std(0) * target.std(0) + target.mean(0),
        "map, one Gaussian": mapped(X, source, target),
        "map, 10 clusters": mapped(X, source, target, *kwnb.cluster_pooled(source, target, n_clusters=10)),
    }
    pairs = {method: (target, points) for method, points in corrected.items()}
    return pairs | ({"Harmony": harmony(target, source, X)} if find_spec("harmonypy") else {})


def accuracies(reference, anchor, new):
    """Gate the corrected new sample by its neighbours in the reference. Each is (points, gates)."""
    (target, gates), (X, truth) = reference, new
    return {
        (setting, method): KNeighborsClassifier(15).fit(known, gates).score(points, truth)
        for setting, source in (("anchor", anchor[0]), ("no anchor", X))
        for method, (known, points) in corrections(target, source, X).items()
    }


def batch_correction():
    """One lab is the reference, one patient is the anchor, and another's sample from the other lab is new.

    Without an anchor, the new sample itself is matched to the reference. There are three draws of 5,000
    cells a sample. Harmony is included where harmonypy is installed; the manual's figure is from 2.1.0.
    """
    labs = ["Stanford", "Yale"]  # these measured all three patients
    samples, found = data.hipc_samples().query("lab in @labs").drop_duplicates(), []
    cases = [
        (*pair, *two) for pair in permutations(labs) for two in permutations(samples["patient"].unique(), 2)
    ]
    for rng in map(np.random.default_rng, trials(3)):
        drawn = {
            (lab, patient): data.hipc_draw(rng, k, size(5000, 100))
            for k, lab, patient in samples.itertuples()
        }
        for old, new, anchor, other in size(cases, cases[:1]):
            found.append(pd.Series(accuracies(drawn[old, anchor], drawn[new, anchor], drawn[new, other])))
    show("Share of cells that get their true gate", mean_of(found).unstack(0))


PARTS = [power, matching, naming, uncertain, batch_correction]
