"""What is loaded gives the same results as what was saved, to the last digit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal, assert_series_equal
from samples import clustered, random_mixture
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from test_version_1 import Letters

import kwnb
from kwnb import RBF, Atlas, Embedding, Gaussian, Laplace, Linear, Matern, Mixture, Polynomial

KERNELS = [Linear(), RBF(0.3), Laplace(0.4), Matern(2.5, 1.7), Polynomial(3, 0.2, 0.7)]
same = np.testing.assert_array_equal


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(obj):
        """The loaded object, which must also write the very same file."""
        kwnb.save(obj, tmp_path / "first")
        loaded = kwnb.load(tmp_path / "first")
        kwnb.save(loaded, tmp_path / "second")
        assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
        assert type(loaded) is type(obj) and repr(loaded) == repr(obj)
        return loaded

    return saved_and_loaded


def figures(item, other, X):
    plain, blurred = kwnb.transport(item, other), kwnb.transport(other, item, epsilon=0.3)
    return [
        *(item.error, plain.distance, plain.bounds, plain.plan, blurred.cost, blurred.plan),
        *(kwnb.mmd(item, other), item.mean_function(X), item.variance_function(X)),
    ]


def assert_alike(loaded, original, other, X):
    assert loaded.kernel == original.kernel
    np.testing.assert_equal(figures(loaded, other, X), figures(original, other, X))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("n, tol", [(1, None), (20, None), (150, 0), (400, None), (400, 1e-2)])
def test_gaussians(again, kernel, n, tol):
    rng = np.random.default_rng(n)
    X, Y = rng.normal(size=(n, 3)), rng.normal(0.3, 1, (90, 3))
    gaussian = Gaussian.from_samples(X, kernel=kernel, sample_weight=rng.random(n), tol=tol)
    loaded = again(gaussian)
    assert_alike(loaded, gaussian, Gaussian.from_samples(Y, kernel=kernel), Y)
    assert loaded.rank == gaussian.rank and loaded._origin[:2] == (n, None)


@pytest.mark.slow
@pytest.mark.parametrize("dimension, n", [(1, 9), (2, 50), (40, 10), (70, 300), (130, 200)])
@pytest.mark.parametrize("constant", [False, True])
def test_gaussians_in_input_space(again, dimension, n, constant):
    rng = np.random.default_rng(dimension)
    X, Y = rng.normal(size=(2, n, dimension)) * rng.uniform(0.1, 5, dimension)
    X[:, : constant * (dimension // 3)] = 7
    other = Gaussian.from_samples(Y, kernel=Linear())
    for gaussian in Gaussian.from_samples(X, kernel=Linear()), Gaussian(X[0], np.cov(X.T)):
        loaded = again(gaussian)
        assert_alike(loaded, gaussian, other, Y)
        same(loaded.cov, gaussian.cov)
        same(loaded.sample(5, 0), gaussian.sample(5, 0))
        same(kwnb.transport(other, loaded).map(X), kwnb.transport(other, gaussian).map(X))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_mixtures_and_what_is_made_from_them(again, kernel):
    rng = np.random.default_rng(1)
    a, b, other = (random_mixture(rng, kernel, 150, 3) for _ in range(3))
    X = rng.normal(size=(30, 3))
    between = kwnb.transport(a, b).interpolate(0.3)
    average = kwnb.barycenter([random_mixture(rng, kernel, 6, 3, 1) for _ in range(2)])
    for mixture in a, a.with_weights([0, 1, 2]), between, average:
        loaded = again(mixture)
        assert_alike(loaded, mixture, other, X)
        same(loaded.weights, mixture.weights)
        assert loaded.names == mixture.names and loaded._repr_html_() == mixture._repr_html_()
    assert_alike(kwnb.transport(again(a), again(b)).interpolate(0.3), between, other, X)


def test_components_with_many_landmarks(again):
    rng = np.random.default_rng(2)
    a, b = (random_mixture(rng, RBF(0.5), 2400, 4, 4, tol=1e-5) for _ in "ab")
    assert_alike(again(a), a, b, rng.normal(size=(5, 4)))


def test_columns_are_still_matched_by_name(again):
    rng = np.random.default_rng(3)
    X, Y = (pd.DataFrame(rng.normal(size=(60, 3)) * [1, 2, 3], columns=["CD4", 8, ("a", 1)]) for _ in "XY")
    turned = Y.iloc[:, ::-1]
    for kernel in Linear(), RBF(0.1):
        named, bare = (Gaussian.from_samples(Z, kernel=kernel) for Z in (X, X.to_numpy()))
        assert_alike(again(named), named, Gaussian.from_samples(turned, kernel=kernel), turned)
        mixed = Mixture([1, 2], [bare, named])
        assert_alike(again(mixed), mixed, Gaussian.from_samples(turned, kernel=kernel), turned)
        with pytest.raises(ValueError, match="different columns"):
            again(named).mean_function(Y.rename(columns={8: "8"}))


def tables(rng, count, n=80):
    return [pd.DataFrame(rng.normal(size=(n, 3)) * [1, 2, 3], columns=list("abc")) for _ in range(count)]


@pytest.mark.parametrize("kernel", [None, *KERNELS], ids=repr)
@pytest.mark.parametrize("scale", [None, "robust"])
def test_atlases(again, kernel, scale):
    rng = np.random.default_rng(4)
    samples = dict(zip(["x", 2, ("y", 3.0), None], tables(rng, 4)))
    atlas = Atlas(kernel=kernel, scale=scale, rank=7, random_state=5, nan_policy="omit", n_jobs=1)
    loaded, new = again(atlas.fit(samples)), [table[["c", "a", "b"]] for table in tables(rng, 2)]
    assert loaded.get_params() == atlas.get_params() and loaded.kernel_ == atlas.kernel_
    assert repr(loaded.names_) == repr(atlas.names_)
    same(loaded.transform(new), atlas.transform(new))
    same(loaded.squared_distances(new), atlas.squared_distances(new))
    same(loaded.squared_distances(), atlas.squared_distances())
    same(loaded.get_feature_names_out(), atlas.get_feature_names_out())
    same(clone(loaded).fit(samples).noise_, atlas.noise_)


def test_an_atlas_leaves_its_generator_and_output_setting_behind(tmp_path):
    rng = np.random.default_rng(5)
    samples = [table.assign(flat=np.resize([0.3, 0.1 + 0.2], 80)) for table in tables(rng, 3)]
    atlas = Atlas(rank=np.int64(4), scale="standard", random_state=rng).set_output(transform="pandas")
    kwnb.save(atlas.fit(samples), tmp_path / "atlas")
    loaded = kwnb.load(tmp_path / "atlas")
    assert loaded.random_state is None and type(loaded.transform(samples)) is np.ndarray
    assert loaded.set_output(transform="pandas").transform(samples).equals(atlas.transform(samples))


def test_an_atlas_must_be_fitted_with_the_kernel_that_it_has(tmp_path):
    with pytest.raises(ValueError, match="not fitted") as caught:
        kwnb.save(Atlas(), tmp_path / "atlas")
    assert isinstance(caught.value.__context__, NotFittedError)
    atlas = Atlas(rank=3).fit(tables(np.random.default_rng(6), 2)).set_params(kernel=RBF(9))
    with pytest.raises(ValueError, match="changed after it was fitted"):
        kwnb.save(atlas, tmp_path / "atlas")
    assert not list(tmp_path.iterdir())


class Wider(RBF):
    pass


def rows_in(path, X):
    """How many rows of X stand side by side anywhere in the file's arrays, by rows or by columns."""
    with np.load(path, allow_pickle=False) as arrays:
        numbers = [a.ravel(order) for a in arrays.values() if a.dtype.kind == "f" for order in "CF"]
    windows = np.lib.stride_tricks.sliding_window_view(np.concatenate(numbers), X.shape[1])
    return int((cdist(X, windows).min(axis=1) < 1e-6).sum())


@pytest.mark.filterwarnings("ignore:A kernel that is not built in")
@pytest.mark.parametrize("kernel", [None, Linear(), Laplace(0.3), Wider(0.1)], ids=repr)
@pytest.mark.parametrize("n", [2, 10, 200])
def test_an_atlas_holds_no_ones_rows(tmp_path, kernel, n):
    samples = np.random.default_rng(n).normal(size=(3, n, 4))
    X = samples.reshape(-1, 4)
    for scale, scaled in (None, X), ("standard", (X - X.mean(axis=0)) / X.std(axis=0)):
        kwnb.save(Atlas(kernel=kernel, scale=scale, rank=8).fit(list(samples)), tmp_path / "atlas")
        assert rows_in(tmp_path / "atlas", np.vstack([X, scaled])) == 0


def test_a_summary_holds_the_rows_that_its_docstring_says(tmp_path):
    X, found = np.random.default_rng(7).normal(size=(300, 2)), []
    for kernel, tol in (Linear(), None), (RBF(0.2), 1e-3), (RBF(0.2), 0):
        kwnb.save(Gaussian.from_samples(X, kernel=kernel, tol=tol), tmp_path / "summary")
        found.append(rows_in(tmp_path / "summary", X))
    assert found[0] == 0 < found[1] < 100 and found[2] == 300


def embeddings(rng):
    X = pd.DataFrame({"age": rng.normal(50, 10, 300), "dose": rng.lognormal(0, 1.5, 300)})
    y = pd.Series(np.log(X.dose) + rng.normal(size=300), name="response")
    model, inverse = kwnb.ConditionalEmbedding(X, y), kwnb.ConditionalEmbedding(y, X)
    assert type(model.kernel_x) is type(inverse.kernel_y) is kwnb.TableKernel
    prior = Embedding(X[:200], kernel=model.kernel_x)
    return {
        "signed": (Embedding(X, kernel=Laplace(0.1), weights=rng.normal(3, 1.5, 300)), (X,)),
        "linear": (Embedding(y, kernel=Linear()), (y,)),
        "prior": (prior, (X[["dose", "age"]],)),
        "conditional": (model.given([50, 1.0]), (y,)),
        "scaled conditional": (inverse.given(0.5), (X,)),
        "posterior": (kwnb.kernel_bayes(prior, model, 0.5), (X,)),
        "joint": (model.joint(prior), (X, y)),
    }


@pytest.mark.filterwarnings("ignore:Removing the negative weights")
def test_embeddings(again):
    for name, (embedding, queries) in embeddings(np.random.default_rng(8)).items():
        loaded = again(embedding)
        assert loaded.kernel == embedding.kernel, name
        found, wanted = (
            [
                e.points,
                e.weights,
                e.mean,
                e.cov,
                e(*queries),
                e.sample(3),
                e.inner(embedding),
                e.density().mean,
            ]
            for e in (loaded, embedding)
        )
        np.testing.assert_equal(found, wanted, name)
        gaussian = embedding.to_gaussian()
        assert kwnb.mmd(again(gaussian), loaded) == kwnb.mmd(gaussian, embedding), name
        if name == "conditional":
            assert loaded.plot(Figure().subplots()).get_xlabel() == "response"


@pytest.fixture(scope="module")
def cohort():
    X, labels = clustered(np.random.default_rng(9), 600, 2, 2)
    sample = np.arange(600) % 6
    table = pd.DataFrame(X, columns=["u", "v"]).assign(
        file=np.array(list("abcdef"))[sample],
        type=labels,
        stage=pd.Categorical.from_codes(sample % 2, ["mild", "grave", "cured"], ordered=True),
        site=np.array(["north", "south"])[sample // 3],
        age=20.5 + 7 * sample,
        band=pd.cut(20.5 + 7 * sample, [20, 40, 60]),
        day=pd.to_datetime("2024-03-30 12:00").tz_localize("Europe/Paris") + pd.to_timedelta(sample, "D"),
        plate=sample.astype(object),
        smoker=sample > 3,
    )
    return kwnb.Cohort(table, sample="file", label="type", covariates=list(table.columns[4:]))


def pixels(matrix):
    canvas = FigureCanvasAgg(Figure(figsize=(9, 5), dpi=50))
    matrix.plot(canvas.figure.add_axes((0.1, 0.2, 0.4, 0.6)))
    canvas.draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.parametrize(
    "options", [{}, {"metric": "mmd"}, {"metric": "gaussian", "debiased": True, "block_size": 25}], ids=str
)
def test_matrices(again, cohort, options):
    matrix = cohort.pairwise(**options)
    loaded = again(matrix)
    for name in "names", "metric", "error", "block_size", "values", "squared", "standard_error":
        np.testing.assert_equal(getattr(loaded, name), getattr(matrix, name), name)
    assert loaded.noise_level == matrix.noise_level and (loaded.noise_level is None) == (
        "debiased" in options
    )
    assert pickle.loads(pickle.dumps(loaded))._repr_html_() == matrix._repr_html_()
    ours, theirs = loaded._covariates, matrix._covariates
    assert ours.to_dict() == theirs.to_dict() and str(ours.day.dt.tz) == "Europe/Paris"
    assert ours.dtypes.drop(["day", "plate"]).map(str).equals(theirs.dtypes.drop(["day", "plate"]).map(str))
    assert list(ours.stage.cat.categories) == ["mild", "grave"]  # no sample is "cured"
    same(pixels(loaded), pixels(matrix))


def test_a_matrix_without_a_cohort(again):
    for items in [Gaussian(0, 1)], {("a", 1): Gaussian(0, 1), ("a", 2): Gaussian(3, 1)}:
        matrix = kwnb.pairwise_distances(items)
        assert again(matrix).to_frame().equals(matrix.to_frame()) and again(matrix).noise_level is None


def test_a_cohorts_mixture_keeps_its_samples_name_and_sizes(again, cohort):
    loaded = again(cohort["c"])
    assert loaded._origin[:2] == (100, "c")
    assert sum(g._origin.size for g in loaded.components) == 100


def assert_same_results(loaded, original, batch):
    ours, theirs = loaded.compare(batch), original.compare(batch)
    assert ours.pvalue == theirs.pvalue
    # Not interval(), which warns on the rare draw of rows that looks like a time series.
    for name in ("squared", "standard_error", "_degrees_of_freedom"):
        assert getattr(ours.estimate, name) == getattr(theirs.estimate, name)
    assert_frame_equal(ours.by_point, theirs.by_point, check_exact=True)
    assert_series_equal(ours.missing, theirs.missing, check_exact=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("kernel", [None, *KERNELS], ids=repr)
def test_references(again, kernel, dtype):
    X, Y = (
        pd.DataFrame(Z, columns=list("abcdef"))
        for Z in np.random.default_rng(0).normal(0, 1, (2, 300, 6)).astype(dtype)
    )
    X.index = pd.date_range("2024-01-01", periods=300, tz="Europe/Paris", name="day")
    reference = kwnb.Reference(X, kernel=kernel, block_size=8, n_points=120, random_state=None)
    loaded = again(reference)
    assert loaded.kernel == reference.kernel and "120 of 300" in loaded._repr_html_()
    assert_same_results(loaded, reference, Y[list("fedcba")][:50])


def test_a_reference_keeps_its_nan_policy_and_holds_only_the_rows_that_it_kept(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 3))
    kwnb.save(kwnb.Reference(X, n_points=100, nan_policy="omit"), tmp_path / "file")
    assert rows_in(tmp_path / "file", X) == 100
    assert kwnb.load(tmp_path / "file").compare([[9, 9, 9], [np.nan, 0, 0]]).by_point["score"].count() == 1


def test_a_reference_of_text_under_your_own_kernel(tmp_path):
    words = [
        "".join(word) for word in np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwé"), (90, 9))
    ]
    reference = kwnb.Reference(words[:60], kernel=Letters(), block_size=4)
    with pytest.warns(UserWarning, match="not built in"):
        kwnb.save(reference, tmp_path / "file")
    assert_same_results(kwnb.load(tmp_path / "file", kernel=Letters()), reference, words[60:])
    with pytest.raises(ValueError, match="kernel"):
        kwnb.load(tmp_path / "file")


def test_estimates(again):
    rng = np.random.default_rng(0)
    X, Y, Z = rng.normal(size=(3, 300, 2))
    ranking = kwnb.Reference(X).rank({("model", 1): Y, None: Z + 1})
    for found in (
        kwnb.estimate(X, Y, X[:, 0] > 0, np.where(Y[:, 1] > 0, "B", "T")),
        kwnb.estimate(X, X),
        ranking.difference(("model", 1), None),
    ):
        loaded = again(found)
        assert loaded.interval(0.9) == found.interval(0.9) and loaded._repr_html_() == found._repr_html_()
        assert_frame_equal(loaded.to_frame(), found.to_frame(), check_exact=True)


def test_an_estimate_under_your_own_kernel(tmp_path):
    found = kwnb.estimate(["ab", "bc", "cd", "de"], ["xy", "yz", "az", "by"], kernel=Letters(), block_size=1)
    with pytest.warns(UserWarning, match="not built in"):
        kwnb.save(found, tmp_path / "file")
    assert kwnb.load(tmp_path / "file", kernel=Letters()).interval() == found.interval()


def test_kernels(again):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(0, 2, (50, 2)), columns=["a", "b"])
    for kernel in [*KERNELS, kwnb.ConditionalEmbedding(table, table["a"]).kernel_x]:
        np.testing.assert_array_equal(again(kernel)(table), kernel(table))


def test_what_cannot_be_saved_says_what_can(tmp_path):
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 2))
    reference = kwnb.Reference(X)
    for item, remedy in [
        (reference.compare(Y), "Save its Reference"),
        (reference.rank({"a": Y}), "Save its Reference"),
        (Letters(), "cannot hold code"),
    ]:
        with pytest.raises(TypeError, match=remedy):
            kwnb.save(item, tmp_path / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("unit", ["h", "15min", "2D"])
def test_a_reference_keeps_an_index_of_periods(tmp_path, unit):
    index = pd.period_range("2024-03-01", periods=100, freq=unit)
    X, batch = (pd.DataFrame(Z, index) for Z in np.random.default_rng(0).normal(size=(2, 100, 2)))
    kwnb.save(kwnb.Reference(X), tmp_path / "file")
    pd.testing.assert_index_equal(kwnb.load(tmp_path / "file").compare(batch).missing.index, index)


def test_saving_a_reference_does_not_prepare_it_again(tmp_path, monkeypatch):
    reference = kwnb.Reference(np.random.default_rng(0).normal(size=(200, 3)), n_jobs=1)
    monkeypatch.setattr("kwnb.comparisons._reference.FirstSample", None)
    kwnb.save(reference, tmp_path / "file")
    with pytest.raises(TypeError, match="not callable"):
        kwnb.load(tmp_path / "file").compare(np.zeros((9, 3)))


def test_a_loaded_mixture_is_not_compared_with_one_of_another_scaling(tmp_path):
    cells = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100), "file": np.arange(100) % 2})
    first, second = (
        kwnb.Cohort(cells.assign(x=cells["x"] + shift), sample="file", scale="standard", kernel=RBF(1))
        for shift in (0, 5)
    )
    kwnb.save(first[0], tmp_path / "file")
    loaded = kwnb.load(tmp_path / "file")
    assert kwnb.distance(loaded, first[1]) == pytest.approx(kwnb.distance(first[0], first[1]))
    for part in (loaded, loaded.components[0]):
        with pytest.raises(ValueError, match="scalings differ"):
            kwnb.distance(part, second[0])
