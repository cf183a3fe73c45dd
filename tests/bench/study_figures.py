"""The figures on the manual's page on studies, beside pseudobulk t-tests with Bonferroni's correction."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from study_simulations import FEATURES, ILL, NULLS, cohort_of, planted, pseudobulk, simulate

import kwnb

from . import cohorts, hipc
from .hipc_figures import across_labs

SEED = 2026  # the method's constants were chosen on other draws


def false_alarms(options):
    """Any finding at an adjusted 5%; and how often the 95% intervals of each kind hold the true 0."""
    for k, (name, draw) in enumerate(NULLS.items()):
        rng, alarms, warned, covered = np.random.default_rng([SEED, k]), [], [], []
        for _ in range(options.trials or 300):
            table, design = draw(rng)
            with warnings.catch_warnings(record=True, action="always") as caught:
                result = cohort_of(table).test("ill", n_permutations=199, **design)
            rows = result.to_frame()
            alarms.append(result.pvalue <= 0.05)
            warned.append(bool(caught))
            covered.append(((rows["low"] <= 0) & (rows["high"] >= 0)).groupby(rows["kind"]).mean())
        coverage = pd.DataFrame(covered).mean().round(3).to_dict()
        print(f"| {name} | {np.mean(alarms):.3f} | warned {np.mean(warned):.3f} | {coverage} |", flush=True)


def _power(name, draw, trials, features=FEATURES, gate="B", **design):
    """How often each method finds a change in the state of the population that has one."""
    found = []
    for _ in range(trials):
        table = draw()
        cohort = kwnb.Cohort(
            table, sample="file", label="gate", features=features, covariates=["ill", *design.values()]
        )
        ours = cohort.test("ill", n_permutations=499, **design).by_population["adjusted"]
        found.append([ours[gate], pseudobulk(table, "ill", features, **design)[gate]])
    print("| {} | {:.2f} | {:.2f} |".format(name, *(np.array(found) <= 0.05).mean(axis=0)), flush=True)


def simulated_power(options):
    rng, trials = np.random.default_rng(SEED), options.trials or 100
    changes = {"shift": 0.45, "diffuse": 0.22, "spread": 1.3, "correlation": 0.8, "subset": 0.08}
    for change, size in changes.items():
        _power(
            f"{change}, {size}",
            lambda c=change, s=size: planted(rng, simulate(rng, {"ill": ILL}), c, s),
            trials,
        )
    pairs, ages = {"ill": ILL, "donor": np.arange(16) % 8}, {"ill": np.linspace(-0.5, 0.5, 16)}
    _power(
        "shift, 8 pairs", lambda: planted(rng, simulate(rng, pairs), "shift", 0.55), trials, within="donor"
    )
    _power("trend", lambda: planted(rng, simulate(rng, ages), "shift", 0.7), trials)


def _reference_cells(path):
    """BCR-XL with the stimulation's mean effect on each population taken out."""
    cells = cohorts.bcrxl(path).rename(columns={"population": "gate"})
    markers = list(cells.select_dtypes(float))
    means = [
        cells.groupby(keys, observed=True)[markers].transform("mean")
        for keys in ("gate", ["gate", "condition"])
    ]
    cells[markers] += means[0] - means[1]
    return cells, markers


def _random_groups(rng, cells, size):
    """`size` cells of each sample, with 4 random samples of each condition in each group."""
    table = cells.groupby("file").sample(size, random_state=rng)
    files = table.groupby("condition", observed=True)["file"].unique()
    ill = np.concatenate([rng.permutation(own)[:4] for own in files])
    return table.assign(ill=table["file"].isin(ill)).reset_index(drop=True)


def bcrxl_power(options):
    rng, (cells, markers) = np.random.default_rng(SEED), _reference_cells(options.bcrxl)
    changes = [
        ("shift", 0),
        ("shift", 0.5),
        ("diffuse", 0.2),
        ("spread", 1.6),
        ("correlation", 0.9),
        ("subset", 0.1),
    ]
    for change, size in changes:

        def draw(change=change, size=size):
            return planted(rng, _random_groups(rng, cells, 600), change, size, markers, "CD4 CD3")

        _power(f"{change}, {size}", draw, options.trials or 60, markers, "CD4 CD3", within="condition")


def by_point(options):
    """A tenth of one population's cells move by 4 SD in one feature, in one group; or nothing changes."""
    rng, (cells, markers) = np.random.default_rng(SEED), _reference_cells(options.bcrxl)
    studies = {
        "simulated": (lambda: simulate(rng, {"ill": ILL}, rng.integers(300, 900, 16)), FEATURES, "T"),
        "BCR-XL": (lambda: _random_groups(rng, cells, 600), markers, "CD4 CD3"),
    }

    def points(table, features):
        cohort = kwnb.Cohort(table, sample="file", features=features, covariates="ill")
        return cohort.test("ill", n_permutations=199).by_point

    for name, (draw, features, gate) in studies.items():
        found = []
        for _ in range(options.trials or 30):
            table = draw()
            changed = planted(rng, table, "subset", 0.2, features, gate)
            moved = (abs(changed[features] - table[features]) > 1e-6).any(axis=1)
            scores = points(changed, features)
            called = scores["qvalue"] <= 0.1
            false = (called & (table["gate"] != gate)).sum() / max(called.sum(), 1)
            found.append([roc_auc_score(moved, scores["score"]), called[moved].mean(), false])
        print(name, "AUROC, moved cells found, discoveries in other populations", np.mean(found, axis=0))
    nulls = {name: NULLS[name] for name in list(NULLS)[:3]}
    nulls["BCR-XL"] = lambda rng: (_random_groups(rng, cells, 300), {})
    for name, draw in nulls.items():
        tables = (draw(rng)[0] for _ in range(options.trials or 100))
        least = [points(t, markers if name == "BCR-XL" else FEATURES)["qvalue"].min() for t in tables]
        print(name, "any discovery at q ≤ 0.1", np.mean(np.array(least) <= 0.1), flush=True)


def stimulation(options):
    result = cohorts.paired(cohorts.bcrxl(options.bcrxl)).test("condition", within="donor")
    print(result.summary(), result.by_population.round(3).to_string(), sep="\n")


def first_order(_):
    rng, kernel = np.random.default_rng(0), kwnb.RBF(0.25)
    X, Y = rng.normal(size=(200_000, 2)), rng.normal([0.2, 0], 1.1, (200_000, 2))
    atlas = kwnb.Atlas(kernel=kernel).fit([X, Y])
    exact = kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kernel, tol=1e-8) for Z in (X, Y))) ** 2
    print(f"atlas {atlas.squared_distances()[0, 1]:.5f}, exact {exact:.5f}")
    for n, repeats in ((100, 2000), (2000, 200)):
        found = atlas.squared_distances([rng.normal([0.2, 0], 1.1, (n, 2)) for _ in range(repeats)])[:, 0]
        print(f"batches of {n}: {found.mean():.4f} ± {found.std() / repeats**0.5:.4f}")


def clean_batches(_):
    rng = np.random.default_rng(SEED)
    for n, d in ((100, 384), (100, 50), (100, 20), (100, 10), (100, 3), (20, 20), (20, 3)):
        atlases = (kwnb.Atlas().fit(list(rng.normal(size=(8, n, d)))) for _ in range(40))
        found = np.array([atlas.squared_distances([rng.normal(size=(2000, d))]).mean() for atlas in atlases])
        print(f"| {n} × {d} | {found.mean():.5f} ± {found.std(ddof=1) / 40**0.5:.5f} |", flush=True)
    atlas = kwnb.Atlas().fit(list(rng.normal(size=(8, 200, 5))))
    for shift in (1, 1.5, 2, 3, 20):
        batch = rng.normal(shift, 1, (200, 5))
        exact = kwnb.estimate(rng.normal(size=(2000, 5)), batch, kernel=atlas.kernel_).squared
        print(f"shifted by {shift}: {atlas.squared_distances([batch]).mean():.2f}; estimate {exact:.2f}")


def flags(options):
    """How often a match is called uncertain, also with the right population taken out of the reference."""
    gated = kwnb.Cohort(hipc.load(options.hipc)[0], sample="sample", label="population", n_points=3000)
    pairs = [(k, k + 1) for k in range(0, 16, 2)]
    for cohort, chosen in (
        (cohorts.paired(cohorts.bcrxl(options.bcrxl)), pairs),
        (gated, across_labs(options.hipc)),
    ):
        tables = []
        for k, (a, b) in enumerate((cohort[i], cohort[j]) for i, j in chosen):
            table, gone = kwnb.match(a, b).to_frame(), np.arange(len(a.names)) == k % len(a.names)
            tables.append(table.assign(kind=np.where(table["match"] == table.index, "right", "wrong")))
            table = kwnb.match(a.with_weights(a.weights * ~gone), b).to_frame()
            tables.append(table[table.index == a.names[gone.argmax()]].assign(kind="absent"))
        print(pd.concat(tables).groupby("kind")["uncertain"].agg(["sum", "size"]))


if __name__ == "__main__":
    cohorts.run(
        __doc__,
        false_alarms,
        simulated_power,
        bcrxl_power,
        by_point,
        stimulation,
        first_order,
        clean_batches,
        flags,
    )
