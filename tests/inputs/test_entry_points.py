"""Every function that takes samples gives one result, whatever holds them."""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import pytest
from containers import COLUMNS, TABLES
from samples import clustered
from test_public_api import parameters, public_api, signatures

import kwnb
from kwnb import RBF, Gaussian, Linear, Mixture, widgets

MARKERS, KERNEL = ["CD4", "CD8"], RBF(0.5)
MANY = np.random.default_rng(0).normal(size=(2, 70, 2))
TAKES_SAMPLES = {"X", "Y", "x", "samples", "table", "points", "observation", "nan_policy", "batch", "batches"}


class Bare:
    """Bare arrays, whose columns are in one order."""

    def table(self, values, columns=MARKERS, reverse=False):
        return values

    def column(self, values):
        return values

    def long(self, table):
        return table

    def __init__(self):
        (x, labels_x), (y, labels_y) = (clustered(np.random.default_rng(k), 40, size=2) for k in (1, 2))
        self.X, self.Y, self.one = self.table(x), self.table(y, reverse=True), self.table(y[:1], reverse=True)
        self.out = self.table(np.sin(x) + 0.1 * y, ["u", "v"])
        self.theta = self.table(x[:, :1], ["theta"])
        self.other_out = self.table(np.cos(y), ["u", "v"], reverse=True)
        self.labels_x, self.labels_y = self.column(labels_x), self.column(np.array(["B", "T"])[labels_y])
        self.gates_y, self.weights = self.column(labels_y), self.column(np.arange(40) % 3 + 1)
        cells = pd.DataFrame(np.vstack([x, y]), columns=MARKERS)
        cells = cells.assign(file=np.arange(80) // 20, gate=["T", "B"] * 40)
        self.cells = self.long(cells)
        described = cells.assign(arm=np.repeat(["drug", "none"], 40), age=30 + cells["file"] ** 2)
        self.described = self.long(described.iloc[:-12])


class ReadOnly(Bare):
    def table(self, values, columns=MARKERS, reverse=False):
        return self.column(values)

    def column(self, values):
        values = values.copy()
        values.flags.writeable = False
        return values


class Contained(Bare):
    """Named columns, which second samples and queries have in reverse."""

    def __init__(self, container):
        self.container = container
        super().__init__()

    def table(self, values, columns=MARKERS, reverse=False):
        return self.long(pd.DataFrame(values, columns=columns).iloc[:, :: -1 if reverse else 1])

    def column(self, values):
        return COLUMNS[self.container](pd.Series(values))

    def long(self, table):
        return TABLES[self.container](table)


def gaussian(d):
    return Gaussian.from_samples(d.X, kernel=Linear(), sample_weight=d.weights)


def mixture(d):
    return Mixture.from_samples(d.X, d.labels_x, kernel=Linear(), sample_weight=d.weights)


def other_mixture(d):
    return Mixture.from_samples(d.table(np.eye(2) + 1), kernel=Linear())


def model(d):
    return kwnb.KernelGaussianMixture(2, n_init=1, n_features=2, random_state=0).fit(d.X)


def conditional(d):
    return kwnb.ConditionalEmbedding(d.X, d.out)


def cohort(d):
    return kwnb.Cohort(d.cells, sample="file", label="gate", scale="standard")


def described(d):
    found = kwnb.Cohort(d.described, sample="file", label="gate", covariates=["arm", "age"], min_points=9)
    assert found.samples["arm"].tolist() == ["drug", "drug", "none"]
    return [*found.samples["age"], *found.pairwise().condensed]


def posterior(d):
    likelihood = kwnb.ConditionalEmbedding(d.theta, d.X)
    return kwnb.kernel_bayes(kwnb.Embedding(d.theta, kernel=likelihood.kernel_x), likelihood, d.one)


def facts(explorer):
    return [value for value in explorer.facts.values() if isinstance(value, float)]


def atlas(d):
    return kwnb.Atlas(rank=4, scale="standard").fit([d.X, d.Y])


def reference(d):
    return kwnb.Reference(d.X, block_size=8)


CALLS = {
    "Reference": lambda d: reference(d).kernel.gamma,
    "Reference.compare": lambda d: [(found := reference(d).compare(d.Y)).pvalue, *found.by_point["score"]],
    "Reference.rank": lambda d: reference(d).rank({"y": d.Y}).to_frame(),
    "Atlas": lambda d: atlas(d).kernel_.gamma,
    "Atlas.fit": lambda d: atlas(d).squared_distances(),
    "Atlas.fit_transform": lambda d: np.ptp(kwnb.Atlas(rank=4).fit_transform({"x": d.X, "y": d.Y}), axis=0),
    "Atlas.squared_distances": lambda d: atlas(d).squared_distances([d.Y]),
    "Atlas.transform": lambda d: atlas(d).transform([d.Y, d.X]),
    "estimate": lambda d: kwnb.estimate(d.X, d.Y, d.labels_x, d.labels_y).squared,
    "Cohort": lambda d: [*cohort(d).pairwise().condensed, *described(d)],
    "Cohort.transform": lambda d: cohort(d).transform(d.Y),
    "ConditionalEmbedding": lambda d: conditional(d).regularization,
    "ConditionalEmbedding.given": lambda d: conditional(d).given(d.one).mean,
    "ConditionalEmbedding.given_each": lambda d: [e.mean for e in conditional(d).given_each(d.Y)],
    "ConditionalEmbedding.mean_given": lambda d: conditional(d).mean_given(d.Y),
    "CrossCovariance": lambda d: kwnb.CrossCovariance(d.X, d.out).hsic,
    "Embedding": lambda d: kwnb.Embedding(d.X, kernel=KERNEL, weights=d.weights).mean,
    "Embedding.__call__": lambda d: kwnb.CrossCovariance(d.X, d.out)(lambda x: x[:, 0])(d.other_out),
    "Gaussian.from_samples": lambda d: gaussian(d).cov,
    "Mixture.from_samples": lambda d: kwnb.distance(
        mixture(d), Mixture.from_samples(d.Y, d.labels_y, kernel=Linear())
    ),
    "Transport.map": lambda d: kwnb.transport(mixture(d), other_mixture(d)).map(d.Y),
    "KernelGaussianMixture": lambda d: model(d).kernel_.gamma,
    "KernelGaussianMixture.fit": lambda d: model(d).mixture_.weights,
    "KernelGaussianMixture.fit_predict": lambda d: model(d).fit_predict(d.X),
    "RBF.from_data": lambda d: RBF.from_data(d.X, d.Y).gamma,
    "TableKernel.from_data": lambda d: kwnb.TableKernel.from_data(d.X, d.Y).gamma,
    "TableKernel.__call__": lambda d: kwnb.TableKernel.from_data(d.X)(d.X, d.Y),
    "TableKernel.diag": lambda d: kwnb.TableKernel.from_data(d.X).diag(d.Y),
    "cluster_pooled": lambda d: kwnb.cluster_pooled(d.X, d.Y, n_clusters=3),
    "kernel_bayes": lambda d: posterior(d).mean,
    "subsampling_study": lambda d: (
        kwnb.subsampling_study(d.X, d.Y, d.labels_x, d.labels_y, n_repeats=2, random_state=0).distances
    ),
    "two_sample_test": lambda d: (
        kwnb.two_sample_test(d.X, d.Y, d.labels_x, d.gates_y, n_permutations=9, random_state=0).null
    ),
    "widgets.explore_cohort": lambda d: facts(widgets.explore_cohort(d.cells, sample="file", label="gate")),
    "widgets.explore_compression": lambda d: facts(widgets.explore_compression(d.X, d.Y)),
    "widgets.explore_kernels": lambda d: facts(widgets.explore_kernels(d.X, d.Y)),
    "widgets.explore_mixtures": lambda d: facts(widgets.explore_mixtures(d.X, d.Y, d.labels_x, d.labels_y)),
    "widgets.explore_sample_size": lambda d: facts(
        widgets.explore_sample_size(d.table(MANY[0]), d.table(MANY[1], reverse=True))
    ),
    "widgets.explore_weights": lambda d: facts(widgets.explore_weights(d.X, d.Y, d.labels_x, d.labels_y)),
}
for name, make, methods in (
    ("Gaussian", gaussian, "logpdf pdf mean_function variance_function"),
    ("Mixture", mixture, "logpdf pdf mean_function variance_function"),
    ("KernelGaussianMixture", model, "predict predict_proba score bic"),
):
    for method in methods.split():
        CALLS[f"{name}.{method}"] = lambda d, make=make, method=method: getattr(make(d), method)(d.Y)
for kernel in (KERNEL, Linear(), kwnb.Laplace(1), kwnb.Matern(1.5, 1), kwnb.Polynomial(2, 1, 1)):
    CALLS[f"{type(kernel).__name__}.__call__"] = lambda d, kernel=kernel: kernel(d.X, d.Y)
    CALLS[f"{type(kernel).__name__}.diag"] = lambda d, kernel=kernel: kernel.diag(d.X)


def test_no_function_that_takes_samples_is_left_out():
    takers = {
        path.removeprefix("kwnb.")
        for path, text in signatures(public_api()).items()
        if text and TAKES_SAMPLES & {parameter.name for parameter in parameters(text)}
    }
    assert inspect.isabstract(kwnb.Kernel)
    on_tensors = {"torch.loss", "torch.Loss.forward", "torch.estimate"}
    assert takers - {"Kernel.__call__", "Kernel.diag"} - on_tensors == set(CALLS)


@cache
def expected(call):
    return np.asarray(CALLS[call](Bare()), float)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::kwnb.AccuracyWarning")  # some queries lie far from so few points
@pytest.mark.filterwarnings("ignore:Left out 1 sample")
@pytest.mark.parametrize("container", [*TABLES, "read-only"])
@pytest.mark.parametrize("call", CALLS)
def test_every_container_gives_the_result_of_bare_arrays(call, container):
    found = np.asarray(CALLS[call](ReadOnly() if container == "read-only" else Contained(container)), float)
    assert found.size and found.shape == expected(call).shape and np.isfinite(found).all()
    np.testing.assert_allclose(found, expected(call), rtol=1e-9, atol=1e-12)
