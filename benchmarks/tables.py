"""The test of two tables, beside tests by column and a classifier."""

import numpy as np
import pandas as pd
from scipy import signal, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import kwnb

from . import data
from .common import mean_of, show, size, trials


def by_column(X, Y):
    """Kolmogorov–Smirnov for numbers and χ² for categories and gaps, with Bonferroni's correction."""
    side, pvalues = np.repeat([0, 1], [len(X), len(Y)]), []
    for key, column in pd.concat([X, Y], ignore_index=True).items():
        if column.dtype.kind in "iuf":
            pvalues.append(stats.ks_2samp(X[key].dropna(), Y[key].dropna(), method="asymp").pvalue)
            column = column.isna()
        levels = column.astype(object).fillna("missing")
        levels = levels.where(levels.map(levels.value_counts()) >= 10, "rare")  # or χ² would not hold
        if levels.nunique() > 1:
            pvalues.append(stats.chi2_contingency(pd.crosstab(side, levels)).pvalue)
    return min(pvalues) * len(pvalues)


def by_classifier(X, Y, rng):
    """Boosted trees learn the samples apart on half of the rows, and a rank test judges them on the rest."""
    Z, side = pd.concat([X, Y], ignore_index=True), np.repeat([0, 1], [len(X), len(Y)])
    Z = Z.astype({key: "category" for key in Z if Z[key].dtype.kind not in "iuf"})
    train = rng.random(len(Z)) < 0.5
    model = HistGradientBoostingClassifier(
        max_iter=size(50, 2), min_samples_leaf=10, categorical_features="from_dtype"
    )
    with threadpool_limits(1, "openmp"):
        scores = model.fit(Z[train], side[train]).decision_function(Z[~train])
    return stats.mannwhitneyu(
        scores[side[~train] == 1], scores[side[~train] == 0], alternative="greater"
    ).pvalue


def baseline_alarms(X, Y, rng):
    return {"by column": by_column(X, Y) <= 0.05, "classifier": by_classifier(X, Y, rng) <= 0.05}


def changed(rng, column, kind, amount):
    n = len(column)
    match kind:
        case "shifted by":
            return column + amount
        case "multiplied by":
            return column * amount
        case "ten rows multiplied by":
            return column * np.where(np.arange(n) < 10, amount, 1)
        case "fraction shuffled":
            m = int(amount * n)
            return column.iloc[np.append(rng.permutation(m), np.arange(m, n))].set_axis(column.index)
        case "more missing, in %":
            rows = np.flatnonzero(column.notna())[: n * amount // 100]
            return column.mask(np.isin(np.arange(n), rows))
        case "more of a level, in %":
            level, percent = amount
            rows = np.flatnonzero(column != level)[: n * percent // 100]
            return column.mask(np.isin(np.arange(n), rows), level)


# For each table, the column that is changed, the kind of change, and its amount.
CHANGES = {
    "adult": [
        ("age", "shifted by", 2),
        ("race", "more of a level, in %", ("Black", 5)),
        ("occupation", "more missing, in %", 5),
        ("sex", "fraction shuffled", 1),
        ("age", "ten rows multiplied by", 1000),
    ],
    "flights": [
        ("arr_delay", "shifted by", 4),
        ("carrier", "more of a level, in %", ("US", 4)),
        ("air_time", "more missing, in %", 4),
        ("air_time", "fraction shuffled", 0.2),
        ("origin", "fraction shuffled", 1),
        ("distance", "ten rows multiplied by", 1000),
    ],
    "beijing": [
        ("pm2.5", "multiplied by", 1.2),
        ("cbwd", "more of a level, in %", ("NE", 7)),
        ("DEWP", "fraction shuffled", 0.2),
    ],
    "diamonds": [
        ("depth", "shifted by", 0.2),
        ("color", "more of a level, in %", ("J", 6)),
        ("table", "more missing, in %", 2),
        ("price", "fraction shuffled", 0.1),
        ("clarity", "fraction shuffled", 1),
        ("carat", "ten rows multiplied by", 100),
    ],
}


def power_trial(rng, name, key, kind, amount):
    n, m = size((1000, 500), (70, 40))
    rows = data.table(name).sample(n + m, random_state=rng)
    X, Y = rows[:n], rows[n:]
    if key:
        Y = Y.assign(**{key: changed(rng, Y[key], kind, amount)})
    result = kwnb.Reference(X).compare(Y, n_permutations=size(999, 19))
    alarm = result.pvalue <= 0.05
    first = result.by_feature.index[0] == key
    return {"kwnb": alarm, **baseline_alarms(X, Y, rng), "kwnb ranks it first": first if alarm else np.nan}


def power():
    """One column of the second table is changed.

    A broken relation involves two columns or more, and kwnb may rank the other one first. With the diamonds'
    clarity shuffled it always does, since the clearest sign is that price can no longer be predicted.
    """
    rng, rows = np.random.default_rng(0), {}
    for name, changes in CHANGES.items():
        for change in [("", "none", ""), *changes]:
            rows[name, *map(str, change)] = mean_of(power_trial(rng, name, *change) for _ in trials(100))
    show("Power at 0.05", rows)
    table = pd.DataFrame(rows).T.drop("none", level=2).rename({"multiplied by": "shifted by"}, level=2)
    show("Means by the kind of change", dict(table.groupby(level=2).mean().T) | {"all": table.mean()})


def series(rng, memory, n):
    """Five AR(1) columns, in which `memory` is the correlation between neighbouring rows."""
    noise = rng.normal(size=(n + 500, 5)) * np.sqrt(1 - memory**2)
    return pd.DataFrame(signal.lfilter([1], [1, -memory], noise, axis=0)[500:]).add_prefix("x")


def users(rng, sizes):
    user = np.arange(len(sizes)).repeat(sizes)
    rows = rng.normal(size=(len(sizes), 5))[user] + rng.normal(size=(len(user), 5))
    return pd.DataFrame(rows).add_prefix("x").assign(user=user + rng.integers(10**9))


def dependent_cases(rng):
    """Each draws a reference and a batch with no change, and gives the reference's options."""
    n, m = size((2000, 200), (280, 40))

    def split(table, last, **settings):
        return table[:-last], table[-last:], settings

    def unnamed_users():
        return split(users(rng, [10] * ((n + m) // 10)).drop(columns="user"), m)

    def named_users(each):
        pair = users(rng, [10] * (n // 10)), users(rng, [each] * (m // each))
        return *(rows.sample(frac=1, random_state=rng) for rows in pair), {"unit": "user"}

    def by_class():
        classes = (np.sort(rng.integers(5, size=length)) for length in (n, m))
        return *(pd.DataFrame(rng.normal(k[:, None], 1, (len(k), 5))).add_prefix("x") for k in classes), {}

    def random_days():
        table, (before, after) = data.table("beijing"), size((120, 14), (8, 2))
        starts = 24 * rng.choice(len(table) // 24, before + after, replace=False)
        return split(table.iloc[(starts[:, None] + np.arange(24)).ravel()], after * 24)

    memories = size([0, 0.1, 0.3, 0.8, 0.9, 0.98], [0.8])
    return {
        **{f"AR(1) at {r}": lambda r=r: split(series(rng, r, n + m), m) for r in memories},
        "AR(1) at 0.8, 500 a side": lambda: split(series(rng, 0.8, n // 2), n // 4),
        "AR(1) at 0.8, a quarter of it kept": lambda: split(series(rng, 0.8, 4 * n + m), m, n_points=n),
        "ten adjacent rows a user": unnamed_users,
        "the same shuffled, with unit": lambda: named_users(10),
        "the same, but two rows a user in the batch": lambda: named_users(2),
        "sorted by a hidden class": by_class,
        "Beijing, in whole days": random_days,
    }


def dependence():
    """False alarms where rows depend on each other, and the power to find one column moved by its SD."""
    rng, rows, n_permutations = np.random.default_rng(0), {}, size(999, 19)
    for name, draw in dependent_cases(rng).items():
        found = []
        for trial in trials(300):
            X, Y, settings = draw()
            reference = kwnb.Reference(X, **settings)
            found.append({"kwnb": reference.compare(Y, n_permutations=n_permutations).pvalue <= 0.05})
            if trial < 100:  # the baselines fail too plainly to need more
                key = "PRES" if "PRES" in X else "x0"
                moved = Y.assign(**{key: Y[key] + X[key].std()})
                pvalue = reference.compare(moved, n_permutations=n_permutations).pvalue
                x, y = (table.drop(columns="user", errors="ignore") for table in (X, Y))
                found[-1] |= baseline_alarms(x, y, rng) | {"kwnb finds 1 SD": pvalue <= 0.05}
        rows[name] = mean_of(found)
    show("False alarms at 0.05", rows)


def false_alarms():
    """Independent rows of each table, at several sizes of the reference and the batch."""
    rng, sizes = np.random.default_rng(0), size([(100, 100), (1000, 500), (3000, 20)], [(70, 20)])

    def alarm(name, n, m):
        rows = data.table(name).sample(n + m, random_state=rng)
        return kwnb.Reference(rows[:n]).compare(rows[n:], n_permutations=199).pvalue <= 0.05

    rates = {
        name: {f"{n} and {m}": np.mean([alarm(name, n, m) for _ in trials(300)]) for n, m in sizes}
        for name in CHANGES
    }
    show("False alarms at 0.05", rates)


PARTS = [power, dependence, false_alarms]
