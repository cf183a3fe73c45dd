"""The figures on the manual's page on studies, beside plain baselines. PERMANOVA is scikit-bio's."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from skbio.stats.distance import DistanceMatrix, permanova
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies.test_group_tests import UNEQUAL, cohort_of, study

import kwnb

from . import cohorts, hipc
from .hipc_figures import across_labs


def pvalues(cohort, by, adjust=None):
    """kwnb's, and PERMANOVA's on the plain distances and on the features' means."""
    means, groups = pdist([cohort.points(name).mean(axis=0) for name in cohort]), cohort.samples[by].tolist()
    matrices = map(DistanceMatrix, (cohort.pairwise("gaussian").condensed, means))
    theirs = [permanova(matrix, groups, permutations=199, seed=0)["p-value"] for matrix in matrices]
    return [cohort.test(by, adjust=adjust, n_permutations=199).pvalue, *theirs]


def simulations(_):
    rng, ill = np.random.default_rng(0), np.arange(16) < 7

    def unequal(donors):
        return pvalues(cohort_of(study(rng, UNEQUAL, donors=donors, small=UNEQUAL < 100)), "small")

    def changed(change, adjust=None):
        table = study(rng, rng.integers(80, 160, 16), donors=0.1, ill=ill, age=rng.normal(50 + 12 * ill, 8))
        return pvalues(cohort_of(table.assign(u=change(table))), "ill", adjust)

    cases = {
        "5 of 30 against 11 of 300": lambda: unequal(0.0),
        "the same, donors differ": lambda: unequal(0.2),
        "confounded by age": lambda: changed(lambda t: t["u"] + 0.04 * t["age"], "age"),
        "shift": lambda: changed(lambda t: t["u"] + 0.25 * t["ill"]),
        "correlation": lambda: changed(lambda t: t["u"].mask(t["ill"], 0.3 * t["v"] + 0.91**0.5 * t["u"])),
    }
    for name, trial in cases.items():
        print(name, (np.array([trial() for _ in range(200)]) <= 0.05).mean(axis=0), flush=True)
    tables = (study(rng, UNEQUAL, small=UNEQUAL < 100) for _ in range(300))
    rows = [cohort_of(table, True).test("small", n_permutations=199).by_population for table in tables]
    print(
        "any population flagged",
        np.mean([(row[["adjusted", "share_adjusted"]] <= 0.05).any() for row in rows], 0),
    )


def stimulation(options):
    cells = cohorts.bcrxl(options.bcrxl)
    cohort = cohorts.paired(cells)
    result, b_cells = (
        cohort.test("condition", within="donor", population=name) for name in (None, "IgM CD20")
    )
    print(result, result.by_population.round(3).to_string(), b_cells.by_feature.head(3), sep="\n")
    print("unpaired: kwnb, PERMANOVA on distances, on means", pvalues(cohort, "condition"))
    means = cells.groupby(["condition", "population", "file"], observed=True)[list(cohort.features)].mean()
    gaps = means.loc["BCR-XL"].groupby(level=0).mean() - means.loc["Reference"].groupby(level=0).mean()
    print(
        "shifts of the means",
        (gaps**2).sum(axis=1).nlargest(2),
        gaps.loc["IgM CD20"].abs().nlargest(2),
        sep="\n",
    )


def kidney_function(options):
    _, samples, healthy = cohorts.kidney(options.kidney)
    folds, means = StratifiedKFold(5, shuffle=True, random_state=0), [X.mean(axis=0) for X in samples]
    for first, X in ((kwnb.Atlas(scale="standard"), samples), (StandardScaler(), means)):
        scores = cross_val_score(
            make_pipeline(first, LogisticRegression()), X, healthy, scoring="roc_auc", cv=folds
        )
        print(
            type(first).__name__, f"AUC {scores.mean():.3f}, folds {scores.min():.2f} to {scores.max():.2f}"
        )


def first_order(_):
    rng, kernel = np.random.default_rng(0), kwnb.RBF(0.25)
    X, Y = rng.normal(size=(200_000, 2)), rng.normal([0.2, 0], 1.1, (200_000, 2))
    atlas = kwnb.Atlas(kernel=kernel).fit([X, Y])
    exact = kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kernel, tol=1e-8) for Z in (X, Y))) ** 2
    print(f"atlas {atlas.squared_distances()[0, 1]:.5f}, exact {exact:.5f}")
    for n, repeats in ((100, 2000), (2000, 200)):
        found = atlas.squared_distances([rng.normal([0.2, 0], 1.1, (n, 2)) for _ in range(repeats)])[:, 0]
        print(f"batches of {n}: {found.mean():.4f} ± {found.std() / repeats**0.5:.4f}")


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
    cohorts.run(__doc__, simulations, stimulation, kidney_function, first_order, flags)
