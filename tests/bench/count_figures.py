"""The figures on the manual's page on counts, beside edgeR. They need Rscript, with edgeR and statmod."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

import kwnb

from . import cohorts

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


def load(path):
    with np.load(path) as arrays:
        X = sparse.csr_matrix((arrays["data"], arrays["indices"], arrays["indptr"]), arrays["shape"])
        obs = pd.DataFrame({key[4:]: arrays[key] for key in arrays if key.startswith("obs_")})
        return AnnData(X, obs.rename(index=str), pd.DataFrame(index=arrays["genes"]))


def edger(cells, paired):
    """The quasi-likelihood test of each cell type's sums, with q-values over all the cell types."""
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


def ours(cells, paired):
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
    genes = rng.choice(np.flatnonzero(X[own].sum(axis=0) > 200), n_changed, replace=False)
    halved_in = np.full(X.shape[1], -1)
    halved_in[genes] = np.arange(n_changed) % 2
    kept = np.where(arm[rows], depth, 1) / (1 + (own[rows] & (halved_in[X.indices] == arm[rows])))
    X.data[:] = rng.binomial(X.data, kept)
    return cells, {(cell_type, gene) for gene in cells.var_names[genes]}


def _discoveries(table):
    rows = table[(table["qvalue"] <= 0.05) & table["feature"].notna()]
    return set(zip(rows["population"], rows["feature"]))


def planted(options):
    rng, controls = np.random.default_rng(SEED), load(options.kang_controls)
    for paired in (True, False):
        found = []
        for _ in range(options.trials or 20):
            cells, changed = split(rng, controls, paired, n_changed=100)
            both = map(_discoveries, (ours(cells, paired).to_frame(), edger(cells, paired)))
            found.append([[len(x & changed), len(x - changed) / max(len(x), 1)] for x in both])
        print(f"paired={paired}: true genes and false discovery proportion, for kwnb and then edgeR")
        print(np.mean(found, axis=0).round(3).tolist(), "±", stats.sem(found).round(3).tolist(), flush=True)


def depth(options):
    rng, controls = np.random.default_rng(SEED), load(options.kang_controls)
    for paired in (True, False):
        for share in (0.5, 0.7):
            kinds = []
            for _ in range(options.trials or 200):
                result = ours(split(rng, controls, paired, share)[0], paired)
                kinds.append(result.to_frame()["kind"][0] if result.pvalue <= 0.05 else "none")
            print(f"paired={paired}, depth {share}:", pd.Series(kinds).value_counts().to_dict(), flush=True)


def composition(options):
    """How often the population that grows is named, and how often any other is."""
    rng, ill = np.random.default_rng(SEED), np.arange(16) < 8
    for n_populations, fold in ((3, 5), (5, 1), (5, 2), (5, 5), (10, 2), (10, 5)):
        found = []
        for _ in range(options.trials or 300):
            odds = rng.lognormal(0, 0.2, (16, n_populations)) * rng.lognormal(0, 0.7, n_populations)
            odds[ill, 0] *= fold
            counts = rng.multinomial(rng.integers(300, 1500, 16), odds / odds.sum(axis=1, keepdims=True))
            file, gate = np.divmod(np.arange(counts.size).repeat(counts.ravel()), n_populations)
            cells = pd.DataFrame({"file": file, "gate": gate, "ill": ill[file]})
            result = kwnb.Cohort(cells, sample="file", label="gate", covariates="ill").test("ill")
            named = result.by_population["share_adjusted"].to_numpy() <= 0.05
            tests = stats.ttest_ind(*np.split(counts / counts.sum(axis=1, keepdims=True), 2))
            plain = tests.pvalue * n_populations <= 0.05
            found.append([named[0], named[1:].any(), plain[0], plain[1:].any()])
        print(f"| {n_populations} | {fold} |", np.mean(found, axis=0).round(3), flush=True)


def stimulated(options):
    cells = load(options.kang_stimulated)
    cells.obs["arm"] = cells.obs["condition"]
    table, baseline = ours(cells, True).to_frame(), edger(cells, True)
    first, second = _discoveries(table), _discoveries(baseline)
    print(f"kwnb {len(first)}, edgeR {len(second)}, both {len(first & second)}")
    print(table.query("feature == 'ISG15'").to_string())


def screen(options):
    """Each target against the control, in the whole screen and alone."""
    cells = load(options.papalexi)
    cells = cells[cells.obs["guide_frac"] >= 0.8].copy()
    cells.obs["well"] = cells.obs["target"] + cells.obs["rep"]

    def genes(cells):
        cohort = kwnb.Cohort(cells, sample="well", covariates=["target", "rep"], min_points=10)
        table = cohort.test("target", within="rep", reference="non-targeting").to_frame()
        return table.query("kind == 'mean'").groupby("level")["pvalue"].min()

    whole = genes(cells)
    alone = [genes(cells[cells.obs["target"].isin([name, "non-targeting"])]) for name in whole.index]
    table = np.log10(pd.concat({"whole": whole, "alone": pd.concat(alone)}, axis=1)).sort_values("whole")
    print(table.round(1).T.to_string(), table.corr("spearman"), sep="\n")


def transcriptome(n_cells, n_genes=15_000, per_cell=500):
    """Cells of 8 pairs and 8 types, each with this many genes."""
    rng, step = np.random.default_rng(SEED), n_genes // per_cell
    genes = step * np.arange(per_cell, dtype=np.int32) + rng.geometric(0.15, (n_cells, per_cell)) % step
    counts = rng.geometric(0.5, genes.size).astype(np.float32)
    X = sparse.csr_matrix((counts, genes.ravel(), per_cell * np.arange(n_cells + 1)), (n_cells, n_genes))
    columns = {"donor": "abcdefgh", "arm": "xy", "cell_type": "ABCDEFGH"}
    obs = pd.DataFrame({key: rng.choice(list(names), n_cells) for key, names in columns.items()})
    return AnnData(X, obs.rename(index=str))


if __name__ == "__main__":
    files = ("kang_controls", "kang_stimulated", "papalexi")
    cohorts.run(__doc__, planted, depth, composition, stimulated, screen, files=files)
