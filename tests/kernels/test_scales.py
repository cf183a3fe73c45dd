"""Constant and dominating columns, wherever a scaling or a default kernel is chosen."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn import datasets
from sklearn.preprocessing import scale

import kwnb
from kwnb import RBF, AccuracyWarning, Cohort, ConditionalEmbedding, CrossCovariance, Linear

SECOND = np.arange(200) >= 100
NEIGHBOURS = {
    "double": (7.0, np.nextafter(7.0, 8)),
    "single": (np.float32(7), np.nextafter(np.float32(7), np.float32(8))),
    "a sum": (0.3, 0.1 + 0.2),
    "nanoseconds": (1.7e18, np.nextafter(1.7e18, np.inf)),
    "tiny": (-1e-30, np.nextafter(-1e-30, 0)),
}


def cells(first, second):
    x = np.random.default_rng(0).normal(size=200) + 0.3 * SECOND
    return pd.DataFrame({"x": x, "setting": np.where(SECOND, second, first), "donor": SECOND})


@pytest.mark.parametrize("how", ["standard", "robust"])
@pytest.mark.parametrize("case", NEIGHBOURS)
def test_a_column_that_varies_by_rounding_is_not_scaled_up(case, how):
    table = cells(*NEIGHBOURS[case])
    found, without = (Cohort(t, sample="donor", scale=how) for t in (table, table.drop(columns="setting")))
    assert found.pairwise().condensed == pytest.approx(without.pairwise().condensed, rel=1e-5)


@pytest.mark.parametrize("case", NEIGHBOURS)
@pytest.mark.parametrize("width", [0, 1000])
def test_nor_does_it_get_a_unit_of_its_own(case, width):
    table = cells(*NEIGHBOURS[case])
    X, y = table[["x", "setting"]].assign(other=width * np.cos(np.arange(200))), np.sin(table["x"]) + SECOND
    without = CrossCovariance(X[["x", "other"]], y)
    assert CrossCovariance(X, y).hsic == pytest.approx(without.hsic, rel=1e-5)
    first, second = ConditionalEmbedding(X, y).mean_given(X.iloc[[0, -1]].assign(x=0.0, other=0.0))
    assert first == pytest.approx(second, abs=1e-4)


@pytest.mark.parametrize("low, high", [(1e7, 1e7 + 1), (5e6, 5e6 + 0.5), (7, 7 + 1e-12), (0, 1e-30)])
def test_a_small_difference_that_is_real_is_kept(low, high):
    table = cells(low, high).drop(columns="x")
    with pytest.warns(UserWarning, match="constant within every sample"):  # it is kept, as the only feature
        found = Cohort(table, sample="donor", scale="standard", kernel=Linear()).pairwise()
    assert found.condensed == pytest.approx([2], rel=1e-3)


def test_a_bulk_that_varies_by_rounding_sets_no_robust_scale():
    table = cells(*NEIGHBOURS["double"])
    table.loc[:4, "setting"] = 9.0
    points = Cohort(table, sample="donor", scale="robust").points(False)
    assert points[0, 1] == pytest.approx(2 / table["setting"].std(ddof=0))


def test_rounding_sets_no_median():
    rounding = np.where(SECOND, *NEIGHBOURS["double"])
    assert RBF.from_data(np.column_stack([np.arange(200) < 10, rounding])) == RBF(1)
    with pytest.raises(ValueError, match="All rows are equal"):
        RBF.from_data(rounding)


X, Y = (
    pd.DataFrame(Z * [1, 1e4, 1], columns=["CD4", "time", "CD8"])
    for Z in np.random.default_rng(0).normal(size=(2, 60, 3))
)
LONG = pd.concat([X.assign(donor="a"), Y.assign(donor="b")])


def test_a_dominating_column_is_named_once():
    with pytest.warns(AccuracyWarning, match="from column 'time', so.*'CD4'.*TableKernel") as caught:
        RBF.from_data(X, Y)
    assert [warning.filename for warning in caught] == [__file__]


def test_many_samples_with_a_dominating_column_get_a_table_kernel():
    kernels = [
        Cohort(LONG, sample="donor").kernel,
        kwnb.Atlas(rank=4).fit([X, Y]).kernel_,
        kwnb.KernelGaussianMixture(n_init=1).fit(pd.concat([X, Y])).kernel_,
    ]
    assert kernels == [kwnb.TableKernel.from_data(X, Y)] * 3


def test_units_do_not_decide_a_study():
    rng, file = np.random.default_rng(0), np.arange(12).repeat(150)
    cells = pd.DataFrame(rng.normal(size=(1800, 3)), columns=["CD4", "time", "CD8"]).assign(
        file=file, ill=file > 5
    )
    moved = cells["ill"] & (rng.random(1800) < 0.3)
    cells["CD8"] += 3 * moved
    for units in ({"time": 1e4}, {"CD4": 1e3, "CD8": 1e-3}):
        cohort = Cohort(
            cells.assign(**{k: cells[k] * u for k, u in units.items()}), sample="file", covariates=["ill"]
        )
        result = cohort.test("ill")
        assert result.by_feature["share"]["CD8"] > 0.7 and result.by_point["score"][moved].mean() > 2
        assert result.by_feature["shift"]["CD8"] == pytest.approx(0.9 * units.get("CD8", 1), rel=0.2)
        for matrix in (cohort.pairwise(), cohort.pairwise(debiased=True)):
            assert matrix.squared[:6, 6:].mean() > matrix.squared[:6, 1:6][np.triu_indices(5)].mean() + 0.03
        assert np.ptp(np.sign(cohort.coordinates()["PCoA 1"][:6])) == 0


def test_two_samples_with_a_dominating_column_get_a_table_kernel():
    kernels = [
        kwnb.two_sample_test(X, Y, n_permutations=9).kernel,
        kwnb.subsampling_study(X, Y, sizes=[9], n_repeats=2).kernel,
        kwnb.estimate(X, Y, block_size=15).kernel,
    ]
    assert kernels == [kwnb.TableKernel.from_data(X, Y)] * 3
    assert np.array_equal(*(kwnb.cluster_pooled(X * u, Y * u, n_clusters=2) for u in (1, [1, 64, 1])))


def test_a_given_scale_or_kernel_is_kept():
    assert Cohort(LONG, sample="donor", scale="standard").points("a").std() == pytest.approx(1, abs=0.2)
    assert Cohort(LONG, sample="donor", kernel=RBF(1e-8)).kernel == RBF(1e-8)


def test_two_wide_columns_and_a_masking_outlier():
    points = np.random.default_rng(0).normal(size=(500, 3))
    with pytest.warns(AccuracyWarning, match="from columns 2, 0, so.*sees column 1"):
        RBF.from_data(points * [1e3, 1, 2e3])
    points[0, 1] = 1e7
    with pytest.warns(AccuracyWarning, match="from column 0, so"):
        RBF.from_data(points * [1e3, 1, 1])


def heavy_tails():
    rng = np.random.default_rng(0)
    return np.column_stack([rng.normal(size=900), np.exp(5 * rng.normal(size=900)), rng.random(900) < 0.01])


ORDINARY = {
    "digits": lambda: datasets.load_digits().data[:900],
    "a few digits": lambda: datasets.load_digits().data[:12],
    "z-scored digits": lambda: scale(datasets.load_digits().data[:900]),
    "z-scored heavy tails": lambda: scale(heavy_tails()),
    "iris": lambda: datasets.load_iris().data,
    "an outlier": lambda: np.vstack([X[["CD4", "CD8"]], [1e7, 0]]),
    "a constant column": lambda: X.assign(time=7.0).to_numpy(),
}


@pytest.mark.parametrize("data", ORDINARY)
def test_ordinary_data_get_the_plain_median_and_no_warning(data):
    points = ORDINARY[data]()
    squared = pdist(points, "sqeuclidean")
    assert RBF.from_data(points).gamma == pytest.approx(1 / np.median(squared[squared > 0]))


@pytest.mark.parametrize("how", ["standard", "robust"])
def test_a_cohort_names_a_change_in_a_column_that_its_scaling_removes(how):
    table = cells(0.3, 0.1 + 0.2)
    cohort, new = Cohort(table, sample="donor", scale=how), table[["setting", "x"]]
    assert not cohort.transform(new.astype(np.float32))[:, 1].any()
    with pytest.warns(AccuracyWarning, match="other values in column 'setting'"):
        assert not cohort.transform(new.assign(setting=30.0))[:, 1].any()
    exactly_constant = Cohort(cells(0.3, 0.3), sample="donor", scale=how)
    assert exactly_constant.transform(new.assign(setting=30.0))[:, 1] == pytest.approx(29.7)
