"""The figures on the manual's page on references. `bench.embed` writes the file that they need."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from oracles import rbf_by_product
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import kwnb

from . import cohorts

PLANTS, FOODS, ANIMALS = 20, 13, 5  # WordNet's numbers for these topics


@cache
def read(path):
    return dict(np.load(path))


def disjoint(rng, rows, *sizes):
    return np.split(rng.choice(rows, sum(sizes), replace=False), np.cumsum(sizes)[:-1])


def show(title, table):
    print(f"\n{title}\n{pd.DataFrame(table).T.round(3).to_string()}", flush=True)


def cubic(A, B):
    """KID's kernel."""
    return (A @ B.T / A.shape[1] + 1) ** 3


def mmd_squared(kernel, X, Y, rng=None, n_permutations=0):
    """Unbiased MMD² on all pairs, for the observed split and then for random ones."""
    Z, n, m = np.vstack([X, Y]).astype(float), len(X), len(Y)
    K, signs = kernel(Z, Z), np.arange(n + m) >= n
    np.fill_diagonal(K, 0)
    B = np.array([signs, *(rng.permutation(signs) for _ in range(n_permutations))], float).T
    to_b = K @ B
    within, between = (B * to_b).sum(0), ((1 - B) * to_b).sum(0)
    rest = K.sum() - within - 2 * between
    return within / (m * (m - 1)) - 2 * between / (m * n) + rest / (n * (n - 1))


def mmd_pvalue(kernel, X, Y, rng):
    values = mmd_squared(kernel, X, Y, rng, 199)
    return np.mean(values >= values[0])


def fid(X, Y):
    A, B = (np.cov(Z.T) for Z in (X, Y))
    values, vectors = np.linalg.eigh(A)
    root = vectors * np.sqrt(values.clip(0))
    cross = np.sqrt(np.linalg.eigvalsh(root.T @ B @ root).clip(0)).sum()
    return ((X.mean(0) - Y.mean(0)) ** 2).sum() + A.trace() + B.trace() - 2 * cross


def reloaded(reference):
    with tempfile.TemporaryDirectory() as folder:
        kwnb.save(reference, Path(folder, "reference.npz"))
        return kwnb.load(Path(folder, "reference.npz"))


def false_alarms(options):
    rng, text, table = np.random.default_rng(0), read(options.embeddings)["text"], {}
    for size, n_references in ((20, 100), (200, 100), (2000, 40)):
        found = {"fresh": [], "reloaded": []}
        for k in range(n_references):
            kept, *windows = disjoint(rng, len(text), 2000, *[size] * 10)
            reference = kwnb.Reference(text[kept])
            key, reference = ("reloaded", reloaded(reference)) if k % 2 else ("fresh", reference)
            found[key] += [reference.compare(text[w], n_permutations=99).pvalue <= 0.05 for w in windows]
        table[size] = {"windows each": len(found["fresh"])} | {k: np.mean(v) for k, v in found.items()}
    show("False alarms at 0.05", table)


def drifted(data, change, rng, n=1000, m=200):
    """A reference and a window of text."""
    text, topic = data["text"], data["topic"]
    kept, window = disjoint(rng, np.flatnonzero(topic != FOODS), n, m)
    if change == "new topic":
        window[:20] = rng.choice(np.flatnonzero(topic == FOODS), 20, replace=False)
    if change == "grown topic":
        window[:20] = rng.choice(np.setdiff1d(np.flatnonzero(topic == PLANTS), [*kept, *window]), 20, False)
    if change.endswith("repeated rows"):
        window[: int(change[0])] = window[-int(change[0]) :]
    centre = text.mean(axis=0)
    return text[kept], centre + (text[window] - centre) * (1.03 if change == "spread" else 1)


def power(options):
    rng, data, table, fids = np.random.default_rng(1), read(options.embeddings), {}, {}
    for change in ("none", "new topic", "grown topic", "3 repeated rows", "8 repeated rows", "spread"):
        found, fids[change] = [], []
        for _ in range(options.trials or 200):
            X, Y = drifted(data, change, rng)
            reference = kwnb.Reference(X)
            found.append(
                {"Reference": reference.compare(Y, n_permutations=199).pvalue}
                | {
                    f"MMD {k}γ": mmd_pvalue(rbf_by_product(k * reference.kernel.gamma), X, Y, rng)
                    for k in (1, 4, 16)
                }
                | {"KID": mmd_pvalue(cubic, X, Y, rng)}
            )
            fids[change].append(fid(X, Y))
        table[change] = dict((pd.DataFrame(found) <= 0.05).mean())
        table[change]["FID"] = np.mean(fids[change] > np.quantile(fids["none"], 0.95))
    show("Power at 0.05", table)


def rows(options):
    """Each topic in turn is a tenth of a window but not in the reference, and then the other way round."""
    rng, data, table = np.random.default_rng(2), read(options.embeddings), {}
    for name, label, kinds in (
        ("text", "topic", [8, 13, 15, 26, 27]),
        ("image", "clothing", range(1, 10, 2)),
    ):
        Z, found = data[name], {"new": [], "missing": []}
        for kind in np.repeat(kinds, 6):
            usual, special = np.flatnonzero(data[label] != kind), np.flatnonzero(data[label] == kind)
            for case, n, m in (("new", 0, 50), ("missing", 200, 0)):
                X, Y = (
                    Z[np.append(*pair)]
                    for pair in zip(disjoint(rng, special, n, m), disjoint(rng, usual, 2000 - n, 500 - m))
                )
                result = kwnb.Reference(X).compare(Y)
                ours = result.by_point["score"] if case == "new" else result.missing
                judged, others = (Y, X) if case == "new" else (X, Y)
                far = NearestNeighbors(n_neighbors=5).fit(others).kneighbors(judged)[0].mean(axis=1)
                truth = np.arange(len(judged)) < n + m
                found[case].append(
                    [
                        figure
                        for scores in (ours.to_numpy(), far)
                        for figure in (truth[np.argsort(-scores)[:20]].mean(), roc_auc_score(truth, scores))
                    ]
                )
        for case, figures in found.items():
            names = ["top 20", "AUROC", "kNN top 20", "kNN AUROC"]
            table[f"{name}, {case}"] = dict(zip(names, np.mean(figures, axis=0)))
    show("Finding the rows", table)


def errors(options):
    """Model a lacks two of the ten classes, and b lacks one. The truth is the mean of all trials."""
    rng, data, table = np.random.default_rng(3), read(options.embeddings), {}
    for name, label, lost in (("image", "clothing", [1, 7]), ("text", "topic", [PLANTS, ANIMALS])):
        Z, kernel = data[name], kwnb.RBF.from_data(data[name][:2000])
        pools = [np.flatnonzero(~np.isin(data[label], lost[:k])) for k in (0, 2, 1)]
        for n, m in ((64, 64), (1000, 100), (300, 300), (1000, 1000), (4000, 2000)):
            found = []
            for _ in range(options.trials or 400):
                # With replacement, so that the draws are independent although the pool is finite.
                real, clean, a, b = (
                    Z[rng.choice(pools[k], size)] for k, size in zip([0, 0, 1, 2], [n, m, m, m])
                )
                ranking = kwnb.Reference(real, kernel=kernel).rank({"clean": clean, "a": a, "b": b})
                frame, gap = (
                    ranking.to_frame()[["squared", "standard_error", "low", "high"]],
                    ranking.difference("a", "b"),
                )
                found.append(
                    [frame.loc["clean"], frame.loc["a"], [gap.squared, gap.standard_error, *gap.interval()]]
                )
            value, error, low, high = np.transpose(found, (2, 0, 1))
            truth, cases = value.mean(axis=0) * [0, 1, 1], ["clean", "a", "a − b"]
            table[f"{name}, {n} and {m}"] = dict(
                zip([f"ratio {c}" for c in cases], error.mean(axis=0) / value.std(axis=0, ddof=1))
            ) | dict(zip([f"cover {c}" for c in cases], ((low < truth) & (truth < high)).mean(axis=0)))
            table[f"{name}, {n} and {m}"] |= {
                "a > b": np.mean(value[:, 2] > 0),
                "shown": np.mean(low[:, 2] > 0),
            }
    show("Standard errors and intervals", table)


def generated(data, fault, rows, rng):
    """What a model with this fault might give, made from real images."""
    Z, clothing = data["image"], data["clothing"]
    if fault == "a class is missing":
        return Z[rows[clothing[rows] != 6][:1000]]
    if fault == "300 distinct images":
        return Z[rng.choice(rows[:300], 1000)]
    if fault == "5% nearer the class's mean":
        means = np.array([Z[clothing == k].mean(axis=0) for k in range(10)])
        return 0.95 * Z[rows[:1000]] + 0.05 * means[clothing[rows[:1000]]]
    if fault == "blur":
        return rng.choice(data["blurred"], 1000, replace=False)
    return Z[rows[: 300 if fault == "none, 300 images" else 1000]]


def models(options):
    rng, data, found = np.random.default_rng(4), read(options.embeddings), []
    faults = [
        "none",
        "none, 300 images",
        "a class is missing",
        "300 distinct images",
        "5% nearer the class's mean",
        "blur",
    ]
    kernel = kwnb.RBF.from_data(data["image"][:2000])
    for _ in range(options.trials or 40):
        real, *pools = disjoint(rng, len(data["image"]), 2000, *[1300] * len(faults))
        X = data["image"][real]
        batches = {fault: generated(data, fault, pool, rng) for fault, pool in zip(faults, pools)}
        table = kwnb.Reference(X, kernel=kernel).rank(batches).to_frame()
        for fault, Y in batches.items():
            values = {
                "estimate": table.loc[fault, "squared"],
                "FID": fid(X, Y),
                "KID": mmd_squared(cubic, X, Y)[0],
            }
            values |= {
                f"MMD {k}γ": mmd_squared(rbf_by_product(k * kernel.gamma), X, Y)[0] for k in (1, 4, 16)
            }
            found.append({"fault": fault} | values)
    by_fault = pd.DataFrame(found).groupby("fault", sort=False)
    gaps = (by_fault.mean() - by_fault.mean().loc["none"]) / by_fault.std().loc["none"]
    show("Standard deviations from a clean model", gaps.T)


if __name__ == "__main__":
    cohorts.run(__doc__, false_alarms, power, rows, errors, models)
