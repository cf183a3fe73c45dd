"""`Cohort.test`, beside t-tests on per-sample means (pseudobulk) with Bonferroni's correction.

The simulations are those of the tests, in `tests/study_simulations.py`. Most have 16 samples of 100 to 400
cells, in three populations and six features, and the samples' means vary by 0.2 of the cells' SD.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from ot.gmm import gmm_ot_loss
from scipy import stats
from scipy.spatial.distance import squareform

import kwnb
from tests.study_simulations import FEATURES, ILL, NULLS, cohort_of, planted, pseudobulk, simulate

from . import data
from .common import mean_of, show, size, trials
from .populations import for_pot

SEED = 2026  # the method's constants were chosen on other draws
T_CELLS = "CD4 CD3"  # the population that is changed in BCR-XL


def found_by_each(table, features, gate, **design):
    """Whether each method finds a change in the state of this population, at an adjusted 5%."""
    covariates = ["ill", *design.values()]
    cohort = kwnb.Cohort(table, sample="file", label="gate", features=features, covariates=covariates)
    ours = cohort.test("ill", n_permutations=size(499, 19), **design).by_population["adjusted"]
    theirs = pseudobulk(table, "ill", features, **design)
    return {"kwnb": ours[gate] <= 0.05, "pseudobulk": theirs[gate] <= 0.05}


def simulated_power():
    rng, rates = np.random.default_rng(SEED), {}
    changes = [("shift", 0.45), ("diffuse", 0.22), ("spread", 1.3), ("correlation", 0.8), ("subset", 0.08)]
    for change in size(changes, changes[:1]):
        tables = (planted(rng, simulate(rng, {"ill": ILL}), *change) for _ in trials(100))
        rates[change] = mean_of(found_by_each(table, FEATURES, "B") for table in tables)
    show("Power", rates)


def unstimulated_cells():
    """BCR-XL with the stimulation's mean effect on each population taken out, and its markers."""
    cells = data.bcrxl().rename(columns={"population": "gate"})
    markers = list(cells.select_dtypes(float))
    overall, by_condition = (
        cells.groupby(keys, observed=True)[markers].transform("mean")
        for keys in ("gate", ["gate", "condition"])
    )
    cells[markers] += overall - by_condition
    return cells, markers


def random_groups(rng, cells, n):
    """n cells of each sample, with 4 random samples of each condition in each group."""
    table = cells.groupby("file").sample(size(n, 40), random_state=rng)
    files = table.groupby("condition", observed=True)["file"].unique()
    ill = np.concatenate([rng.permutation(own)[:4] for own in files])
    return table.assign(ill=table["file"].isin(ill)).reset_index(drop=True)


def bcrxl_power():
    """Both methods compare the groups within each condition."""
    rng, (cells, markers), rates = np.random.default_rng(SEED), unstimulated_cells(), {}
    changes = [
        ("shift", 0),
        ("shift", 0.5),
        ("diffuse", 0.2),
        ("spread", 1.6),
        ("correlation", 0.9),
        ("subset", 0.1),
    ]
    for change in size(changes, changes[:1]):
        tables = (planted(rng, random_groups(rng, cells, 600), *change, markers, T_CELLS) for _ in trials(60))
        rates[change] = mean_of(
            found_by_each(table, markers, T_CELLS, within="condition") for table in tables
        )
    show("Power", rates)


def false_alarms():
    """Any finding at an adjusted 5%, and how often the 95% intervals of each kind hold the true 0."""
    rates = {}
    for k, name in enumerate(size(NULLS, list(NULLS)[:1])):
        rng, found = np.random.default_rng([SEED, k]), []
        for table, design in (NULLS[name](rng) for _ in trials(300)):
            result = cohort_of(table).test("ill", n_permutations=199, **design)
            rows = result.to_frame()
            covered = ((rows["low"] <= 0) & (rows["high"] >= 0)).groupby(rows["kind"]).mean()
            found.append({"false alarms": result.pvalue <= 0.05, **covered})
        rates[name] = mean_of(found)
    show("False alarms, and the coverage of intervals", rates)


def named_populations(rng, n_populations, fold):
    """Whether each method names the first population, which grows by this factor, and whether any other."""
    odds = rng.lognormal(0, 0.2, (16, n_populations)) * rng.lognormal(0, 0.7, n_populations)
    odds[ILL, 0] *= fold
    counts = rng.multinomial(rng.integers(300, 1500, 16), odds / odds.sum(axis=1, keepdims=True))
    file, gate = np.divmod(np.arange(counts.size).repeat(counts.ravel()), n_populations)
    cells = pd.DataFrame({"file": file, "gate": gate, "ill": ILL[file]})
    result = kwnb.Cohort(cells, sample="file", label="gate", covariates="ill").test("ill")
    ours = result.by_population["share_adjusted"].to_numpy() <= 0.05
    t_tests = stats.ttest_ind(*np.split(counts / counts.sum(axis=1, keepdims=True), 2))
    theirs = t_tests.pvalue * n_populations <= 0.05
    return {
        "kwnb": ours[0],
        "t-tests": theirs[0],
        "other: kwnb": ours[1:].any(),
        "other: t-tests": theirs[1:].any(),
    }


def abundance():
    rng, cases = (
        np.random.default_rng(SEED),
        size([(3, 5), (5, 1), (5, 2), (5, 5), (10, 2), (10, 5)], [(5, 2)]),
    )
    rates = {case: mean_of(named_populations(rng, *case) for _ in trials(300)) for case in cases}
    show("How often it is named, by the number of populations and its growth", rates)


def called_cells(table, features):
    cohort = kwnb.Cohort(table, sample="file", features=features, covariates="ill")
    return cohort.test("ill", n_permutations=size(199, 19)).by_point["qvalue"] <= 0.1


def by_point():
    """A fifth of one population's cells move by 4 SD in one feature, in one group; or nothing changes."""
    rng, (cells, markers) = np.random.default_rng(SEED), unstimulated_cells()

    def found(table, features, gate):
        changed = planted(rng, table, "subset", 0.2, features, gate)
        moved = (abs(changed[features] - table[features]) > 1e-6).any(axis=1)
        called = called_cells(changed, features)
        elsewhere = (called & (table["gate"] != gate)).sum() / max(called.sum(), 1)
        return {"moved cells found": called[moved].mean(), "discoveries in other populations": elsewhere}

    simulated = (
        simulate(rng, {"ill": ILL}, rng.integers(*size((300, 900), (30, 90)), 16)) for _ in trials(30)
    )
    rows = {
        "simulated": mean_of(found(table, FEATURES, "T") for table in simulated),
        "BCR-XL": mean_of(found(random_groups(rng, cells, 600), markers, T_CELLS) for _ in trials(30)),
    }
    show("At q ≤ 0.1", rows)

    alarms = {
        name: [called_cells(NULLS[name](rng)[0], FEATURES).any() for _ in trials(100)]
        for name in list(NULLS)[: size(3, 1)]
    }
    alarms["BCR-XL"] = [called_cells(random_groups(rng, cells, 300), markers).any() for _ in trials(100)]
    show("With no change", {name: {"any discovery": np.mean(values)} for name, values in alarms.items()})


def stimulation():
    print(data.paired_cohort(data.bcrxl()).test("condition", within="donor").summary())


def neighbours():
    """Whether each HIPC sample's nearest one from another lab is the same patient.

    The ratio is the distance to the nearest wrong patient over that to the nearest right one.
    """
    cohort, linear, rows = data.hipc_cohort(), data.hipc_cohort(kernel=kwnb.Linear()), {}
    same_lab, same_patient = (
        np.equal.outer(*[column.to_numpy()] * 2) for _, column in data.hipc_samples().items()
    )
    by_pot = [gmm_ot_loss(*for_pot(linear[i], linear[j])) ** 0.5 for i, j in combinations(linear, 2)]
    matrices = {
        "kwnb": cohort.pairwise().values,
        "MMD": cohort.pairwise("mmd").values,
        "POT": squareform(by_pot),
    }
    for method, values in matrices.items():
        right, wrong = (
            np.where(mask & ~same_lab, values, np.inf).min(axis=1) for mask in (same_patient, ~same_patient)
        )
        ratios = wrong / right
        rows[method] = {
            "right": np.mean(ratios > 1),
            "worst ratio": ratios.min(),
            "median": np.median(ratios),
        }
    show("The nearest sample from another lab", rows, digits=2)


PARTS = [simulated_power, bcrxl_power, false_alarms, abundance, by_point, stimulation, neighbours]
