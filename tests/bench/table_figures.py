"""The figures on the manual's page on comparing two tables."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import signal, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import kwnb

from . import cohorts
from .timing import peak_megabytes, product_seconds, warm_seconds

FLIGHT_COLUMNS = [
    "month",
    "hour",
    "dep_delay",
    "arr_delay",
    "air_time",
    "distance",
    "carrier",
    "origin",
    "dest",
]


@cache
def read(name, path):
    if name == "adult":
        return pd.read_parquet(path).drop(columns="fnlwgt")
    if name == "beijing":
        return pd.read_parquet(path).drop(columns=["year", "month", "day"])
    return pd.read_csv(path, usecols=FLIGHT_COLUMNS if name == "flights" else None)


def show(title, table):
    print(f"\n{title}\n{pd.DataFrame(table).T.round(3).to_string()}", flush=True)


def by_column(X, Y):
    """Kolmogorov–Smirnov for numbers and χ² for categories and gaps, with Bonferroni's correction."""
    side, pvalues = np.repeat([0, 1], [len(X), len(Y)]), []
    for key, column in pd.concat([X, Y], ignore_index=True).items():
        if column.dtype.kind in "iuf":
            pvalues.append((stats.ks_2samp(X[key].dropna(), Y[key].dropna(), method="asymp").pvalue, key))
            column = column.isna()
        levels = column.astype(object).fillna("missing")
        levels = levels.where(levels.map(levels.value_counts()) >= 10, "rare")  # or χ² would not hold
        if levels.nunique() > 1:
            pvalues.append((stats.chi2_contingency(pd.crosstab(side, levels)).pvalue, key))
    least, key = min(pvalues)
    return least * len(pvalues), key


def by_classifier(X, Y, rng):
    """Boosted trees learn the samples apart on half of the rows, and a rank test judges them on the rest."""
    Z, side = pd.concat([X, Y], ignore_index=True), np.repeat([0, 1], [len(X), len(Y)])
    Z = Z.astype({key: "category" for key in Z if Z[key].dtype.kind not in "iuf"})
    train = rng.random(len(Z)) < 0.5
    model = HistGradientBoostingClassifier(
        max_iter=50, min_samples_leaf=10, categorical_features="from_dtype"
    )
    with threadpool_limits(1, "openmp"):
        scores = model.fit(Z[train], side[train]).decision_function(Z[~train])
    return stats.mannwhitneyu(
        scores[side[~train] == 1], scores[side[~train] == 0], alternative="greater"
    ).pvalue


def shifted(amount):
    return lambda column, rng: column + amount


def scaled(factor, n_rows=None):
    return lambda column, rng: column * np.where(np.arange(len(column)) < (n_rows or len(column)), factor, 1)


def more(level, points):
    """Give this level, or a gap for None, to so many more rows in a hundred."""

    def change(column, rng):
        others = np.flatnonzero(column.notna() if level is None else column != level)
        return column.mask(
            np.isin(np.arange(len(column)), others[: len(column) * points // 100]), level or np.nan
        )

    return change


def shuffled(fraction):
    def change(column, rng):
        n = int(fraction * len(column))
        return column.iloc[np.append(rng.permutation(n), np.arange(n, len(column)))].set_axis(column.index)

    return change


CHANGES = {
    "adult": {
        "age + 2 years": ("age", shifted(2)),
        "one race + 5 points": ("race", more("Black", 5)),
        "occupation missing + 5 points": ("occupation", more(None, 5)),
        "sex shuffled": ("sex", shuffled(1)),
        "age × 1,000 in 10 rows": ("age", scaled(1000, 10)),
    },
    "flights": {
        "arrival delay + 4 minutes": ("arr_delay", shifted(4)),
        "one carrier + 4 points": ("carrier", more("US", 4)),
        "air time missing + 4 points": ("air_time", more(None, 4)),
        "air time shuffled in a fifth": ("air_time", shuffled(0.2)),
        "origin shuffled": ("origin", shuffled(1)),
        "distance × 1,000 in 10 rows": ("distance", scaled(1000, 10)),
    },
    "beijing": {
        "pollution × 1.2": ("pm2.5", scaled(1.2)),
        "one wind direction + 7 points": ("cbwd", more("NE", 7)),
        "dew point shuffled in a fifth": ("DEWP", shuffled(0.2)),
    },
    "diamonds": {
        "depth + 0.2": ("depth", shifted(0.2)),
        "one colour + 6 points": ("color", more("J", 6)),
        "table missing + 2 points": ("table", more(None, 2)),
        "price shuffled in a tenth": ("price", shuffled(0.1)),
        "clarity shuffled": ("clarity", shuffled(1)),
        "carat × 100 in 10 rows": ("carat", scaled(100, 10)),
    },
}


def power(options):
    """A reference of 1,000 rows and a batch of 500, both drawn at random."""
    rng, table = np.random.default_rng(options.seed), {}
    for name, changes in CHANGES.items():
        if not (path := getattr(options, name)):
            continue
        for what, (key, change) in ({"none": (None, None)} | changes).items():
            found = []
            for _ in range(options.trials or 100):
                rows = read(name, path).sample(1500, random_state=rng)
                X, Y = rows[:1000], rows[1000:]
                Y = Y.assign(**{key: change(Y[key], rng)}) if key else Y
                result, (pvalue, named) = kwnb.Reference(X).compare(Y), by_column(X, Y)
                found.append(
                    {
                        "kwnb": result.pvalue <= 0.05,
                        "by column": pvalue <= 0.05,
                        "classifier": by_classifier(X, Y, rng) <= 0.05,
                        "kwnb names it": result.by_feature.index[0] == key
                        if result.pvalue <= 0.05
                        else np.nan,
                        "by column names it": named == key if pvalue <= 0.05 else np.nan,
                    }
                )
            table[f"{name}: {what}"] = pd.DataFrame(found).astype(float).mean()
    changed = pd.DataFrame({key: row for key, row in table.items() if not key.endswith("none")})
    show("Power at 0.05", table | {"mean over the changes": changed.mean(axis=1)})


def series(rng, memory, n):
    noise = rng.normal(size=(n + 500, 5)) * np.sqrt(1 - memory**2)
    return pd.DataFrame(signal.lfilter([1], [1, -memory], noise, axis=0)[500:]).add_prefix("x")


def users(rng, sizes):
    user = np.arange(len(sizes)).repeat(sizes)
    rows = rng.normal(size=(len(sizes), 5))[user] + rng.normal(size=(len(user), 5))
    return pd.DataFrame(rows).add_prefix("x").assign(user=user + rng.integers(10**9))


def dependent_cases(options):
    """Each draws a reference and a batch with no change, and gives the reference's options."""

    def split(table, m):
        return table[:-m], table[-m:], {}

    def without_users(rng):
        return split(users(rng, [10] * 220).drop(columns="user"), 200)

    def with_users(rng, m):
        pair = users(rng, [10] * 200), users(rng, [m] * (200 // m))
        return *(rows.sample(frac=1, random_state=rng) for rows in pair), {"unit": "user"}

    def days(rng):
        hours = 24 * rng.choice(len(table := read("beijing", options.beijing)) // 24, 134, replace=False)
        return split(table.iloc[(hours[:, None] + np.arange(24)).ravel()], 14 * 24)

    def by_class(rng):
        return *(
            pd.DataFrame(rng.normal(np.sort(rng.integers(5, size=n))[:, None], 1, (n, 5))).add_prefix("x")
            for n in (2000, 200)
        ), {}

    cases = {
        f"AR(1) at {r}": lambda rng, r=r: split(series(rng, r, 2200), 200)
        for r in (0, 0.1, 0.3, 0.8, 0.9, 0.98)
    }
    cases["AR(1) at 0.8, 500 a side"] = lambda rng: split(series(rng, 0.8, 1000), 500)
    cases["AR(1) at 0.8, 8,000 rows of which 2,000 are kept"] = lambda rng: (
        *split(series(rng, 0.8, 8200), 200)[:2],
        {"n_points": 2000},
    )
    cases["ten adjacent rows a user"] = without_users
    cases["the same shuffled, with unit"] = lambda rng: with_users(rng, 10)
    cases["the same, but two rows a user in the batch"] = lambda rng: with_users(rng, 2)
    cases["sorted by a hidden class"] = by_class
    return cases | ({"Beijing: 120 whole days, then 14": days} if options.beijing else {})


def dependence(options):
    rng, table = np.random.default_rng(options.seed), {}
    for name, draw in dependent_cases(options).items():
        found = []
        for trial in range(options.trials or 300):
            X, Y, settings = draw(rng)
            reference = kwnb.Reference(X, **settings)
            found.append({"kwnb": reference.compare(Y).pvalue <= 0.05})
            if trial < 100:  # the baselines fail too plainly to need more
                key = "PRES" if "PRES" in X else "x0"
                moved = reference.compare(Y.assign(**{key: Y[key] + X[key].std()}))
                x, y = (rows.drop(columns="user", errors="ignore") for rows in (X, Y))
                baselines = {
                    "by column": by_column(x, y)[0] <= 0.05,
                    "classifier": by_classifier(x, y, rng) <= 0.05,
                }
                found[-1] |= baselines | {"kwnb finds 1 SD": moved.pvalue <= 0.05}
        table[name] = pd.DataFrame(found).astype(float).mean()
    show("False alarms at 0.05", table)


def false_alarms(options):
    """Independent rows of each table, at several sizes of the reference and the batch."""
    rng, table = np.random.default_rng(options.seed), {}
    for name in filter(lambda name: getattr(options, name), CHANGES):
        for n, m in ((100, 100), (1000, 500), (3000, 20)):
            draws = (
                read(name, getattr(options, name)).sample(n + m, random_state=rng)
                for _ in range(options.trials or 300)
            )
            pvalues = np.array(
                [kwnb.Reference(rows[:n]).compare(rows[n:], n_permutations=199).pvalue for rows in draws]
            )
            table.setdefault(name, {})[f"{n} and {m}"] = np.mean(pvalues <= 0.05)
    show("False alarms at 0.05", table)


def speed(options):
    rng, table = np.random.default_rng(options.seed), {}
    census = read("adult", options.adult).drop(columns=["education_num", "income"])
    for n, m in ((20_000, 4000), (1_000_000, 100_000)):
        X, Y = (census.sample(size, replace=n > len(census), random_state=rng) for size in (n, m))
        calls = {
            "two_sample_test": lambda X=X, Y=Y: kwnb.two_sample_test(X, Y).summary(),
            "Reference": lambda X=X, Y=Y: kwnb.Reference(X).compare(Y).summary(),
            "by column": lambda X=X, Y=Y: by_column(X, Y),
            "classifier": lambda X=X, Y=Y: by_classifier(X, Y, rng),
        }
        for name, call in calls.items():
            seconds, product = warm_seconds(call, 4), product_seconds()
            table[f"{name}, {n:,} and {m:,}"] = {
                "seconds": seconds,
                "products": seconds / product,
                "MB": peak_megabytes(call),
            }
    show("From 12 raw columns to the summary", table)


if __name__ == "__main__":
    cohorts.run(__doc__, power, dependence, false_alarms, speed, files=CHANGES)
