"""The manual's recipe for prediction, run as it is shown."""

import re
from pathlib import Path

import numpy as np

PAGE = (Path(__file__).parents[2] / "nbs/manual/prediction.md").read_text(encoding="utf-8")


def figures(capsys, n_cases, spread, donor_sd, n_features):
    """Each model's AUC and balanced accuracy, on 40 donors of three samples. Cases are wider in a feature."""
    rng, file = np.random.default_rng(0), np.repeat(np.arange(120), 40)
    donor = file // 3
    X = rng.normal(size=(len(file), n_features))
    X[donor < n_cases, 0] *= spread
    X += rng.normal(0, donor_sd, (40, n_features))[donor]
    data = {"samples": np.split(X, 120), "donors": donor[::40], "is_case": donor[::40] < n_cases}
    exec(re.search(r"```python\n(import kwnb.*?)```", PAGE, re.DOTALL)[1], data)
    printed = re.findall(r"(\w+): AUC ([\d.]+), balanced accuracy ([\d.]+)", capsys.readouterr().out)
    return {name: (float(auc), float(accuracy)) for name, auc, accuracy in printed}


def test_the_rare_class_is_found(capsys):
    found = figures(capsys, n_cases=5, spread=2, donor_sd=0.1, n_features=3)
    assert min(found["atlas"]) > 0.85 and max(found["means"]) < 0.75


def test_recognising_a_donor_does_not_count(capsys):
    """Donors are easy to tell apart, and status does nothing. Folds by sample would score about 1."""
    found = figures(capsys, n_cases=20, spread=1, donor_sd=1, n_features=30)
    assert max(*found["atlas"], *found["means"]) < 0.75
