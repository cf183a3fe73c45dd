"""Whether `estimate` depends on the sizes of the samples, and whether its intervals hold."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import kwnb

from . import data
from .common import show, size, trials


def normal_estimates(rng, n, m, repeats, dimension, changed):
    """Between two normal distributions. If `changed`, one is shifted by 0.8 and is 20% wider."""
    found = []
    for _ in trials(repeats):
        Y = rng.normal(0.8 * changed / dimension**0.5, 1 + 0.2 * changed, (m, dimension))
        result = kwnb.estimate(rng.normal(size=(n, dimension)), Y, kernel=kwnb.RBF(0.5 / dimension))
        found.append([result.squared, result.standard_error, *result.interval()])
    return pd.DataFrame(found, columns=["value", "error", "low", "high"])


def summarised(found, truth):
    return {
        "mean": found["value"].mean(),
        "covered": ((found["low"] < truth) & (truth < found["high"])).mean(),
        "standard error / SD": found["error"].mean() / found["value"].std(ddof=0)
        if len(found) > 1
        else np.nan,
    }


def sizes():
    """The true value is 0 for equal distributions, and otherwise the mean at the largest size."""
    rng, rows = np.random.default_rng(0), {}
    cases = size([(200, 200, 300), (200, 3000, 100), (2000, 2000, 30), (20_000, 20_000, 4)], [(130, 130, 1)])
    for dimension in size([2, 10, 50, 256], [2]):
        found = [normal_estimates(rng, *case, dimension, changed=True) for case in cases]
        for (n, m, _), estimates in zip(cases, found):
            rows[dimension, "changed", n, m] = summarised(estimates, found[-1]["value"].mean())
        for n, m, repeats in cases[:2]:
            estimates = normal_estimates(rng, n, m, repeats, dimension, changed=False)
            rows[dimension, "equal", n, m] = summarised(estimates, 0)
    show("By the number of features and the samples' sizes", rows, digits=4)


def labelled():
    """HIPC with its gates as labels. The true value between halves of one sample is 0."""
    rng, rows = np.random.default_rng(0), {}

    def halves(n):
        X, labels = data.hipc_draw(rng, 0, 2 * n)
        return X[:n], X[n:], labels[:n], labels[n:]

    def two_samples(n):
        (X, labels_x), (Y, labels_y) = (data.hipc_draw(rng, sample, n) for sample in (0, 9))
        return X, Y, labels_x, labels_y

    for n, repeats in size([(200, 100), (1000, 200), (8000, 25)], [(60, 1)]):
        for draw in (halves, two_samples):
            values = [
                kwnb.estimate(*draw(n), kernel=kwnb.RBF(data.HIPC_GAMMA)).squared for _ in trials(repeats)
            ]
            rows[draw.__name__, n] = pd.Series(values).agg(["mean", "sem"])
    show("By the number of cells a side", rows, digits=4)


def patients():
    """The rank correlation between a patient's number of rows and mean squared distance to the others."""
    cohort = kwnb.Cohort(data.kidney(), sample="patient", scale="standard", min_points=16)
    for debiased in (False, True):
        typical = cohort.pairwise(debiased=debiased).squared.mean(axis=1)
        print(f"{len(cohort)} patients, {debiased=}: {spearmanr(typical, cohort.samples['points'])[0]:.2f}")


PARTS = [sizes, labelled, patients]
