"""Few replicates, compositions, lone samples and curves, and what a conclusion rests on."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_simulations import FEATURES, ILL, NULLS, cohort_of, simulate

import kwnb
from kwnb import AccuracyWarning, Cohort

PAIRS = {"ill": ILL, "donor": np.arange(16) % 8}


def measured(rng, means, size=40, **sheet):
    """A cohort without labels, whose samples have these means."""
    file = np.arange(len(means)).repeat(size)
    cells = pd.DataFrame(rng.normal(means[file])).add_prefix("m").assign(file=file)
    return Cohort(cells.join(pd.DataFrame(sheet), on="file"), sample="file", covariates=list(sheet))


def labelled(counts, **sheet):
    """A cohort without features, whose samples have these numbers of cells in each population."""
    file, gate = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    cells = pd.DataFrame({"file": file, "gate": gate}).join(pd.DataFrame(sheet), on="file")
    return Cohort(cells, sample="file", label="gate", covariates=list(sheet))


@pytest.mark.parametrize(
    "sheet", [{"ill": np.arange(6) < 3}, {"ill": [False, True] * 2, "donor": list("aabb")}]
)
def test_three_against_three_and_two_pairs_give_a_finding(sheet):
    rng, ill = np.random.default_rng(0), np.array(sheet["ill"])
    cohort = measured(
        rng, rng.normal(0, 0.2, (len(ill), 10)) + 3 * np.outer(ill, np.arange(10) == 4), **sheet
    )
    table = cohort.test("ill", within=[*sheet][1:]).to_frame()
    assert table.query("adjusted <= 0.05")["feature"].tolist() == ["m4"]


def test_one_variables_pvalue_is_close_to_a_t_tests():
    rng = np.random.default_rng(0)
    cohort = measured(rng, rng.normal(0.6 * np.tile(ILL, 4))[:, None], ill=np.tile(ILL, 4))
    means = np.array([cohort.points(name).mean() for name in cohort])
    t = abs(stats.ttest_ind(means[np.tile(ILL, 4)], means[~np.tile(ILL, 4)]).statistic)
    pvalue = cohort.test("ill").to_frame().query("kind == 'mean'")["pvalue"].item()
    # The standard error is the same. The degrees of freedom are up to 63, and fewer for uneven residuals.
    assert 2 * stats.t.sf(t, 63) <= pvalue <= 2 * stats.t.sf(t, 31)


def test_many_strong_effects_lose_nothing_to_holm_or_to_benjamini_and_hochberg():
    rng = np.random.default_rng(0)
    means = rng.normal(0, 0.2, (16, 100)) + np.outer(ILL, np.linspace(0, 3, 100))
    table = measured(rng, means, **PAIRS).test("ill", within="donor").to_frame().sort_values("pvalue")
    holm = (table["pvalue"] * np.arange(len(table), 0, -1)).cummax().clip(upper=1)
    assert (table["adjusted"] <= holm * (1 + 1e-12)).all() and (holm <= 0.05).sum() > 70
    expected = np.minimum(stats.false_discovery_control(table["pvalue"]), table["adjusted"])
    np.testing.assert_allclose(table["qvalue"], expected)


def test_a_levels_result_hardly_depends_on_the_other_levels():
    rng, target = np.random.default_rng(0), np.arange(12).repeat(3)
    table = simulate(rng, {"target": target.astype(str), "run": list("abc") * 12}, between=0.1)
    table["u"] += (table["target"] == "1") + 3 * table["target"].isin(["2", "3", "4"])
    found = [
        cohort_of(rows, False)
        .test("target", within="run", reference="0")
        .to_frame()
        .query("level == '1'")
        .iloc[0]
        for rows in (table, table[table["target"].isin(["0", "1"])])
    ]
    assert all(row["feature"] == "u" and row["adjusted"] <= 0.05 for row in found)


@pytest.mark.parametrize("n_populations", [3, 5, 10])
def test_only_the_population_that_grows_is_a_finding(n_populations):
    rng, named, folds = np.random.default_rng(0), [], []
    for _ in range(40):
        odds = rng.lognormal(0, 0.15, (16, n_populations))
        odds[ILL, 0] *= 5
        with warnings.catch_warnings(action="error"):
            result = labelled(rng.multinomial(400, odds / odds.sum(axis=1, keepdims=True)), ill=ILL).test(
                "ill"
            )
        table = result.to_frame().set_index("population").sort_index()
        named.append(table["adjusted"].to_numpy() <= 0.05)
        folds.append(table["log2_fold"].iloc[0])
    assert np.all(named, axis=0)[0] and np.array(named)[:, 1:].any(axis=1).sum() <= stats.binom.isf(
        0.001, 40, 0.05
    )
    assert np.mean(folds) == pytest.approx(np.log2(5), abs=0.1)
    assert table["estimate"].iloc[0] == pytest.approx(5 / (n_populations + 4) - 1 / n_populations, abs=0.06)
    assert "relative to the steady populations" in result.summary() and "% against" in result.summary()


def test_a_rare_population_is_not_rarer_in_small_samples():
    rng, small = np.random.default_rng(0), np.arange(200) < 100
    draws = (rng.multinomial(np.where(small, 20, 1000), [0.005, 0.3, 0.3, 0.395]) for _ in range(10))
    assert (
        sum(labelled(counts, small=small).test("small", n_permutations=1).pvalue <= 0.05 for counts in draws)
        <= 3
    )


def test_a_population_that_only_the_cases_have_is_a_finding():
    rare = np.array([0] * 6 + [5, 7, 9, 14, 30, 85])
    counts = np.column_stack([rare, np.random.default_rng(0).multinomial(400 - rare, [0.5, 0.5])])
    assert labelled(counts, ill=rare > 0).test("ill").by_population["share_adjusted"].le(0.05).tolist() == [
        True,
        False,
        False,
    ]


def test_labels_alone_test_abundance_and_nothing_else(tmp_path):
    cohort = labelled(np.random.default_rng(0).poisson(np.where(ILL[:, None], [90, 30, 30], 30)), ill=ILL)
    kwnb.save(cohort.test("ill"), tmp_path / "test")
    result = kwnb.load(tmp_path / "test")
    assert set(result.to_frame()["kind"]) == {"abundance"} and "only abundances" in result.summary()
    for ask in (
        cohort.plot,
        cohort.pairwise,
        cohort.coordinates,
        cohort.items,
        lambda: kwnb.Atlas().fit(cohort),
    ):
        with pytest.raises(ValueError, match="no features"):
            ask()


def test_lone_samples_are_used_beside_pairs():
    rng, donor = np.random.default_rng(0), np.r_[0, 1, 0, 1, 2:22]
    after = np.repeat([False, True, False, True], [2, 2, 10, 10])
    means = rng.normal(0, 0.2, (22, 3))[donor] + 0.6 * np.outer(after, [1, 0, 0])
    result = measured(rng, means, donor=donor, after=after).test("after", within="donor")
    alone = measured(rng, means[:4], donor=donor[:4], after=after[:4]).test("after", within="donor")
    assert result.pvalue <= 0.01 < alone.pvalue


def test_lone_samples_of_distant_donors_do_not_drown_the_pairs():
    rng, donor = np.random.default_rng(0), np.r_[:8, :8, 8:18]
    after = np.repeat([False, True, False, True], [8, 8, 5, 5])
    means = rng.normal(0, 10, (18, 6))[donor] + 0.8 * np.outer(after, np.arange(6) == 0)
    row = measured(rng, means, donor=donor, after=after).test("after", within="donor").to_frame().iloc[0]
    assert (
        row["feature"] == "m0" and row["adjusted"] <= 0.05 and row["estimate"] == pytest.approx(0.8, abs=0.25)
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::kwnb.AccuracyWarning")
@pytest.mark.parametrize("name", list(NULLS)[-5:])
def test_false_alarms(name):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        table, design = NULLS[name](rng)
        alarms += cohort_of(table, False).test("ill", n_permutations=99, **design).pvalue <= 0.05
    assert alarms <= stats.binom.isf(0.001, 60, 0.05)


def rests_on(cohort, by, **design):
    """The first line of the summary, which must also be a warning."""
    with pytest.warns(AccuracyWarning, match="The conclusion rests on") as caught:
        first = cohort.test(by, **design).summary().splitlines()[0]
    assert first == str(caught[0].message)
    return first


@pytest.mark.parametrize("within", [None, "donor"])
def test_a_stray_sample_that_hides_a_change_is_named(within):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 0.15, (16, 8)) + np.outer(ILL, np.arange(8) == 0)
    means[11] += 8
    first = rests_on(measured(rng, means, **PAIRS), "ill", within=within)
    assert (
        "sample 11," in first
        and "Without it, there is a difference" in first
        and "most clearly in the mean of m0" in first
    )


def test_a_stray_sample_that_changes_nothing_is_named_last_without_a_warning():
    rng = np.random.default_rng(0)
    means = rng.normal(0, 0.15, (16, 8)) + 9 * np.outer(ILL, np.arange(8) == 0)
    means[3] += 2
    first, *_, last = measured(rng, means, **PAIRS).test("ill", within="donor").summary().splitlines()
    assert first.startswith("There is a difference") and "does not rest on sample 3," in last


@pytest.mark.parametrize("codes", [False, True])
def test_a_site_that_explains_the_difference_is_named(codes):
    rng, ill, site = np.random.default_rng(0), np.arange(30) < 15, np.repeat([0, 1, 0, 1], [12, 3, 3, 12])
    cohort = measured(
        rng, rng.normal(site[:, None], 0.2, (30, 3)), ill=ill, site=site if codes else site.astype(str)
    )
    first = rests_on(cohort, "ill")
    assert "Adjusted for it, no difference" in first and "adjust={'site': 'groups'}" in first


def test_a_confounder_with_a_gap_is_checked_on_the_other_samples():
    rng = np.random.default_rng(0)
    age = rng.normal(40 + 20 * ILL, 6)
    cohort = measured(rng, rng.normal(age[:, None] / 20, 0.1, (16, 3)), ill=ILL, age=np.r_[np.nan, age[1:]])
    assert "in the samples that have it, no difference" in rests_on(cohort, "ill")


def test_two_stray_samples_do_not_mask_each_other():
    rng = np.random.default_rng(0)
    means = rng.normal(0, 0.15, (16, 5)) + np.outer(ILL, np.arange(5) == 0)
    means[[10, 13]] += 4
    assert "samples 10, 13," in rests_on(measured(rng, means, **PAIRS), "ill", within="donor")


def test_a_dose_beside_its_logarithm_is_not_refused():
    rng, dose = np.random.default_rng(0), np.repeat([1, 3, 10, 100, 1000], 3)
    assert measured(rng, np.zeros((15, 3)), dose=dose, log=np.log(dose)).test("dose").reference is None


def test_what_varies_between_visits_is_no_confounder_of_an_interaction():
    rng, after, drug = np.random.default_rng(0), np.arange(24) % 2 == 1, np.arange(24) < 12
    sheet = {"donor": np.arange(24) // 2, "after": after, "drug": drug, "given": after & drug}
    cohort = measured(rng, rng.normal(2 * (after & drug)[:, None], 0.2, (24, 3)), **sheet)
    assert (
        cohort.test("after", within="donor", interaction="drug").summary().startswith("There is a difference")
    )


def test_a_batch_that_coincides_with_the_groups_is_named():
    rng = np.random.default_rng(0)
    cohort = measured(rng, rng.normal(ILL[:, None], 0.2, (16, 3)), ill=ILL, run=np.where(ILL, "a", "b"))
    assert "'run', which goes with 'ill'. Their effects cannot be told apart" in rests_on(cohort, "ill")


@pytest.mark.parametrize(
    "time",
    [
        np.arange(5).repeat(4),
        np.linspace(0, 4, 20),
        np.linspace(0, 4, 12),
        np.tile([0, 2, 4, 4, 4, 4], 3) + np.tile([0, 0, 0, 1e-3, 2e-3, 3e-3], 3),
    ],
)
def test_a_response_that_returns_is_named(time):
    rng = np.random.default_rng(0)
    first = rests_on(
        measured(rng, rng.normal(2 - abs(time[:, None] - 2), 0.2, (len(time), 3)), time=time), "time"
    )
    assert "As a line, no difference" in first and "As a curve, there is a difference" in first


@pytest.mark.slow
def test_clean_studies_are_silent():
    rng, spoken = np.random.default_rng(0), 0
    for trial in range(80):
        sheet = {"ill": ILL, "age": rng.uniform(20, 80, 16), "sex": rng.permutation(list("fm" * 8))}
        table = simulate(rng, sheet)
        table["u"] += 0.2 * (trial // 2 % 4) * table["ill"]
        with warnings.catch_warnings(action="ignore"):
            summary = cohort_of(table, False).test(["ill", "age"][trial % 2], n_permutations=199).summary()
        spoken += "rest on" in summary or "rests on" in summary
    assert spoken <= stats.binom.isf(0.001, 80, 0.02)


def test_the_coordinates_are_those_of_the_map():
    from matplotlib.figure import Figure

    cohort = cohort_of(simulate(np.random.default_rng(0), {"ill": ILL}))
    table, (dots,) = cohort.coordinates(), cohort.plot(Figure().subplots()).collections
    assert table.index.equals(cohort.samples.index) and np.allclose(dots.get_offsets(), table)


@pytest.mark.parametrize(
    "name, column", [("age", lambda t: 20.0 + 3 * t["file"]), ("Unnamed: 0", lambda t: t.index)]
)
def test_a_column_that_is_no_measurement_leaves_the_whole_cohort(name, column):
    table = simulate(np.random.default_rng(0), {"ill": ILL})
    options = {"sample": "file", "label": "gate", "covariates": "ill"}
    with pytest.warns(UserWarning, match=f"{name}.*left out of the features"):
        cohort = Cohort(table.assign(**{name: column}, donor="d" + table["file"].astype(str)), **options)
    assert cohort.features == tuple(FEATURES) and cohort.coordinates().equals(
        Cohort(table, **options).coordinates()
    )


@pytest.mark.parametrize("key", ["file", "gate", "arm"])
@pytest.mark.parametrize("spellings", [("a b", "a\xa0b"), ("\xe9", "e\u0301"), ("ab", "a\u200bb")])
def test_two_spellings_of_one_name_are_an_error(key, spellings):
    table = pd.DataFrame({"x": np.arange(6) / 7, **dict.fromkeys(["file", "gate", "arm"], spellings[0])})
    table.loc[4, key] = spellings[1]
    with pytest.raises(ValueError, match=f"'{key}'.*two spellings of one name"):
        Cohort(table, sample="file", label="gate", covariates="arm")


class SharedLetters(kwnb.Kernel):
    """On words, or on their positions in WORDS."""

    WORDS = ("abc", "abd", "bcd", "xyz", "xya", "wxy")

    def __call__(self, X, Y=None):
        def letters(points):
            words = [x if isinstance(x, str) else dict(enumerate(self.WORDS))[x.item()] for x in points]
            return np.array([[letter in word for letter in "abcdwxyz"] for word in words], float)

        return letters(X) @ letters(X if Y is None else Y).T

    def diag(self, X):
        return np.full(len(X), 3.0)


@pytest.mark.parametrize("as_ids", [False, True])
def test_a_kernel_on_strings_or_ids_gives_distances_a_map_and_shape_but_no_mean(as_ids):
    rng, file = np.random.default_rng(0), np.arange(16).repeat(60)
    ids = rng.integers(4, size=len(file)) + 2 * ILL[file]
    table = pd.DataFrame(
        {
            "word": ids if as_ids else np.array(SharedLetters.WORDS)[ids],
            "file": file,
            "ill": ILL[file],
            "donor": file % 8,
        }
    )
    cohort = Cohort(table, sample="file", covariates=["ill", "donor"], kernel=SharedLetters())
    result = cohort.test("ill", within="donor")
    assert result.to_frame()["kind"].tolist() == ["shape"] and result.pvalue <= 0.05
    side = cohort.coordinates()["PCoA 1"].to_numpy() > 0
    assert (side == ILL).all() or (side != ILL).all()
    atlas = kwnb.Atlas(kernel=SharedLetters()).fit(
        [rows["word"].tolist() for _, rows in table.groupby("file")]
    )
    for squared in (
        cohort.pairwise().values ** 2,
        atlas.squared_distances(),
        atlas.squared_distances(cohort),
    ):
        assert squared[:8, 8:].min() > squared[:8, :8].max()
    assert cohort.pairwise(debiased=True, block_size=8).values[0, 8] > 0
    assert kwnb.Atlas(kernel=SharedLetters()).fit(cohort).vectors_.shape == atlas.vectors_.shape


def test_a_saved_atlas_holds_its_ids_and_one_of_strings_is_refused(tmp_path):
    ids, kernel = list(np.random.default_rng(0).integers(6, size=(6, 50))), SharedLetters()
    kwnb.save(atlas := kwnb.Atlas(kernel=kernel).fit(ids), tmp_path / "ids")
    loaded = kwnb.load(tmp_path / "ids", kernel=kernel)
    assert set(loaded._state.space.axes.landmarks.ravel()) == set(range(6))
    np.testing.assert_allclose(loaded.transform(ids), atlas.transform(ids))
    words = [[kernel.WORDS[k] for k in sample] for sample in ids]
    with pytest.raises(ValueError, match="its points are not numbers"):
        kwnb.save(kwnb.Atlas(kernel=kernel).fit(words), tmp_path / "words")


@pytest.mark.slow
def test_many_levels_take_little_memory():
    import tracemalloc

    rng = np.random.default_rng(0)
    result = measured(rng, np.zeros((120, 20)), 100, level=pd.Categorical(np.arange(120) // 2)).test(
        "level", n_permutations=199
    )
    assert result._sample_values.shape == (120, 2 * 20 + 59)
    tracemalloc.start()
    scores = result.by_point["score"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.notna().all() and peak < 200 * 59 * 600 * 8  # less than all the permuted scores
