"""Studies of raw single-cell counts. edgeR is the baseline where Rscript has edgeR and statmod."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import kwnb

from . import data
from .common import show, size, trials

SEED = 2026  # the method's constants were chosen on other draws
EDGER = """
suppressMessages(library(edgeR))
arguments <- commandArgs(TRUE)
sums <- read.csv(arguments[1], check.names = FALSE)
found <- lapply(split(sums, sums$cell_type), function(rows) try({
  design <- model.matrix(as.formula(arguments[2]), rows)
  y <- DGEList(t(rows[, -(1:3)]))
  y <- calcNormFactors(y[filterByExpr(y, group = rows$arm), , keep.lib.sizes = FALSE])
  table <- glmQLFTest(glmQLFit(estimateDisp(y, design), design, robust = TRUE))$table
  data.frame(population = rows$cell_type[1], feature = rownames(table), pvalue = table$PValue)
}, silent = TRUE))
write.csv(do.call(rbind, Filter(is.data.frame, found)), arguments[1], row.names = FALSE)
"""


@cache
def has_edger():
    check = ["Rscript", "-e", "library(edgeR); library(statmod)"]
    return bool(shutil.which("Rscript")) and subprocess.run(check, capture_output=True).returncode == 0


def edger(cells, paired):
    """The quasi-likelihood test of each cell type's sums, with q-values over all the cell types.

    It has edgeR's own filter of genes, TMM normalisation and the robust prior.
    """
    groups = cells.obs.groupby(["cell_type", "donor", "arm"]).indices
    groups = {key: rows for key, rows in groups.items() if len(rows) > 1}
    sums = np.vstack([cells.X[rows].sum(axis=0) for rows in groups.values()])
    index = pd.MultiIndex.from_tuples(groups, names=["cell_type", "donor", "arm"])
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(sums, index, cells.var_names).to_csv(path := Path(folder, "table.csv"))
        Path(folder, "test.R").write_text(EDGER)
        formula = "~ donor + arm" if paired else "~ arm"
        subprocess.run(["Rscript", Path(folder, "test.R"), path, formula], check=True, capture_output=True)
        table = pd.read_csv(path)
    return table.assign(qvalue=stats.false_discovery_control(table["pvalue"]))


def group_test(cells, paired):
    cells.obs["file"] = cells.obs["donor"] + cells.obs["arm"]
    cohort = kwnb.Cohort(cells, sample="file", label="cell_type", covariates=["donor", "arm"])
    return cohort.test("arm", within="donor" if paired else None)


def split(rng, cells, paired, depth=1.0, n_changed=0):
    """Deal each donor's cells, or whole donors, to two arms. Thin one arm, and halve some genes in either."""
    cells, donors = cells.copy(), pd.factorize(cells.obs["donor"])[0]
    arm = rng.integers(2, size=len(donors)) if paired else rng.permutation(donors.max() + 1)[donors] % 2
    cells.obs["arm"], X = np.array(["a", "b"])[arm], cells.X
    cell_type = rng.choice(["B cells", "CD14+ Monocytes", "CD4 T cells"])
    own, rows = (cells.obs["cell_type"] == cell_type).to_numpy(), X.tocoo().row
    genes = rng.choice(np.flatnonzero(X[own].sum(axis=0) > size(200, 0)), n_changed, replace=False)
    halved_in = np.full(X.shape[1], -1)
    halved_in[genes] = np.arange(n_changed) % 2
    kept = np.where(arm[rows], depth, 1) / (1 + (own[rows] & (halved_in[X.indices] == arm[rows])))
    X.data[:] = rng.binomial(X.data, kept)
    return cells, {(cell_type, gene) for gene in cells.var_names[genes]}


def discoveries(cells, paired):
    """For each method, the pairs of a cell type and a gene with q ≤ 0.05."""
    tables = {"kwnb": group_test(cells, paired).to_frame()}
    if has_edger():
        tables["edgeR"] = edger(cells, paired)
    hits = {
        name: table[(table["qvalue"] <= 0.05) & table["feature"].notna()] for name, table in tables.items()
    }
    return {name: set(zip(rows["population"], rows["feature"])) for name, rows in hits.items()}


def planted():
    """In one cell type, 100 genes are halved: half of them in one arm, and half in the other."""
    rng, controls = np.random.default_rng(SEED), data.counts("kang_controls")
    for paired in (True, False):
        found = []
        for _ in trials(20):
            cells, changed = split(rng, controls, paired, n_changed=size(100, 4))
            for method, hits in discoveries(cells, paired).items():
                found.append((method, len(hits & changed), len(hits - changed) / max(len(hits), 1)))
        table = pd.DataFrame(found, columns=["method", "true genes", "false discovery rate"])
        show("8 pairs" if paired else "4 donors against 4", table.groupby("method").agg(["mean", "sem"]))


def depth():
    """One arm is thinned to a fraction of its sequencing depth, and nothing else changes."""
    rng, controls = np.random.default_rng(SEED), data.counts("kang_controls")

    def alarm(paired, fraction):
        return group_test(split(rng, controls, paired, fraction)[0], paired).pvalue <= 0.05

    rates = {
        f"{paired=}": {k: np.mean([alarm(paired, k) for _ in trials(200)]) for k in size([0.5, 0.7], [0.5])}
        for paired in (True, False)
    }
    show("Any finding at an adjusted 0.05", rates)


def interferon():
    cells = data.counts("kang_stimulated")
    cells.obs["arm"] = cells.obs["condition"]
    found = discoveries(cells, paired=True)
    print(
        {method: len(hits) for method, hits in found.items()},
        len(set.intersection(*found.values())),
        "shared",
    )


PARTS = [planted, depth, interferon]
