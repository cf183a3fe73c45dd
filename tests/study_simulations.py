"""Simulated studies with known answers, and the pseudobulk analysis that a user would otherwise run."""

from string import ascii_lowercase

import numpy as np
import pandas as pd
from scipy import stats

import kwnb

FEATURES = list("uvwxyz")
COVARIATES = ["ill", "treated", "donor", "site"]
GATES = ["B", "NK", "T"]


def simulate(rng, sheet, sizes=None, between=0.2, draw=None, n_features=6, proportions=(0.25, 0.25, 0.5)):
    """A table of cells for each row of `sheet`. `between` is the standard deviation of the samples' means."""
    sheet = pd.DataFrame(sheet)
    sizes = rng.integers(100, 400, len(sheet)) if sizes is None else sizes
    file = np.repeat(np.arange(len(sheet)), sizes)
    odds = proportions * rng.lognormal(0, np.reshape(between, (-1, 1)), (len(sheet), len(proportions)))
    gate = (rng.random((len(file), 1)) > (odds.cumsum(1) / odds.sum(1, keepdims=True))[file]).sum(axis=1)
    offsets = np.reshape(between, (-1, 1, 1)) * rng.normal(size=(len(sheet), len(proportions), n_features))
    X = (draw or rng.normal)(size=(len(file), n_features)) + offsets[file, gate]
    X[:, -1] += 4 * gate
    cells = pd.DataFrame(X, columns=FEATURES[:n_features]).assign(file=file, gate=np.array(GATES)[gate])
    return cells.join(sheet, on="file")


def long_table(*samples, **columns):
    """Stack arrays into one table, whose samples are called a, b, c and so on."""
    files = np.repeat(list(ascii_lowercase)[: len(samples)], [len(x) for x in samples])
    return pd.DataFrame(np.vstack(samples)).add_prefix("x").assign(file=files, **columns)


def cohort_of(table, labelled=True, **options):
    """Read a table or an AnnData whose samples are in "file", and whose populations are in "gate".

    Beside any of `FEATURES`, all other columns are covariates. Without those, `Cohort` chooses the features.
    """
    columns = list(getattr(table, "obs", table))
    features = [key for key in FEATURES if key in columns]
    others = [key for key in columns if key not in [*features, "file", "gate"]]
    defaults = {
        "sample": "file",
        "label": "gate" if labelled else None,
        "features": features or None,
        "covariates": [key for key in others if features or key in COVARIATES],
    }
    return kwnb.Cohort(table, **defaults | options)


def pseudobulk(table, by, features=FEATURES, within=None):
    """Bonferroni's p-values for t-tests on each population's per-sample means, paired by `within`."""
    means = table.groupby(["gate", "file"], observed=True)[[*features]].mean()
    sheet, found = table.groupby("file").first(), {}
    for gate, rows in means.groupby(level=0, observed=True):
        Y, known = rows.to_numpy(), sheet.loc[rows.index.get_level_values(1)]
        others = pd.get_dummies(known[within]) if within else np.ones(len(Y))
        X = np.column_stack([known[by], others]).astype(float)
        inverse, df = np.linalg.pinv(X), len(Y) - np.linalg.matrix_rank(X)
        errors = np.sqrt(((Y - X @ inverse @ Y) ** 2).sum(axis=0) / df * (inverse[0] ** 2).sum())
        found[gate] = 2 * stats.t.sf(abs(inverse[0] @ Y) / errors, df).min()
    return pd.Series(found) * len(found) * len(features)


ILL = np.arange(16) < 8
FEW = np.arange(16) < 5


def _donors(rng, table, size, key="donor"):
    """Move all the cells of each donor together."""
    codes = pd.factorize(table[key])[0]
    table[FEATURES] += rng.normal(0, size, (codes.max() + 1, len(FEATURES)))[codes]
    return table


def _repeated(rng):
    donor = np.repeat(np.arange(12), rng.integers(1, 5, 12))
    table = simulate(rng, {"donor": donor, "ill": donor < 5}, rng.integers(60, 200, len(donor)), 0.1)
    return _donors(rng, table, 0.4), {"unit": "donor"}


def _interaction(rng):
    donor = np.arange(14).repeat(2)
    sheet = {"donor": donor, "ill": [False, True] * 14, "sex": np.where(donor < 6, "f", "m")}
    table = _donors(rng, simulate(rng, sheet, rng.integers(60, 250, 28), 0.15), 0.5)
    table = table.assign(u=table["u"] + table["ill"], v=table["v"] + (table["sex"] == "f"))
    return table, {"within": "donor", "interaction": "sex"}


def _age(curve, ranges=((40, 60), (20, 80))):
    def draw(rng):
        ill = np.arange(24) < 12
        age = np.where(ill, rng.uniform(*ranges[0], 24), rng.uniform(*ranges[1], 24))
        table = simulate(rng, {"ill": ill, "age": age}, rng.integers(80, 250, 24), 0.1)
        table[["u", "v"]] += curve((table[["age"]].to_numpy() - 50) / 15)
        return table, {"adjust": "age"}

    return draw


def _lacking(rng):
    table = simulate(rng, {"ill": ILL})
    lacks = rng.permutation(16) < 5
    table.loc[lacks[table["file"]] & (table["gate"] == "B"), "gate"] = "T"
    return table, {}


def _heavy_tailed_triplets(rng):
    """Both the cells and the samples' means follow t₃."""
    table = simulate(rng, {"ill": np.arange(6) < 3}, between=0.1, draw=lambda size: rng.standard_t(3, size))
    table[FEATURES] += 0.2 * rng.standard_t(3, (6, 3, 6))[table["file"], pd.factorize(table["gate"])[0]]
    return table, {}


def _incomplete_pairs(rng):
    sheet = {
        "donor": np.r_[np.tile(np.arange(5), 2), 5:13],
        "ill": np.repeat([False, True] * 2, [5, 5, 3, 5]),
    }
    return _donors(rng, simulate(rng, sheet, between=0.1), 0.5), {"within": "donor"}


# Each gives a table in which `ill` does nothing, and the further arguments of its test.
NULLS = {
    "8 samples against 8": lambda rng: (simulate(rng, {"ill": ILL}), {}),
    "5 samples of 30 cells against 11 of 300": lambda rng: (
        simulate(rng, {"ill": FEW}, np.where(FEW, 30, 300), 0),
        {},
    ),
    "the same, with differences between donors": lambda rng: (
        simulate(rng, {"ill": FEW}, np.where(FEW, 30, 300)),
        {},
    ),
    "the same, with a population of 2%": lambda rng: (
        simulate(rng, {"ill": FEW}, np.where(FEW, 30, 300), 0.1, proportions=(0.02, 0.38, 0.6)),
        {},
    ),
    "heavy tails (t₃), 60 cells against 300": lambda rng: (
        simulate(rng, {"ill": FEW}, np.where(FEW, 60, 300), draw=lambda size: rng.standard_t(3, size)),
        {},
    ),
    "8 pairs, 60 cells against 300": lambda rng: (
        _donors(rng, simulate(rng, {"ill": ILL, "donor": np.arange(16) % 8}, np.where(ILL, 60, 300)), 1),
        {"within": "donor"},
    ),
    "1 to 4 samples from each of 12 donors, with `unit`": _repeated,
    "three groups of 4, 5 and 7": lambda rng: (simulate(rng, {"ill": np.repeat(list("abc"), [4, 5, 7])}), {}),
    "no interaction, but both main effects": _interaction,
    "a population that 5 of 16 samples lack": _lacking,
    "ages 40–60 against 20–80, linear effect": _age(lambda x: x),
    "ages 45–80 against 20–65, linear effect": _age(lambda x: x, ((45, 80), (20, 65))),
    "ages 40–60 against 20–80, quadratic effect": _age(lambda x: x**2 / 2),
    "ages 40–60 against 20–80, exponential effect": _age(lambda x: np.exp(x) / 2),
    "log-normal, 5 samples of 10 cells against 11 of 300": lambda rng: (
        simulate(rng, {"ill": FEW}, np.where(FEW, 10, 300), 0, rng.lognormal, proportions=[1.0]),
        {},
    ),
    "5 donors vary three times as much as the other 11": lambda rng: (
        simulate(rng, {"ill": FEW}, between=np.where(FEW, 0.6, 0.2)),
        {},
    ),
    "3 samples against 3": lambda rng: (simulate(rng, {"ill": np.arange(6) < 3}), {}),
    "the same, with heavy tails (t₃) in cells and in samples": _heavy_tailed_triplets,
    "2 pairs": lambda rng: (
        _donors(rng, simulate(rng, {"ill": [False, True] * 2, "donor": list("aabb")}), 1),
        {"within": "donor"},
    ),
    "5 pairs and 8 lone samples": _incomplete_pairs,
    "ages 40–60 against 20–80, an effect that peaks at 50": _age(lambda x: np.exp(-(x**2))),
}


def planted(rng, table, change, size, features=FEATURES, gate="B"):
    """Change one population of the `ill` samples, by `size` of its cells' standard deviations."""
    table, own = table.copy(), (table["gate"] == gate).to_numpy()
    centres = table[own].groupby("file")[features].transform("mean").to_numpy()
    residuals = table.loc[own, features].to_numpy() - centres
    sd, ill = residuals.std(axis=0), table.loc[own, "ill"].to_numpy(float)
    j, k = rng.choice(np.flatnonzero(sd > np.median(sd)), 2, replace=False)
    if change == "shift":
        residuals[:, j] += size * sd[j] * ill
    elif change == "diffuse":
        residuals += size * sd * ill[:, None] * rng.choice([-1, 1], len(sd))
    elif change == "spread":
        residuals[:, j] *= 1 + (size - 1) * ill
    elif change == "correlation":
        mixed = size * residuals[:, k] / sd[k] + np.sqrt(1 - size**2) * residuals[:, j] / sd[j]
        residuals[:, j] = np.where(ill, mixed * sd[j] / mixed.std(), residuals[:, j])
    elif change == "subset":
        residuals[:, j] += 4 * sd[j] * ill * (rng.random(len(ill)) < size)
    table.loc[own, features] = centres + residuals
    return table
