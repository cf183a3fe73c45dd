"""The data that jobs are timed on. Each kind comes in two forms, so that no time rests on one lucky case."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.datasets import load_digits

import kwnb
from tests.oracles import moons_and_circles, random_cov

from . import data
from .common import size


def from_arrays(gamma, X, labels_x, Y, labels_y):
    """The whole way from two labelled samples to their squared distance, with default settings."""
    a = kwnb.Mixture.from_samples(X, labels_x, kernel=kwnb.RBF(gamma))
    return kwnb.transport(a, kwnb.Mixture.from_samples(Y, labels_y, kernel=a.kernel)).squared


def planes(n):
    """Two samples in the plane, with two labelled components each."""
    yield "moons and circles", moons_and_circles(n)
    rng = np.random.default_rng(0)
    a, b = rng.random((2, n)) < [[0.3], [0.6]]
    X, Y = rng.gamma(3, 0.15, (2, n, 2))
    X, Y = X + np.outer(a, [1, 0.5]), Y @ [[1, 0.3], [0, 1]] + np.outer(b, [-0.5, 1])
    yield "skewed clusters", (X, a.astype(int), Y, b.astype(int))


def cell_pairs(n_hipc, n_bcrxl, hipc_sample):
    """γ, and the first and one other labelled sample of a real study."""
    rng = np.random.default_rng(0)
    yield (
        "HIPC",
        (data.HIPC_GAMMA, *data.hipc_draw(rng, 0, n_hipc), *data.hipc_draw(rng, hipc_sample, n_hipc)),
    )
    files = data.bcrxl().groupby("file")
    x, y = (data.points_and_codes(files.get_group(k).sample(n_bcrxl, random_state=0)) for k in (0, 1))
    yield "BCR-XL", (kwnb.RBF.from_data(x[0], y[0]).gamma, *x, *y)


def wide_pairs(n):
    """Two samples with 64 features, which do not compress."""
    images, digits = load_digits(return_X_y=True)
    yield "digits 0–4 and 5–9", (images[digits < 5][:n], images[digits >= 5][:n])
    rng = np.random.default_rng(0)
    yield "equal log-normals", np.exp(rng.normal(size=(2, n, 12)) @ rng.normal(0, 0.1, (12, 64)))


def round_gaussians(rng, n, d):
    return rng.normal(size=(n, d)), np.array([random_cov(rng, d) for _ in range(n)])


def long_gaussians(rng, n, d):
    """Their widths fall from 1 to 0.01, and their means nearly agree."""
    factors = rng.normal(size=(n, d, d)) * np.geomspace(1, 0.01, d) / d**0.5
    return rng.normal(0, 0.1, (n, d)), factors @ factors.swapaxes(1, 2) + 1e-4 * np.eye(d)


def feature_pairs(n, d):
    """Two samples of many features. The last two forms have ill-conditioned covariances."""
    rng, axes = np.random.default_rng(0), np.arange(1, d + 1)
    mixed = (
        rng.normal(size=(n, d)) @ (rng.normal(size=(d, d)) / axes[:, None] ** power) for power in (0.6, 0.7)
    )
    yield "rectified features", [np.maximum(Z, 0) for Z in mixed]
    yield "equal normals", np.random.default_rng(0).normal(size=(2, n, d)) * np.geomspace(1, 0.05, d) + 0.4
    for name, widths in (("geometric spectrum", np.geomspace(1, 0.01, d)), ("power law", axes**-0.75)):
        rng = np.random.default_rng(0)
        yield name, rng.normal(size=(2, n, d)) * widths @ np.linalg.qr(rng.normal(size=(d, d)))[0]


def embedding_pairs(n, m, d, shift):
    """Two samples of float32 rows, such as an image model gives."""

    def normal_features(rng, rows):
        return rng.standard_normal((rows, d), np.float32)

    def ten_classes(rng, rows):
        centres = normal_features(np.random.default_rng(1), 10)[rng.integers(10, size=rows)]
        return np.maximum(centres + 0.7 * normal_features(rng, rows), 0) * np.geomspace(
            1, 0.1, d, dtype=np.float32
        )

    for draw in (normal_features, ten_classes):
        rng = np.random.default_rng(0)
        yield draw.__name__, (draw(rng, n), draw(rng, m) + shift)


def regressions(n):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, n)
    yield "uniform x", (x, np.sin(x) + 0.3 * rng.normal(size=n))
    rng = np.random.default_rng(0)
    x = rng.standard_t(5, n)
    yield "heavy-tailed x", (x, np.tanh(2 * x) + (0.1 + 0.2 * abs(x)) * rng.normal(size=n))


def mixed_table(n):
    """Six log-normal columns in different units with 2% of their values missing, and six categories."""
    rng = np.random.default_rng(n)
    numbers = pd.DataFrame(rng.lognormal(size=(n, 6)) * 10.0 ** np.arange(6)).add_prefix("amount ")
    categories = {f"kind {k}": rng.choice(list("abcdefghijkl")[:k], n) for k in (2, 3, 5, 7, 9, 12)}
    return numbers.mask(rng.random(numbers.shape) < 0.02).assign(**categories)


def paired_studies(n=None):
    """The cells of 16 samples: all of them, or n of each. BCR-XL's have 2,500."""
    yield "BCR-XL", data.bcrxl()
    cells, samples = data.hipc(), data.hipc_samples()
    cells = cells.groupby("sample").sample(n, random_state=0) if n else cells
    # A test then compares the patients within each lab.
    donor, condition = (pd.Categorical(samples[key])[cells["sample"]] for key in ("lab", "patient"))
    yield "HIPC", cells.rename(columns={"sample": "file"}).assign(donor=donor, condition=condition)


def small_samples():
    """The kidney cohort's 634 samples of 2 to 415 rows, and random HIPC cells cut into the same sizes."""
    yield "kidney", (kidney := data.kidney())
    cells = data.hipc().sample(len(kidney), random_state=0).sort_values("sample", kind="stable")
    yield "HIPC", cells.select_dtypes(float).assign(patient=np.sort(kidney["patient"]))


def transcriptome(n_cells, n_genes):
    """Counts of 8 pairs of samples and 8 cell types. A thirtieth of each cell's counts are not 0."""
    rng, step = np.random.default_rng(2026), 30
    per_cell = n_genes // step
    genes = step * np.arange(per_cell, dtype=np.int32) + rng.geometric(0.15, (n_cells, per_cell)) % step
    counts = rng.geometric(0.5, genes.size).astype(np.float32)
    X = sparse.csr_matrix((counts, genes.ravel(), per_cell * np.arange(n_cells + 1)), (n_cells, n_genes))
    columns = {"donor": "abcdefgh", "arm": "xy", "cell_type": size("ABCDEFGH", "A")}
    obs = pd.DataFrame({key: rng.choice(list(names), n_cells) for key, names in columns.items()})
    return AnnData(X, obs.rename(index=str))
