"""Studies of raw counts: genes, depth, and counts that were not declared."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from matplotlib.figure import Figure
from scipy import sparse, stats
from study_simulations import cohort_of

import kwnb
from kwnb import AccuracyWarning
from kwnb._inputs import read_long
from kwnb.studies._counts import pseudobulk


def sequenced(rng, n_samples=8, depth=1.0, fold=1.0, n_genes=150, n_cells=80):
    """Half of the samples are treated. They have this depth, and g0 to g4 rise by `fold` in their B cells."""
    file = np.arange(n_samples).repeat(n_cells)
    treated, gate = file % 2 == 1, rng.integers(2, size=len(file))
    rates = rng.lognormal(-0.5, 1, (2, n_genes))
    rates[:, :5] = 1
    rates = rates[gate] * rng.lognormal(0, 0.1, (n_samples, n_genes))[file]
    rates[treated & (gate == 0), :5] *= fold
    X = rng.poisson(rates * (np.where(treated, depth, 1) * rng.lognormal(0, 0.3, len(file)))[:, None])
    obs = pd.DataFrame(
        {"file": file, "gate": np.array(["B", "T"])[gate], "treated": treated, "donor": file // 2}
    )
    genes = pd.DataFrame(index=[f"g{k}" for k in range(n_genes)])
    return AnnData(sparse.csr_matrix(X), obs.rename(index=str), genes)


def as_table(cells, values=None):
    return pd.DataFrame(
        cells.X.toarray() if values is None else values, cells.obs_names, cells.var_names
    ).join(cells.obs)


@pytest.fixture(scope="module")
def cells():
    return sequenced(np.random.default_rng(0), depth=0.5, fold=3)


@pytest.fixture(scope="module")
def result(cells):
    return cohort_of(cells).test("treated")


def test_the_genes_that_changed_are_found_at_half_the_depth(result):
    table = result.to_frame()
    genes = table.query("kind == 'mean' and adjusted <= 0.05")
    assert set(zip(genes["population"], genes["feature"])) == {("B", f"g{k}") for k in range(5)}
    assert genes["log2_fold"].mean() == pytest.approx(np.log2(3), abs=0.15)
    assert set(table["kind"]) == {"mean", "shape", "abundance", "depth"}
    depth = table.iloc[-1]
    assert depth["low"] < -1 + 0.05 < depth["high"] and depth[["adjusted", "qvalue"]].isna().all()
    assert "times as high for True" in result.summary() and "it is no finding" in result.summary()
    for finding in (None, 0, len(table) - 1):
        result.plot(Figure().subplots(), finding=finding).figure.draw_without_rendering()


def test_sums_and_dispersions_are_those_of_their_definitions(cells):
    data = read_long(cells, "file", "gate", None, "raise", counts=True)
    found, table = pseudobulk(data, data.molecules), as_table(cells)
    groups = table.groupby(["file", "gate"])[list(cells.var_names)]
    np.testing.assert_array_equal(found.sums.toarray(), groups.sum())

    def scatter(X):
        expected = np.outer(X.sum(axis=1), X.sum()) / X.to_numpy().sum()
        return ((X - expected) ** 2).sum() * len(X) / (len(X) - 1)

    expected = groups.apply(scatter).groupby("gate").sum() / groups.sum().groupby("gate").sum()
    np.testing.assert_allclose(found.dispersions, expected.clip(lower=1))


def test_two_pairs_find_a_response_and_not_a_gene_that_bursts_in_a_few_cells():
    cells = sequenced(np.random.default_rng(0), 4, fold=4)
    X = cells.X.tolil()
    for file in (1, 3):
        X[np.flatnonzero((cells.obs["file"] == file) & (cells.obs["gate"] == "B"))[0], 9] = 400
    cells.X = X.tocsr()
    named = cohort_of(cells).test("treated", within="donor").to_frame().query("adjusted <= 0.05")
    assert set(named["feature"]) == {f"g{k}" for k in range(5)}


def test_a_gene_that_is_silent_in_one_group_has_a_wide_interval():
    cells = sequenced(np.random.default_rng(0), fold=20)
    cells.X = sparse.csr_matrix(
        cells.X.toarray() * (cells.obs[["treated"]].to_numpy() | (np.arange(150) > 0))
    )
    row = cohort_of(cells).test("treated").to_frame().query("feature == 'g0' and population == 'B'").iloc[0]
    assert row["adjusted"] < 0.001 and row["high"] - row["low"] > 3


def _with_empty_cells(cells):
    extended = cells[np.r_[: len(cells), :9]].to_memory(copy=True)
    extended.obs_names = [str(k) for k in range(len(extended))]
    extended.X = sparse.vstack([cells.X, 0 * cells.X[:9]], "csr")
    return extended


FORMS = {
    "reversed": lambda cells: (cells[::-1, ::-1], {}),
    "by column, as floats": lambda cells: (AnnData(cells.X.tocsc().astype("f4"), cells.obs, cells.var), {}),
    "dense": lambda cells: (AnnData(cells.X.toarray().astype("u2"), cells.obs, cells.var), {}),
    "a layer": lambda cells: (
        AnnData(cells.X / 7, cells.obs, cells.var, layers={"n": cells.X}),
        {"layer": "n"},
    ),
    "a table": lambda cells: (as_table(cells), {"counts": True}),
    "a sparse table": lambda cells: (
        as_table(cells).astype(dict.fromkeys(cells.var_names, pd.SparseDtype(int, 0))),
        {"counts": True},
    ),
    "half precision": lambda cells: (AnnData(cells.X.toarray().astype("f2"), cells.obs, cells.var), {}),
    "with empty cells": lambda cells: (_with_empty_cells(cells), {}),
}


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("form", FORMS)
def test_counts_in_any_form_give_the_same_result(cells, result, form):
    before, (given, options) = cells.X.copy(), FORMS[form](cells)
    found, keys = cohort_of(given, **options).test("treated"), ["population", "kind", "feature"]
    ours, theirs = (
        x.to_frame().astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True)
        for x in (found, result)
    )
    pd.testing.assert_frame_equal(ours, theirs)
    assert (before != cells.X).nnz == 0


def test_counts_in_a_file_and_the_table_in_an_anndata(cells, result, tmp_path):
    table = result.to_frame()
    with pd.option_context("future.infer_string", False):  # anndata 0.12 cannot write pandas 3's strings
        stored = sequenced(np.random.default_rng(0), depth=0.5, fold=3)
    stored.uns["kwnb"] = table
    stored.write_h5ad(tmp_path / "cells.h5ad")
    stored = read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert stored.uns["kwnb"].astype(str).equals(table.astype(str))
    pd.testing.assert_frame_equal(cohort_of(stored).test("treated").to_frame(), table)


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_a_view_of_counts_in_a_file(tmp_path, layout):
    with pd.option_context("future.infer_string", False):  # anndata 0.12 cannot write pandas 3's strings
        stored = sequenced(np.random.default_rng(0), n_genes=20)
        stored.X = stored.X.toarray() if layout == "dense" else stored.X.asformat(layout)
        stored.write_h5ad(tmp_path / "cells.h5ad")
    rows, backed = (
        np.random.default_rng(0).permutation(len(stored))[:500],
        read_h5ad(tmp_path / "cells.h5ad", "r"),
    )
    ours, theirs = (cohort_of(x[rows, 2:]).test("treated", n_permutations=9) for x in (backed, stored))
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame())


@pytest.mark.parametrize(
    "column", [lambda t: 20 + 30 * t["treated"] + t["file"], lambda t: np.arange(len(t))]
)
def test_an_age_or_a_row_number_is_no_gene(cells, result, column):
    with pytest.warns(AccuracyWarning, match="'extra'.*left out of the features"):
        cohort = cohort_of(as_table(cells).assign(extra=column), counts=True)
    pd.testing.assert_frame_equal(cohort.test("treated").to_frame(), result.to_frame())


def test_genes_with_equal_counts_get_the_same_pvalues_in_any_order():
    cells = sequenced(np.random.default_rng(0), n_genes=2000, n_cells=20)
    ours, theirs = (
        cohort_of(x)
        .test("treated", n_permutations=9)
        .to_frame()
        .dropna()
        .astype({"feature": str, "population": str})
        for x in (cells, cells[:, ::-1])
    )
    both = ours.merge(theirs, on=["population", "feature"])
    assert len(both) > 1000 and np.allclose(both["pvalue_x"], both["pvalue_y"], atol=0)


def test_a_few_columns_of_whole_numbers_are_measurements(cells):
    assert cohort_of(cells[:, :4]).features == ("g0", "g1", "g2", "g3")


def test_a_slow_trend_keeps_its_digits(cells):
    table = as_table(cells).assign(treated=lambda t: 1000.0 * t["treated"])
    assert "is 1.001" in cohort_of(table, counts=True).test("treated").summary()


@pytest.mark.parametrize("form", [lambda cells: cells, as_table])
def test_chosen_genes_are_still_normalised_by_all(cells, result, form):
    few = (
        cohort_of(form(cells), counts=True, features=["g0", "g1", "g2"])
        .test("treated")
        .to_frame()
        .query("kind == 'mean'")
    )
    both = few.merge(result.to_frame(), on=["population", "feature"])
    assert len(few) == len(both) == 6 and np.allclose(both["pvalue_x"], both["pvalue_y"], atol=0)


def test_the_map_does_not_show_depth():
    cells = sequenced(np.random.default_rng(0), depth=0.3, n_cells=200)
    treated = np.arange(8) % 2 == 1
    thinned, plain = (cohort_of(cells, counts=counts).coordinates()["PCoA 1"] for counts in (True, False))
    assert stats.ttest_ind(thinned[treated], thinned[~treated]).pvalue > 0.01
    assert stats.ttest_ind(plain[treated], plain[~treated]).pvalue < 1e-4


@pytest.mark.slow
def test_depth_alone_gives_no_finding():
    rng = np.random.default_rng(0)
    studies = (cohort_of(sequenced(rng, 12, 0.5, n_cells=40)) for _ in range(60))
    alarms = sum(cohort.test("treated", n_permutations=199).pvalue <= 0.05 for cohort in studies)
    assert alarms <= stats.binom.isf(0.001, 60, 0.05)


@pytest.mark.slow
def test_a_transcriptome_is_never_made_dense():
    cells = sequenced(np.random.default_rng(0), n_cells=500, fold=3)
    wide = AnnData(sparse.hstack([cells.X, sparse.csr_matrix((4000, 80_000), dtype=int)], "csr"), cells.obs)
    tracemalloc.start()
    table = cohort_of(wide).test("treated").to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(table["feature"][:5]) == set("01234") and peak < 4000 * 80_000  # under a byte an entry


@pytest.mark.parametrize(
    "transform",
    [None, np.log1p, lambda X: np.log2(1 + X).astype("f4"), lambda X: X, lambda X: np.log1p(X).round(2)],
)
@pytest.mark.filterwarnings("ignore:.*dominate")
def test_undeclared_counts_name_the_depth_and_no_gene(cells, transform):
    X = cells.X.toarray()
    table = as_table(cells, transform(1e4 * X / X.sum(axis=1, keepdims=True)) if transform else X)
    with pytest.warns(AccuracyWarning, match="sequencing depth differs.*counts=True"):
        found = cohort_of(table).test("treated", n_permutations=19)
    assert found.summary().startswith("The features look like counts") and "g0" not in found._repr_html_()


def test_undeclared_counts_of_equal_depth_are_tested_as_they_are():
    table = as_table(sequenced(np.random.default_rng(0), fold=3))
    assert "The mean of g" in cohort_of(table).test("treated", n_permutations=19).summary()


def test_what_counts_cannot_do(cells):
    with pytest.raises(ValueError, match="needs raw counts.*holds 0.5"):
        cohort_of(as_table(cells).assign(g7=0.5), counts=True)
    with pytest.raises(ValueError, match="needs raw counts.*layer"):
        cohort_of(AnnData(-cells.X, cells.obs), counts=True)
    with pytest.raises(ValueError, match="'g7' has a missing"):
        cohort_of(as_table(cells).assign(g7=lambda t: t["g7"].shift()), counts=True)
    with pytest.raises(ValueError, match="Sample 0 has no counts"):
        cohort_of(AnnData(cells.X.multiply(cells.obs[["file"]].to_numpy()).tocsr(), cells.obs))
    ours, theirs = cohort_of(cells), cohort_of(sequenced(np.random.default_rng(1)))
    with pytest.raises(ValueError, match="Put all the samples in one Cohort"):
        ours.transform(cells)
    with pytest.raises(ValueError, match="scal"):
        kwnb.distance(ours[0], cohort_of(sequenced(np.random.default_rng(1)), kernel=ours.kernel)[0])
    with pytest.raises(ValueError, match="PC1 of counts"):
        kwnb.Atlas(rank=4).fit(ours).transform(theirs)
