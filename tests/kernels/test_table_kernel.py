import dataclasses
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles import gaussian_squared, mixture_squared, rbf
from samples import orders
from scipy import stats
from scipy.spatial.distance import pdist

import kwnb
from kwnb import Gaussian, Mixture, TableKernel
from kwnb._inputs import level_codes

X, Y = (orders(np.random.default_rng(seed), n) for seed, n in ((0, 300), (1, 200)))
KERNEL = TableKernel.from_data(X, Y)


def by_hand(table):
    numbers = table[["price", "weight"]]
    scores = stats.norm.ppf((numbers.rank() - 0.5) / numbers.count())
    levels = pd.get_dummies(table[["paid by", "store", "gift"]].astype(object), dummy_na=True)
    return np.hstack([np.nan_to_num(scores), numbers.isna() * np.sqrt(2), levels.astype(float)])


def test_it_is_the_rbf_kernel_on_normal_scores_and_indicators():
    pooled = pd.concat([X, Y])
    encoded = by_hand(pooled)
    assert KERNEL.gamma == pytest.approx(1 / np.median(pdist(encoded, "sqeuclidean")), rel=0.02)
    inner = (abs(encoded[:, :2]) < stats.norm.isf(4 / 480)).all(
        axis=1
    )  # past the end knots it is a straight line
    assert abs(KERNEL(pooled[inner]) - rbf(KERNEL.gamma)(encoded[inner], encoded[inner])).mean() < 0.003
    assert KERNEL.diag(X).tolist() == [1] * len(X)


def through_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv(index=False, **options)), **options).astype(
        {"store": "category"}
    )


SAME = {
    "units": lambda t: t.assign(price=t["price"] * 1e-9, weight=t["weight"] * 1e3 + 1e6),
    "column order": lambda t: t.iloc[:, ::-1],
    "nullable dtypes": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object).assign(store=t["store"]),
    "categoricals": lambda t: t.astype({"paid by": "category", "gift": "category"}),
    "blanks for gaps": lambda t: t.assign(**{"paid by": t["paid by"].fillna(" ")}),
    "infinity for gaps": lambda t: t.fillna({"weight": np.inf}),
    "durations": lambda t: t.assign(weight=pd.to_timedelta(t["weight"], "D")),
    "a semicolon file": lambda t: through_csv(t, sep=";", decimal=","),
    "polars": lambda t: pytest.importorskip("polars").from_pandas(
        t.assign(store=[f"s{k}" for k in t["store"]])
    ),
    "columns that are not features": lambda t: t.assign(
        id=np.arange(len(t)),
        day=pd.date_range("2024-01-01", periods=len(t)),
        when=pd.date_range("2024-01-01", periods=len(t), freq="h").strftime("%d/%m/%Y %H:%M"),
        remark=[f"order no. {x}" for x in t["price"]],
        unused=np.nan,
    ),
}


@pytest.mark.parametrize("change", SAME)
def test_the_form_of_a_table_does_not_matter(change):
    x, y = SAME[change](X), SAME[change](Y)
    np.testing.assert_allclose(TableKernel.from_data(x, y)(x, y), KERNEL(X, Y), atol=1e-7)


def test_each_column_that_is_left_out_has_its_reason():
    x, y = map(SAME["columns that are not features"], (X, Y))
    x, y = (
        x.assign(time=np.sqrt(x["id"]), rank=np.sqrt(x["id"])),
        y.assign(time=20 + np.sqrt(y["id"]), rank=np.sqrt(y["id"])),
    )
    assert TableKernel.from_data(x.sample(frac=1, random_state=0)).left_out["id"] == "a running id"
    assert TableKernel.from_data(x, y).left_out == {
        "id": "a running id",
        "day": "dates",
        "when": "dates",
        "remark": "free text or ids",
        "unused": "empty",
        "time": "only rises or falls, like a time stamp",
    }


def test_new_levels_rare_levels_and_far_values():
    table = pd.DataFrame({"town": pd.Categorical(np.repeat(np.arange(40), np.arange(40, 0, -1))), "x": 0.0})
    kernel = TableKernel.from_data(table)
    rows = pd.DataFrame({"town": [0, 31, 32, 39, 99, None], "x": 0.0})  # no longer a Categorical
    same = np.array([0, 1, 2, 2, 2, 3])
    assert np.allclose(kernel(rows), np.where(same[:, None] == same, 1, np.exp(-2 * kernel.gamma)))
    row = X.dropna()[:1]
    values = [
        KERNEL(row, row.assign(weight=w)).item() for w in X["weight"].max() + np.array([0, 1, 3, 1e300])
    ]
    assert values[0] > values[1] > values[2] > values[3] == 0


@pytest.mark.parametrize(
    "column, message",
    [
        (lambda t: t["price"].round(1).astype(str).str.replace(".", ","), "looks like numbers"),
        (lambda t: t["price"].map("${:,.2f}".format), "looks like numbers"),
        (lambda t: t["price"].map("{:.0f} %".format), "looks like numbers"),
        (lambda t: t["price"].astype(object).mask(t["gift"], "n/a"), "looks like numbers .holds 'n/a'"),
        (lambda t: t["paid by"].mask(t["gift"], "Card"), "'Card', 'card'"),
        (lambda t: t["paid by"].mask(t["gift"], "card\N{NO-BREAK SPACE}"), "one spelling"),
        (lambda t: [[1]] * len(t), "lists or arrays"),
    ],
)
@pytest.mark.parametrize(
    "call", [TableKernel.from_data, kwnb.estimate, kwnb.two_sample_test, lambda x, y: kwnb.Reference(x)]
)
def test_ambiguous_text_is_an_error_that_names_the_column(call, column, message):
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        call(X.assign(odd=column), Y.assign(odd=column))


@pytest.mark.parametrize(
    "key, column, message",
    [
        ("paid by", lambda t: t["paid by"].str.upper(), "one spelling"),
        ("paid by", 3.5, "numbers in one table"),
        ("paid by", pd.Timestamp(0), "dates"),
        ("price", lambda t: t["price"].astype(str), "numbers in one table"),
        ("price", pd.Timestamp(0), "dates"),
        ("store", lambda t: t["store"].astype(str), "spacing or type"),
    ],
)
def test_a_later_table_must_agree_with_the_first(key, column, message):
    for call in (KERNEL, kwnb.Reference(X).compare):
        with pytest.raises(ValueError, match=f"'{key}'.*{message}"):
            call(Y.assign(**{key: column}))


def test_transport_agrees_with_the_gram_matrices():
    def k(A, B):
        return KERNEL(pooled.iloc[A.ravel()], pooled.iloc[B.ravel()])

    pooled, (a, b) = pd.concat([X, Y]), np.split(np.arange(500)[:, None], [300])
    first, second = (Gaussian.from_samples(t, kernel=KERNEL) for t in (X, Y.iloc[:, ::-1]))
    assert kwnb.distance(first, second) ** 2 == pytest.approx(gaussian_squared(k, a, b), rel=1e-5)
    assert first.kernel is KERNEL and np.allclose(
        first.mean_function(Y), KERNEL(X, Y).mean(axis=0), atol=1e-5
    )
    assert first.mean_function(Y.iloc[3]) == pytest.approx(first.mean_function(Y)[3])
    labels = [np.arange(len(t)) % 2 for t in (X, Y)]
    found = kwnb.transport(*(Mixture.from_samples(t, own, kernel=KERNEL) for t, own in zip((X, Y), labels)))
    assert found.distance**2 == pytest.approx(mixture_squared(k, a, labels[0], b, labels[1]), rel=1e-5)
    assert kwnb.mmd(found.a, found.b) ** 2 == pytest.approx(
        k(a, a).mean() + k(b, b).mean() - 2 * k(a, b).mean(), rel=1e-4
    )
    assert kwnb.distance(found.a, found.interpolate(0.5)) == pytest.approx(found.distance / 2, rel=1e-3)


def test_the_estimate_is_that_of_the_encoded_rows():
    found, encoded = (
        kwnb.estimate(X, Y.assign(price=3 * Y["price"])),
        by_hand(pd.concat([X, Y.assign(price=3 * Y["price"])])),
    )
    expected = kwnb.estimate(encoded[:300], encoded[300:])
    assert type(found.kernel) is TableKernel and found.interval()[0] > 0
    assert abs(found.squared - expected.squared) < found.standard_error


def test_an_embedding_and_a_cohort_take_it_on_numbers():
    x, y = (t[["price", "weight"]].dropna() for t in (X, Y))
    kernel = TableKernel.from_data(x, y)
    a, b = (Gaussian.from_samples(t, kernel=kernel) for t in (x, y))
    assert kwnb.mmd(kwnb.Embedding(x.iloc[:, ::-1], kernel=kernel), b) == pytest.approx(
        kwnb.mmd(a, b), rel=1e-4
    )
    table = pd.concat([x.assign(file=0), y.assign(file=1)])
    assert kwnb.distance(kwnb.Cohort(table, sample="file", kernel=kernel)[0], b) == pytest.approx(
        kwnb.distance(a, b)
    )
    with pytest.raises(ValueError, match="in the kernel's order: 'price', 'weight'"):
        kwnb.Cohort(table.iloc[:, ::-1], sample="file", kernel=kernel)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kernels", "mixtures", "compression", "sample_size"])
def test_the_explorers_take_a_mixed_table(name):
    facts = getattr(kwnb.widgets, f"explore_{name}")(X, Y).facts
    assert facts["kernel"].gamma == pytest.approx(KERNEL.gamma)
    if name == "kernels":
        expected = kwnb.distance(*(Gaussian.from_samples(t, kernel=KERNEL) for t in (X, Y)))
        assert facts["KW₂"] == pytest.approx(expected, rel=1e-4)


def test_a_new_kernel_can_be_called_from_several_threads_at_once():
    table = pd.DataFrame(np.random.default_rng(0).choice(list("abcdef"), (12, 6)))
    kernel = kwnb.TableKernel.from_data(table)
    points, barrier = np.column_stack([level_codes(table[k]) for k in table]), threading.Barrier(4)

    def encode(encoding):
        barrier.wait()
        return encoding(points)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(300):
            for found in pool.map(encode, [dataclasses.replace(kernel._encoding)] * 4):
                assert np.array_equal(found, kernel._encoding(points))
