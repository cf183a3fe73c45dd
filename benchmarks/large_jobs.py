"""The time and memory of large jobs, and what a second thread gains. Run it on an idle machine."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_moons

import kwnb

from . import data, workloads
from .common import size
from .counts import group_test
from .speed import conditional_means
from .timing import large_job


def distance():
    for name, samples in workloads.planes(size(1_000_000, 100)):
        large_job(name, partial(workloads.from_arrays, 10, *samples))


def estimate():
    for name, pair in workloads.embedding_pairs(n := size(100_000, 130), n, size(256, 8), shift=0.05):
        large_job(name, partial(kwnb.estimate, *pair))


def table_test():
    X, Y = map(workloads.mixed_table, size([200_000, 40_000], [200, 40]))
    large_job("mixed columns, with the summary", lambda: kwnb.two_sample_test(X, Y).summary())


def labelled_test():
    def by_component(statistic, gamma, X, labels_x, Y, labels_y):
        settings = {"kernel": kwnb.RBF(gamma), "statistic": statistic, "n_permutations": size(999, 19)}
        return kwnb.two_sample_test(X, Y, labels_x, labels_y, **settings).by_component

    for name, pair in workloads.cell_pairs(n := size(1000, 30), n, hipc_sample=1):
        for statistic in (None, "mixture"):
            large_job(f"{name}, {statistic=}", partial(by_component, statistic, *pair))


def paired_test(cells):
    return data.paired_cohort(cells).test("condition", within="donor", n_permutations=size(999, 19))


def study():
    """The larger study is ten copies of the smaller, with normal noise of SD 0.1 added."""
    for name, cells in workloads.paired_studies(size(2500, 20)):
        more = pd.concat([cells] * size(10, 1), ignore_index=True)
        markers = more.select_dtypes(float).columns
        more[markers] += np.random.default_rng(0).normal(0, 0.1, (len(more), len(markers)))
        for table in size([cells, more], [more]):
            large_job(f"{name}, {len(table):,} cells", lambda table=table: paired_test(table).to_frame())
        # A result keeps its `by_point`, so each run takes a copy of one that has none yet.
        result = paired_test(more)
        large_job(f"{name}, by_point", lambda result=result: replace(result).by_point)


def counts():
    cells = workloads.transcriptome(*size((60_000, 15_000), (320, 300)))
    large_job("simulated counts", lambda: group_test(cells, paired=True).to_frame())


def labelled_pairs():
    def pairwise(cells, debiased):
        return data.paired_cohort(cells).pairwise(debiased=debiased)

    for debiased, n in ((False, size(None, 20)), (True, size(2500, 20))):
        for name, cells in workloads.paired_studies(n):
            cells = size(cells, cells[cells["file"] < 3])
            large_job(f"{name}, {len(cells):,} cells, {debiased=}", partial(pairwise, cells, debiased))


def small_samples():
    def pairwise(table):
        return kwnb.Cohort(table, sample="patient", scale="standard").pairwise()

    def atlas(samples):
        return kwnb.Atlas(scale="standard").fit(samples).transform(samples)

    for name, table in workloads.small_samples():
        large_job(f"{name}, all pairs", partial(pairwise, table))
        samples = [rows.drop(columns="patient").to_numpy() for _, rows in table.groupby("patient")]
        large_job(f"{name}, an atlas", partial(atlas, samples))


def barycenter():
    n, m = size((50, 500), (3, 10))
    for name in ("normal samples", "skewed samples"):
        rng = np.random.default_rng(0)
        points = rng.normal(size=(n, m, 2)) if name == "normal samples" else rng.gamma(2, 0.5**0.5, (n, m, 2))
        samples = points * rng.uniform(0.8, 1.2, (n, 1, 2)) + rng.normal(0, 0.3, (n, 1, 2))
        gaussians = [kwnb.Gaussian.from_samples(X, kernel=kwnb.RBF(0.5)) for X in samples]
        large_job(name, partial(kwnb.barycenter, gaussians))


def fitting():
    model = kwnb.KernelGaussianMixture(2, kernel=kwnb.RBF(5), random_state=0)
    for name, make in (("circles", partial(make_circles, factor=0.3)), ("moons", make_moons)):
        large_job(name, partial(model.fit, make(size(100_000, 60), noise=0.05, random_state=0)[0]))


def conditional():
    for name, pairs in workloads.regressions(size(200_000, 200)):
        large_job(name, partial(conditional_means, *pairs))


PARTS = [
    distance,
    estimate,
    table_test,
    labelled_test,
    study,
    counts,
    labelled_pairs,
    small_samples,
    barycenter,
    fitting,
    conditional,
]
