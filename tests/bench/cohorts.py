"""Two real studies, which are not part of this project. The performance page gives their layout."""

import argparse
import warnings

import numpy as np
import pandas as pd

import kwnb

PATHS = dict.fromkeys(["hipc", "bcrxl", "kidney"])  # `make bench` fills these in


class NoPath(Exception):
    pass


def path_of(study):
    if not PATHS[study]:
        raise NoPath(study)
    return PATHS[study]


def bcrxl(path):
    """A long table of cells, with each one's file, donor, condition and population."""
    with np.load(path) as file:
        cells, sample = pd.DataFrame(file["X"].astype(float), columns=file["markers"]), file["sample"]
        described = {key: pd.Categorical(file[key])[sample] for key in ("donor", "condition")}
        population = pd.Categorical.from_codes(file["label"], file["populations"])
    cells = cells.assign(file=sample, population=population, **described)
    return cells.assign(condition=cells["condition"].cat.reorder_categories(["Reference", "BCR-XL"]))


def paired(cells):
    return kwnb.Cohort(cells, sample="file", label="population", covariates=["donor", "condition"])


def kidney(path):
    """A long table of glomeruli, the same as a list of arrays, and whose eGFR is above 60."""
    with np.load(path) as file:
        X, patient, healthy = file["X"], file["sample"], file["status"] == ">60"
        table = pd.DataFrame(X, columns=file["features"]).assign(patient=patient)
    return table, [X[patient == k] for k in range(len(healthy))], healthy


def run(description, *parts, files=("hipc", "bcrxl", "kidney", "embeddings")):
    """The command line of a page's figures."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(named)} (default: all)")
    for name in files:
        parser.add_argument(f"--{name}", help="the path of that data set")
    parser.add_argument("--seed", type=int, default=0, help="for the page on two tables")
    parser.add_argument("--trials", type=int, help="for each simulation (default: as in the manual)")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the figures include the cases that kwnb warns of
    for name in options.parts or named:
        named[name](options)
