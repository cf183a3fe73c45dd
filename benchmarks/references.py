"""A `Reference` on embedded texts and images, beside MMD, KID and FID.

There are 40,000 texts and 20,000 images, with 384 features each. The method's constants were chosen on
other draws than these.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

import kwnb
from tests.oracles import rbf_by_product

from . import data
from .common import mean_of, show, size, trials

PLANTS, FOODS, ANIMALS = 20, 13, 5  # WordNet's numbers for these topics


def disjoint(rng, rows, *sizes):
    return np.split(rng.choice(rows, sum(sizes), replace=False), np.cumsum(sizes)[:-1])


def cubic(A, B):
    """KID's kernel."""
    return (A @ B.T / A.shape[1] + 1) ** 3


def baseline_kernels(gamma):
    return {f"MMD {k}γ": rbf_by_product(k * gamma) for k in (1, 4, 16)} | {"KID": cubic}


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


def false_alarms():
    """Ten windows of texts against each reference. Every other reference is first saved and loaded."""
    rng, text, rates = np.random.default_rng(0), data.arrays("embeddings")["text"], {}
    for m, n_pairs in size([(20, 50), (200, 50), (2000, 20)], [(20, 1)]):
        alarms = {"new": [], "loaded": []}
        for kind in [*alarms] * len(trials(n_pairs)):
            kept, *windows = disjoint(rng, len(text), size(2000, 130), *[m] * size(10, 1))
            reference = kwnb.Reference(text[kept])
            if kind == "loaded":
                reference = reloaded(reference)
            alarms[kind] += [reference.compare(text[w], n_permutations=99).pvalue <= 0.05 for w in windows]
        rates[f"windows of {m}"] = mean_of(alarms)
    show("False alarms at 0.05", rates)


def drifted(rng, change):
    """A reference and a window of texts."""
    text, topic = (data.arrays("embeddings")[key] for key in ("text", "topic"))
    kept, window = disjoint(rng, np.flatnonzero(topic != FOODS), *size((1000, 200), (130, 30)))
    if change == "new topic":
        window[:20] = rng.choice(np.flatnonzero(topic == FOODS), 20, replace=False)
    if change == "grown topic":
        unused = np.setdiff1d(np.flatnonzero(topic == PLANTS), [*kept, *window])
        window[:20] = rng.choice(unused, 20, replace=False)
    if change.endswith("repeated rows"):
        window[: int(change[0])] = window[-int(change[0]) :]
    centre = text.mean(axis=0)
    return text[kept], centre + (text[window] - centre) * (1.03 if change == "spread" else 1)


def power():
    """FID has no test, so its threshold is the 95th percentile of the trials without drift."""
    rng, rates, fids = np.random.default_rng(1), {}, {}
    for change in ("none", "new topic", "grown topic", "3 repeated rows", "8 repeated rows", "spread"):
        pvalues, fids[change] = [], []
        for _ in trials(200):
            X, Y = drifted(rng, change)
            reference = kwnb.Reference(X)
            kernels = baseline_kernels(reference.kernel.gamma)
            pvalues.append(
                {"kwnb": reference.compare(Y, n_permutations=199).pvalue}
                | {name: mmd_pvalue(kernel, X, Y, rng) for name, kernel in kernels.items()}
            )
            fids[change].append(fid(X, Y))
        rates[change] = (pd.DataFrame(pvalues) <= 0.05).mean()
        rates[change]["FID"] = np.mean(fids[change] > np.quantile(fids["none"], 0.95))
    show("Power at 0.05", rates)


def top_rows(X, Y, case, n_special):
    """How many of the 20 highest scores belong to the special rows, which come first in their sample.

    The baseline scores a row by its mean distance to the five nearest rows of the other sample.
    """
    result = kwnb.Reference(X).compare(Y)
    ours, judged, others = (result.by_point["score"], Y, X) if case == "new" else (result.missing, X, Y)
    far = NearestNeighbors(n_neighbors=5).fit(others).kneighbors(judged)[0].mean(axis=1)
    scores = {"kwnb": ours.to_numpy(), "nearest neighbours": far}
    return {method: np.mean(np.argsort(-score)[:20] < n_special) for method, score in scores.items()}


def rows():
    """Each of five kinds in turn is a tenth of a window but not in the reference, or the other way round."""
    rng, file, table = np.random.default_rng(2), data.arrays("embeddings"), {}
    n, m = size((2000, 500), (130, 40))
    for name, label, kinds in (
        ("text", "topic", [8, 13, 15, 26, 27]),
        ("image", "clothing", [1, 3, 5, 7, 9]),
    ):
        found = {"new": [], "missing": []}
        for kind in np.repeat(size(kinds, kinds[:1]), len(trials(6))):
            usual, special = np.flatnonzero(file[label] != kind), np.flatnonzero(file[label] == kind)
            for case, in_x, in_y in (("new", 0, m // 10), ("missing", n // 10, 0)):
                sides = zip(disjoint(rng, special, in_x, in_y), disjoint(rng, usual, n - in_x, m - in_y))
                X, Y = (file[name][np.append(*side)] for side in sides)
                found[case].append(top_rows(X, Y, case, in_x + in_y))
        table |= {f"{name}, {case}": mean_of(figures) for case, figures in found.items()}
    show("Right among the top 20", table)


def ranked_intervals(kernel, real, faultless, a, b):
    """The estimate and its interval: for a faultless model, for model a, and for a − b."""
    ranking = kwnb.Reference(real, kernel=kernel).rank({"faultless": faultless, "a": a, "b": b})
    frame, gap = ranking.to_frame()[["squared", "low", "high"]], ranking.difference("a", "b")
    return [frame.loc["faultless"], frame.loc["a"], [gap.squared, *gap.interval()]]


def intervals():
    """Model a lacks two classes or topics, and b lacks one. Their true values are the means of all trials."""
    rng, file, table = np.random.default_rng(3), data.arrays("embeddings"), {}
    for name, label, lost in (("image", "clothing", [1, 7]), ("text", "topic", [PLANTS, ANIMALS])):
        Z, kernel = file[name], kwnb.RBF.from_data(file[name][:2000])
        pools = [np.flatnonzero(~np.isin(file[label], lost[:k])) for k in (0, 0, 2, 1)]
        for n, m in size([(64, 64), (1000, 100), (300, 300), (1000, 1000), (4000, 2000)], [(64, 64)]):
            # With replacement, so that the draws are independent although the pool is finite.
            draws = ([Z[rng.choice(*pair)] for pair in zip(pools, [n, m, m, m])] for _ in trials(400))
            value, low, high = np.transpose([ranked_intervals(kernel, *draw) for draw in draws], (2, 0, 1))
            truth = value.mean(axis=0) * [0, 1, 1]
            covered = ((low < truth) & (truth < high)).mean(axis=0)
            row = dict(zip(["covers faultless", "covers a", "covers a − b"], covered))
            table[f"{name}, {n} and {m}"] = row | {"b is shown to be better": np.mean(low[:, 2] > 0)}
    show("95% intervals", table)


FAULTS = ["none", "none, but few images", "a class is missing", "repeats", "narrow classes", "blur"]


def generated(rng, fault, rows, n):
    """The n images that a model with this fault might give, made from these real ones."""
    Z, clothing, blurred = (data.arrays("embeddings")[key] for key in ("image", "clothing", "blurred"))
    few = size(300, 64)
    if fault == "a class is missing":
        return Z[rows[clothing[rows] != 6][:n]]
    if fault == "repeats":
        return Z[rng.choice(rows[:few], n)]
    if fault == "narrow classes":
        means = np.array([Z[clothing == k].mean(axis=0) for k in range(10)])
        return 0.95 * Z[rows[:n]] + 0.05 * means[clothing[rows[:n]]]
    if fault == "blur":  # by 0.4 pixels
        return rng.choice(blurred, n, replace=False)
    return Z[rows[: n if fault == "none" else few]]


def models():
    rng, images, found = np.random.default_rng(4), data.arrays("embeddings")["image"], []
    kernel, n = kwnb.RBF.from_data(images[:2000]), size(1000, 70)
    for _ in trials(40):
        real, *pools = disjoint(rng, len(images), 2 * n, *[13 * n // 10] * len(FAULTS))
        X, batches = (
            images[real],
            {fault: generated(rng, fault, pool, n) for fault, pool in zip(FAULTS, pools)},
        )
        ours = kwnb.Reference(X, kernel=kernel).rank(batches).to_frame()["squared"]
        for fault, Y in batches.items():
            mmds = {name: mmd_squared(k, X, Y)[0] for name, k in baseline_kernels(kernel.gamma).items()}
            found.append({"fault": fault, "kwnb": ours[fault], **mmds, "FID": fid(X, Y)})
    by_fault = pd.DataFrame(found).groupby("fault", sort=False)
    gaps = (by_fault.mean() - by_fault.mean().loc["none"]) / by_fault.std().loc["none"]
    show("Standard deviations from a faultless model", gaps, digits=1)


PARTS = [power, false_alarms, rows, models, intervals]
