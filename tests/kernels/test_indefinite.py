"""A kernel that is not positive semi-definite is an error, from every function."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import kwnb


class Sigmoid(kwnb.Kernel):
    def __call__(self, X, Y=None):
        return np.tanh(X @ (X if Y is None else Y).T - 1)

    def diag(self, X):
        return np.tanh((X**2).sum(axis=1) - 1)


def cohort(X, Y, k):
    table = pd.DataFrame(np.vstack([X, Y]), columns=["u", "v"]).assign(s=np.repeat([0, 1], len(X)))
    return kwnb.Cohort(table, sample="s", kernel=k).pairwise()


CALLS = {
    "Gaussian": lambda X, Y, k: kwnb.Gaussian.from_samples(X, kernel=k),
    "kept Gaussian": lambda X, Y, k: kwnb.Gaussian.from_samples(X, kernel=k, tol=0),
    "Mixture": lambda X, Y, k: kwnb.Mixture.from_samples(X, X[:, 0] > 0, kernel=k),
    "two_sample_test": lambda X, Y, k: kwnb.two_sample_test(X, Y, kernel=k, n_permutations=9),
    "mmd test": lambda X, Y, k: kwnb.two_sample_test(X, Y, kernel=k, statistic="mmd", n_permutations=9),
    "mmd": lambda X, Y, k: kwnb.mmd(kwnb.Embedding(X, kernel=k), kwnb.Embedding(Y, kernel=k)),
    "conditional": lambda X, Y, k: kwnb.ConditionalEmbedding(X, Y, kernel_x=k).given(X[0]),
    "fitting": lambda X, Y, k: kwnb.KernelGaussianMixture(2, kernel=k).fit(X),
    "cluster_pooled": lambda X, Y, k: kwnb.cluster_pooled(X, Y, n_clusters=2, kernel=k),
    "subsampling_study": lambda X, Y, k: kwnb.subsampling_study(X, Y, sizes=[10], n_repeats=2, kernel=k),
    "Cohort": cohort,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("n, shift", [(20, 0), (300, 0), (300, 2)])
def test_the_sigmoid_kernel_is_refused(name, n, shift):
    X, Y = np.random.default_rng(0).normal(shift, size=(2, n, 2))
    with pytest.raises(ValueError, match=r"Sigmoid\(\) is not positive semi-definite"):
        CALLS[name](X, Y, Sigmoid())


@pytest.mark.parametrize(
    "profile, evidence",
    [
        (lambda X, Y: np.exp(-(cdist(X, Y) ** 2.3)), "eigenvalue|residual"),
        (lambda X, Y: np.maximum(1 - cdist(X, Y) / 2, 0), "eigenvalue|residual"),  # valid only on the line
        (lambda X, Y: np.exp(-cdist(X, Y) * (1 + 0.01 * (X[:, :1] > Y[:, 0]))), r"k\(x, y\) − k\(y, x\)"),
    ],
)
def test_milder_faults_are_found_too(profile, evidence):
    methods = {"__call__": lambda _, X, Y: profile(X, Y), "diag": lambda _, X: np.ones(len(X))}
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.raises(ValueError, match=evidence):
        kwnb.Gaussian.from_samples(X, kernel=type("Faulty", (kwnb.Kernel,), methods)())
