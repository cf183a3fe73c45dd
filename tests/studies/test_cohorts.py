import pickle
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import bures_squared, gaussian_squared, mixture_squared, random_cov, rbf
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import RobustScaler, StandardScaler
from study_simulations import cohort_of

import kwnb
from kwnb import RBF, Cohort, Gaussian, Linear, Mixture, pairwise_distances

MARKERS = ["CD4", "CD8"]


def cells(sizes=(70, 60, 80, 50), seed=0):
    """Replicates of two donors, whose names alternate."""
    rng, index = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    killer = rng.random(len(index)) < 0.4
    table = pd.DataFrame(rng.normal(size=(len(index), 2)) + np.column_stack([3 * (index % 2), 4 * killer]))
    table.columns = MARKERS
    return table.assign(file=[f"s{i}" for i in index], gate=np.where(killer, "killer", "helper"))


def as_anndata(table, convert=np.array):
    obs = table[["file", "gate"]].astype("category").set_axis(table.index.astype(str))
    return anndata.AnnData(convert(table[MARKERS].to_numpy()), obs, pd.DataFrame(index=MARKERS))


@pytest.mark.parametrize("metric", ["mixture", "gaussian", "mmd"])
@pytest.mark.parametrize("kernel", [RBF(0.2), Linear()])
def test_the_matrix_matches_the_gram_matrices(metric, kernel):
    table, k = cells([40, 50] * 5), rbf(0.2) if kernel != Linear() else lambda X, Y: X @ Y.T
    squared = {
        "mixture": lambda X, x, Y, y: mixture_squared(k, X, x, Y, y),
        "gaussian": lambda X, x, Y, y: gaussian_squared(k, X, Y),
        "mmd": lambda X, x, Y, y: k(X, X).mean() + k(Y, Y).mean() - 2 * k(X, Y).mean(),
    }[metric]
    samples = [(rows[MARKERS].to_numpy(), rows["gate"].to_numpy()) for _, rows in table.groupby("file")]
    matrix = cohort_of(table, kernel=kernel).pairwise(metric)
    expected = np.sqrt([squared(*a, *b) for a, b in combinations(samples, 2)])
    np.testing.assert_allclose(matrix.condensed, expected, rtol=1e-5)
    assert np.array_equal(matrix.values, matrix.values.T) and not matrix.values.diagonal().any()


def test_the_error_bounds_what_compression_does():
    exact, rough = (cohort_of(cells(), tol=tol).pairwise() for tol in (0, 0.05))
    assert exact.error == 0
    assert 1e-4 < abs(rough.values - exact.values).max() <= rough.error


@pytest.mark.parametrize("size", [1, 2, 3, 26])
@pytest.mark.parametrize("n_jobs", [None, 1, 2])
def test_pairwise_distances_between_gaussians(size, n_jobs):
    rng = np.random.default_rng(size)
    pairs = [(rng.normal(size=3), random_cov(rng, 3)) for _ in range(size)]
    matrix = pairwise_distances((Gaussian(*pair) for pair in pairs), n_jobs=n_jobs)
    np.testing.assert_allclose(
        matrix.condensed**2, [bures_squared(*a, *b) for a, b in combinations(pairs, 2)]
    )
    assert matrix.names == tuple(range(size)) and matrix.noise_level is None
    assert matrix.plot(Figure().subplots()).images[0].get_array().shape == (size, size)


def test_pairwise_distances_names_its_items():
    items = {"z": Gaussian(0, 1), ("a", 1): Mixture([1, 1], [Gaussian(-2, 1), Gaussian(2, 1)])}
    assert pairwise_distances(items).to_frame()["z"].to_dict() == {"z": 0, ("a", 1): pytest.approx(2)}
    with pytest.raises(ValueError, match=r"items\['z'\] and items\['rbf'\] have different kernels"):
        pairwise_distances(items | {"rbf": Gaussian.from_samples([0, 1], kernel=RBF(1))})
    with pytest.raises(TypeError, match=r"items\[0\] must be a Gaussian"):
        pairwise_distances([np.ones(3)])
    with pytest.raises(ValueError, match="empty"):
        pairwise_distances([])


def test_the_matrix_goes_into_scipy_and_scikit_learn():
    matrix = cohort_of(cells()).pairwise()
    for found in (
        fcluster(linkage(matrix.condensed, "average"), 2, "maxclust"),
        AgglomerativeClustering(2, metric="precomputed", linkage="average").fit_predict(matrix.values),
        DBSCAN(matrix.noise_level, min_samples=1, metric="precomputed").fit_predict(matrix),
    ):
        assert found[0] == found[2] != found[1] == found[3]
    nearest = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(matrix.values).kneighbors()[1]
    assert nearest.ravel().tolist() == [2, 3, 0, 1]
    before = matrix.condensed
    TSNE(perplexity=2, metric="precomputed", init="random", max_iter=250, method="exact").fit(matrix)
    assert np.array_equal(matrix.condensed, before)


@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler), ("robust", RobustScaler)])
def test_one_scaling_and_one_kernel(scale, scaler):
    table = cells().assign(CD4=lambda t: 1000 * t["CD4"], constant=0.1)
    expected = scaler().fit_transform(table[[*MARKERS, "constant"]])
    cohort = cohort_of(table, scale=scale)
    np.testing.assert_allclose(np.vstack([cohort.points(name) for name in cohort]), expected, atol=1e-12)
    np.testing.assert_allclose(cohort.transform(table.iloc[:, ::-1]), expected, atol=1e-12)
    assert cohort.kernel.gamma == pytest.approx(1 / np.median(pdist(expected, "sqeuclidean")))
    assert cohort["s1"].kernel == cohort.kernel and cohort.features == ("CD4", "CD8", "constant")


@pytest.mark.parametrize("scale", ["standard", "robust", None])
@pytest.mark.parametrize(
    "compare",
    [
        kwnb.cross_distances,
        lambda a, b: kwnb.distance(a["s0"], b["s0"]),
        lambda a, b: kwnb.mmd(a["s0"], b["s0"]),
        lambda a, b: kwnb.distance(a["s0"].components[0], b["s0"].with_weights([1, 1])),
        lambda a, b: pairwise_distances([a["s0"], a["s1"], pickle.loads(pickle.dumps(b["s0"]))]),
        lambda a, b: kwnb.barycenter([a["s0"], b["s0"]]),
    ],
    ids=["cross_distances", "distance", "mmd", "parts", "pairwise_distances", "barycenter"],
)
def test_cohorts_with_different_scalings_are_not_compared(compare, scale):
    table = cells()
    first = cohort_of(table, kernel=RBF(0.3), scale="standard")
    second = cohort_of(table.assign(CD8=5 + 3 * table["CD8"]), kernel=RBF(0.3), scale=scale)
    with pytest.raises(ValueError, match="scalings differ.*one Cohort"):
        compare(first, second)


@pytest.mark.parametrize("scale", ["standard", None])
def test_cohorts_with_one_scaling_are_compared(scale):
    table = cells().assign(constant=0.1)
    first, second = (cohort_of(t, kernel=RBF(0.3), scale=scale) for t in (table, table.iloc[::-1, ::-1]))
    np.testing.assert_allclose(kwnb.cross_distances(first, second), first.pairwise(), atol=1e-4)
    rows = table.query("file == 's0'")
    outside = Mixture.from_samples(first.transform(rows), rows["gate"], kernel=RBF(0.3))
    assert kwnb.distance(first["s0"], outside) < 1e-4


def test_robust_scaling_of_a_mostly_zero_column_is_free_of_units():
    table = cells().assign(rare=lambda t: (t.index % 20 == 0) * 1.0)
    first, second = (cohort_of(table.assign(rare=table["rare"] * unit), scale="robust") for unit in (1, 1e4))
    np.testing.assert_allclose(first.points("s0"), second.points("s0"))


def test_subsamples_are_rows_of_their_sample_with_their_labels():
    table = cells()
    cohort = cohort_of(table, n_points=30)
    for name in cohort:
        kept = pd.DataFrame(cohort.points(name), columns=MARKERS).assign(file=name, gate=cohort.labels(name))
        assert len(kept.drop_duplicates().merge(table)) == 30
    assert not np.array_equal(cohort.points("s0"), cohort_of(table, n_points=30, random_state=1).points("s0"))
    assert cohort.kernel == cohort_of(table).kernel


def test_unequal_sizes_get_a_warning():
    table = cells((30, 200, 100))
    with pytest.warns(kwnb.AccuracyWarning, match=r"30 \('s0'\) to 200 \('s1'\).*n_points=30"):
        cohort_of(table)
    with pytest.warns(kwnb.AccuracyWarning, match=r"30 \('s0'\) to 40"):
        cohort_of(table, n_points=40)
    assert cohort_of(table, n_points=30).to_frame()["points"].tolist() == [30, 30, 30]


def test_noise_level_is_the_distance_between_halves():
    # Halves of n standard normal points have means whose squared gap averages 4 d / n.
    rng, n, dimension = np.random.default_rng(0), 40, 25
    table = pd.DataFrame(rng.normal(size=(30 * n, dimension))).assign(file=np.arange(30).repeat(n))
    table[0] += 100 * table["file"]
    matrix = Cohort(table.sort_values(1), sample="file", kernel=Linear()).pairwise("mmd")
    assert matrix.noise_level**2 == pytest.approx(4 * dimension / n, rel=3.3 * np.sqrt(2 / (30 * dimension)))
    assert Cohort(table.iloc[::n], sample="file", scale="standard").pairwise().noise_level is None


def test_each_sample_is_compressed_once(monkeypatch):
    from kwnb.studies import _cohort_distances

    seen, summarise = [], _cohort_distances.summarise

    def recording(kernel, table, groups, *options):
        seen.extend(group.name for group in groups)
        return summarise(kernel, table, groups, *options)

    monkeypatch.setattr(_cohort_distances, "summarise", recording)
    cohort = cohort_of(cells())
    cohort["s2"], cohort.pairwise()._repr_html_(), cohort.pairwise("mmd"), cohort._repr_html_()
    assert len(seen) == len(set(seen)) == 8


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_slow_work_shows_progress(monkeypatch, capsys, n_jobs):
    monkeypatch.setattr("kwnb._support._progress.PATIENCE", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    cohort_of(cells([20] * 12), n_jobs=n_jobs).pairwise()
    assert "Pairs" in capsys.readouterr().err


UNTIDY = {
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "columns reversed": lambda t: t.iloc[:, ::-1],
    "one index value": lambda t: t.set_axis([7] * len(t)),
    "unused label": lambda t: t.assign(gate=pd.Categorical(t["gate"], ["none", "killer", "helper"])),
    "categorical samples": lambda t: t.assign(file=pd.Categorical(t["file"], ["s3", "s1", "s2", "s0"])),
    "nullable types": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "empty rows": lambda t: t.reindex(range(-2, len(t) + 2)),
    "other units": lambda t: t.assign(CD4=1000 * t["CD4"] + 1e7),
    "AnnData": as_anndata,
    "sparse AnnData": lambda t: as_anndata(t, sparse.csr_matrix),
    "AnnData view": lambda t: as_anndata(t, sparse.csc_array)[::-1],
}


@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_tables_give_the_same_matrix(change):
    options = {"scale": "standard", "n_points": 40, "nan_policy": "omit"}
    clean, untidy = (cohort_of(table, **options).pairwise() for table in (cells(), UNTIDY[change](cells())))
    pd.testing.assert_frame_equal(untidy.to_frame(), clean.to_frame(), rtol=1e-6)
    assert untidy.noise_level == pytest.approx(clean.noise_level)


def test_anndata_features():
    table = cells()
    data, first = as_anndata(table, sparse.csr_matrix), table.query("file == 's0'")
    data.obsm["X_pca"] = 2 * table[MARKERS].to_numpy()
    data.obsm["frame"] = table[["CD8"]].set_axis(data.obs_names)
    for features, expected in (
        ("X_pca", 2 * first[MARKERS]),
        ("frame", first[["CD8"]]),
        (["CD8", "CD4"], first[["CD8", "CD4"]]),
        ("CD8", first[["CD8"]]),
    ):
        assert np.array_equal(cohort_of(data, features=features).points("s0"), expected)
    with pytest.raises(ValueError, match="'x_pca' is not among the keys of obsm.*Did you mean 'X_pca'"):
        cohort_of(data, features="x_pca")
    with pytest.raises(ValueError, match="'CD3' is not among var_names"):
        cohort_of(data, features=["CD3"])
    with pytest.raises(ValueError, match="X is None"):
        cohort_of(anndata.AnnData(obs=data.obs))


def test_a_huge_sparse_matrix_is_refused_before_it_is_made_dense():
    obs = pd.DataFrame({"file": "a"}, index=np.arange(20_000).astype(str))
    with pytest.raises(ValueError, match="3.2 GB.*obsm"):
        Cohort(anndata.AnnData(sparse.csr_matrix((20_000, 20_000)), obs), sample="file", counts=False)


def with_value(column, rows, value, dtype=object):
    table = cells().astype({column: dtype})
    table.loc[rows, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (cells(), {"sample": "File"}, "sample: column 'File' .* Did you mean 'file'"),
        (cells(), {"label": "type"}, "label: column 'type'"),
        (cells(), {"features": ["CD4", "CD3"]}, "features: column 'CD3'"),
        (cells(), {"features": []}, "features is empty"),
        (cells(), {"features": ["CD4", "CD4"]}, "more than one column called 'CD4'"),
        (cells(), {"label": None}, r"'gate' is not numeric: row 0 \(sample 's0'\)"),
        (cells().iloc[:0], {}, "empty"),
        (with_value("CD8", 75, "1,5"), {}, r"'CD8' is not numeric: row 75 \(sample 's1'\) holds '1,5'"),
        (with_value("CD8", 75, "low", str), {}, r"row 75 \(sample 's1'\) holds 'low'"),
        (with_value("CD8", 75, np.nan), {}, r"'CD8' .* row 75 \(sample 's1'\).*omit"),
        (with_value("CD4", 259, np.inf), {}, r"'CD4' .* row 259 \(sample 's3'\)"),
        (with_value("gate", 75, " "), {}, r"'gate' .* row 75 \(sample 's1'\)"),
        (with_value("file", 75, None), {}, "'file' .* row 75"),
        (cells().assign(file=None), {"nan_policy": "omit"}, "'file'"),
        (with_value("CD8", range(70), np.nan), {"nan_policy": "omit"}, "'s0' has no complete rows: .*'CD8'"),
        (cells().astype({"file": "category"}).iloc[70:], {}, "'s0' has no rows.* column 'file'"),
        (cells(), {"scale": "z"}, "scale must be one of"),
        (cells(), {"n_points": 0}, "n_points"),
        (cells(), {"n_jobs": 0}, "n_jobs"),
        (cells(), {"tol": -1}, "tol"),
        (cells(), {"nan_policy": "drop"}, "nan_policy"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(ValueError, match=message):
        cohort_of(table, **options)


def test_bad_types_and_names():
    with pytest.raises(TypeError, match="DataFrame or an AnnData"):
        Cohort(np.ones((3, 2)), sample="file")
    with pytest.raises(TypeError, match="sample must name a column"):
        cohort_of(cells(), sample=cells()["file"])
    with pytest.raises(TypeError, match="kernel must be a Kernel"):
        cohort_of(cells(), kernel="rbf")
    with pytest.raises(KeyError, match="Did you mean 's1'"):
        cohort_of(cells())["S1"]
    with pytest.raises(ValueError, match="metric must be one of"):
        cohort_of(cells()).pairwise("euclidean")


def test_slips_get_warnings():
    with pytest.warns(UserWarning, match="'Killer ', 'killer'"):
        cohort_of(with_value("gate", 3, "Killer "))
    with pytest.warns(UserWarning, match="Samples 'S0', 's0'"):
        cohort_of(cells().replace({"s1": "S0"}))
    with pytest.warns(UserWarning, match="'gate' names the samples or labels"):
        cohort_of(cells().assign(gate=1), features=["CD4", "gate"])
    with pytest.warns(UserWarning, match="'Unnamed: 0' looks like a saved index"):
        cohort_of(cells().reset_index(names="Unnamed: 0"), scale="standard")


def test_the_table_is_neither_changed_nor_kept():
    table = cells()
    data = as_anndata(table)
    cohorts = [cohort_of(source, scale="standard") for source in (table, data)]
    assert table.equals(cells()) and np.array_equal(data.X, table[MARKERS])
    table.loc[:, "CD4"] = data.X[:, 0] = 0.0
    assert all(cohort.points("s0")[:, 0].std() > 0.1 for cohort in cohorts)


def test_the_display_shows_what_to_distrust():
    table = with_value("gate", range(3), "<b>rare").replace({"s0": "$a_$"})
    cohort = cohort_of(table, tol=0.01)
    pd.testing.assert_frame_equal(cohort.counts, pd.crosstab(table["file"], table["gate"]), check_names=False)
    summary = cohort.to_frame()
    assert summary["missing"].tolist() == ["", "<b>rare", "<b>rare", "<b>rare"]
    assert summary["tiny"]["$a_$"] == "<b>rare" and summary["error"]["s1"] == cohort["s1"].error > 0
    assert "&lt;b&gt;rare" in cohort._repr_html_() and str(cohort.kernel.gamma)[:5] in cohort._repr_html_()


def test_the_heat_map_is_clustered_and_marks_the_noise():
    matrix = pickle.loads(pickle.dumps(cohort_of(cells().replace({"s0": "$a_$"})).pairwise()))
    ax = matrix.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    shown = [label.get_text().replace("\\", "") for label in ax.get_yticklabels()]
    assert {"s1", "s3"} in (set(shown[:2]), set(shown[2:]))
    assert np.array_equal(ax.images[0].get_array(), matrix.to_frame().loc[shown, shown])
    assert ax.images[0].colorbar.ax.lines[0].get_ydata()[0] == matrix.noise_level


def test_a_cohort_has_a_barycenter():
    cells = pd.DataFrame({"file": list("aabb"), "size": [0, 2, 10, 16]})
    middle = kwnb.barycenter(Cohort(cells, sample="file", kernel=Linear()), {"b": 1, "a": 1})
    assert (middle.mean[0], middle.cov[0, 0]) == pytest.approx((7, 4))


def test_a_copy_of_the_labels_among_the_features_gets_a_warning():
    cells = pd.DataFrame({"file": list("aabb"), "gate": [1, 2, 1, 2], "code": [1, 2, 1, 2], "size": range(4)})
    with pytest.warns(UserWarning, match="'code' of table equals the labels"):
        Cohort(cells, sample="file", label="gate")


def test_the_card_of_a_large_cohort_shows_the_samples_that_need_checking():
    sizes = np.where(np.arange(80) == 41, 50, 60)
    table = pd.DataFrame({"id": np.repeat([f"s{k:02}" for k in range(80)], sizes)})
    table["gate"] = np.where((table.index % 2 == 0) | (table["id"] == "s37"), "T", "B")
    table["x"] = np.random.default_rng(0).normal(size=len(table))
    cohort = kwnb.Cohort(table, sample="id", label="gate")
    html = cohort._repr_html_()
    assert cohort.to_frame().index.tolist() == list(cohort.names)
    assert "s37" in html and "s41" in html and "..." not in html and "Shown are the 30 samples" in html
