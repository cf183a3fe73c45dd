"""Predicting a sample's outcome by logistic regression: from an atlas's vectors, or the features' means."""

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kwnb

from . import data
from .common import show, size, trials


def compare(task, cohort, y, donors):
    """Each trial divides the donors into folds anew."""
    samples, aucs = [cohort.points(name) for name in cohort], {"atlas": [], "means": []}
    means = [points.mean(axis=0) for points in samples]
    for name, X, first in (
        ("atlas", samples, kwnb.Atlas(scale="standard")),
        ("means", means, StandardScaler()),
    ):
        model = make_pipeline(first, LogisticRegression(class_weight="balanced"))
        for seed in trials(5):
            folds = StratifiedGroupKFold(size(5, 2), shuffle=True, random_state=seed)
            score = cross_val_predict(model, X, y, groups=donors, cv=folds, method="decision_function")
            aucs[name].append(roc_auc_score(y, score))
    show(f"AUC for {task}, in {y.sum()} of {len(y)}", pd.DataFrame(aucs).agg(["mean", "std"]))


def kidney():
    """The patients with at least ten glomeruli."""
    table = data.kidney()
    table["eGFR"] = data.arrays("kidney")["status"][table["patient"]]
    cohort = kwnb.Cohort(table, sample="patient", covariates=["eGFR"], min_points=10)
    for level in "<30", ">60":
        compare(f"eGFR {level}", cohort, (cohort.samples["eGFR"] == level).to_numpy(), cohort.names)


def stimulation():
    cohort = data.paired_cohort(data.bcrxl())
    stimulated = (cohort.samples["condition"] == "BCR-XL").to_numpy()
    compare("stimulation", cohort, stimulated, cohort.samples["donor"])


PARTS = [kidney, stimulation]
