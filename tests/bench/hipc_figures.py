"""The HIPC figures of the manual: `python -m bench.hipc_figures --hipc PATH`."""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd
from ot.gmm import gmm_ot_loss, gmm_ot_plan
from ot.unbalanced import mm_unbalanced
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

import kwnb

from . import hipc

# Each method's options, and its number of trials. With Linear(), "mixture" is POT's gmm_ot_loss.
METHODS = {
    "kwnb, gaussian": ({}, 200),
    "MMD": ({"statistic": "mmd"}, 100),
    "input-space W₂": ({"kernel": kwnb.Linear()}, 100),
    "kwnb, mixture": ({"statistic": "mixture"}, 100),
    "POT's mixture distance": ({"kernel": kwnb.Linear(), "statistic": "mixture"}, 100),
}
CHANGES = {"none": 100, "wider": 500, "shifted": 200}  # cells a side


def planted(path, change, n, seed):
    """Two disjoint draws of one sample, the second changed, and the populations that were changed."""
    cells, markers, samples = hipc.load(path)
    sample = seed % len(samples)
    points, labels = hipc.draw(path, sample, 2 * n, np.random.default_rng(seed))
    whole = cells[cells["sample"] == sample]
    codes = whole["population"].cat.codes
    X, Y, changed = points[:n], points[n:].copy(), np.unique(labels)
    if change == "wider":
        means = whole[markers].groupby(codes).mean().loc[labels[n:]].to_numpy()
        Y = means + 1.25 * (Y - means)
    elif change == "shifted":
        changed = [codes.value_counts().idxmax()]
        Y[labels[n:] == changed[0], seed % len(markers)] += 1
    return (X, Y, labels[:n], labels[n:]), changed


def trial(path, method, change, seed):
    """Whether the test rejects at 5%, and by_component flags a changed population (any, if none is)."""
    data, changed = planted(path, change, CHANGES[change], seed)
    result = kwnb.two_sample_test(
        *data, n_permutations=99, random_state=seed, **{"statistic": "gaussian"} | METHODS[method][0]
    )
    return result.pvalue <= 0.05, bool((result.by_component["pvalue"][changed] <= 0.05).any())


def power(path):
    for change, n in CHANGES.items():
        rates = {
            method: [*np.mean([trial(path, method, change, seed) for seed in range(trials)], axis=0), trials]
            for method, (_, trials) in METHODS.items()
        }
        print(f"Change: {change}, {n} cells a side")
        print(pd.DataFrame(rates, ["rejects", "by_component", "trials"]).T)


def excess(path):
    for n, trials in ((100, 200), (2000, 48)):
        draws = (planted(path, "none", n, seed)[0][:2] for seed in range(trials))
        results = [kwnb.two_sample_test(*d, n_permutations=19, random_state=k) for k, d in enumerate(draws)]
        table = pd.DataFrame([(r.statistic, r.noise_floor, r.excess) for r in results])
        print(f"No change, {n} cells a side, {trials} trials")
        print(table.set_axis(["statistic", "noise_floor", "excess"], axis=1).agg(["mean", "sem"]))


def cohorts(path):
    """The whole samples, under the default kernel and in input space."""
    cells = hipc.load(path)[0]
    return [kwnb.Cohort(cells, sample="sample", label="population", kernel=k) for k in (None, kwnb.Linear())]


def for_pot(a, b):
    means, covs = (
        [np.array([getattr(g, key) for g in m.components]) for m in (a, b)] for key in ("mean", "cov")
    )
    return *means, *covs, a.weights.copy(), b.weights.copy()


def neighbours(path):
    (cohort, linear), samples = cohorts(path), hipc.load(path)[2]
    same_lab, same_patient = (samples[key].to_numpy()[:, None] == samples[key].to_numpy() for key in samples)
    matrices = {
        "kwnb, mixture": lambda: cohort.pairwise().values,
        "kwnb, gaussian": lambda: cohort.pairwise("gaussian").values,
        "MMD": lambda: cohort.pairwise("mmd").values,
        "input-space W₂": lambda: linear.pairwise("gaussian").values,
        "POT's mixture distance": lambda: squareform(
            [gmm_ot_loss(*for_pot(linear[i], linear[j])) ** 0.5 for i, j in combinations(linear, 2)]
        ),
    }
    print("Nearest sample from another lab is the same patient; ratio = nearest wrong / nearest right")
    for method, compute in matrices.items():
        values = np.where(same_lab, np.inf, compute())
        right, wrong = (np.where(mask, values, np.inf).min(axis=1) for mask in (same_patient, ~same_patient))
        ratios = wrong / right
        print(f"{method}: {(ratios > 1).sum()} of {len(values)}; ratio {ratios.min():.2f} at worst, ", end="")
        print(f"{np.median(ratios):.2f} at the median", flush=True)


def named_correctly(cohort, linear, i, j):
    """For each method, the share of sample j's cells whose population it names rightly from sample i."""
    a, b = cohort[i], cohort[j]
    mmds = np.array([[kwnb.mmd(x, y) ** 2 for y in b.components] for x in a.components])
    plans = {
        "kwnb, match": kwnb.match(a, b).plan,
        "kwnb, balanced plan": kwnb.transport(a, b).plan,
        "MMD, unbalanced plan": mm_unbalanced(a.weights, b.weights, mmds / np.median(mmds), 0.1),
        "input-space W₂, match": kwnb.match(linear[i], linear[j]).plan,
        "POT's mixture plan": gmm_ot_plan(*for_pot(linear[i], linear[j])),
    }
    return {
        key: b.weights @ (np.array(a.names)[plan.argmax(axis=0)] == b.names) for key, plan in plans.items()
    }


def across_labs(path):
    """The first sample of each lab, with each sample of every other lab."""
    labs = hipc.load(path)[2]["lab"]
    return [(i, j) for i in labs.drop_duplicates().index for j in labs.index if labs[i] != labs[j]]


def matching(path):
    """Naming the new sample's true gates, which leaves out the errors of finding its populations."""
    both = cohorts(path)
    table = pd.DataFrame([named_correctly(*both, i, j) for i, j in across_labs(path)])
    print(f"Share of cells named correctly, over {len(table)} pairs")
    print(table.agg(["mean", "min"]).T.assign(under_98=(table < 0.98).sum()))


def naming(path):
    """Naming the cells of a new sample that has no gates, at 3,000 cells a sample."""
    cohort = kwnb.Cohort(hipc.load(path)[0], sample="sample", label="population", n_points=3000)
    pairs, scores = across_labs(path), []
    for j in sorted({j for _, j in pairs}):
        X, gates = cohort.points(j), cohort.labels(j)
        references = [i for i, target in pairs if target == j]
        for k in (10, 20):
            clusters = KMeans(k, n_init=10, random_state=0).fit_predict(X)
            new = kwnb.Mixture.from_samples(X, clusters, kernel=cohort.kernel)
            best = pd.crosstab(clusters, gates).max(axis=1).sum() / len(X)  # by each one's commonest gate
            for i in references:
                names = dict(zip(new.names, kwnb.match(cohort[i], new).names))
                correct = np.mean(pd.Series(clusters).map(names) == gates)
                scores.append((f"match, from {k} k-means clusters", correct, best))
        for i in references:
            classifier = KNeighborsClassifier(15).fit(cohort.points(i), cohort.labels(i))
            scores.append(("15 nearest neighbours", classifier.score(X, gates), np.nan))
    table = pd.DataFrame(scores, columns=["method", "correct", "best possible"]).groupby("method", sort=False)
    print(f"Share of cells named correctly, over {len(pairs)} pairs")
    print(table.agg({"correct": ["mean", "min"], "best possible": "mean"}).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (power, excess, neighbours, matching, naming)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)} (default: all)")
    parser.add_argument("--hipc", required=True, help="the path of hipc.npz")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.hipc)
