"""The guide to drift runs on other tables once one cell is changed."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def test_a_csv_file_out_of_order_with_gaps_and_several_rows_for_each_user(edit_and_run, tmp_path):
    rng, n = np.random.default_rng(0), 1500
    when = pd.date_range("2023-03-01", periods=n, freq="10min", tz="Asia/Tokyo")
    log = pd.DataFrame({"when": when, "user": [f"user {k // 3}" for k in range(n)], "day": when.day})
    log["delay ($)"] = rng.lognormal(3, 1, n) * np.where(when.day >= 9, 3, 1)
    log["browser"], log["signed in"] = rng.choice(["a", "b", None], n), rng.random(n) < 0.5
    log.loc[[5, 700], "when"] = pd.NaT
    log.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    found, printed = edit_and_run(
        "10_reference",
        "table, time, window, n_reference = pd.read_csv('log.csv'), 'when', 'D', 6\n"
        "inspect, ignore, unit = -2, ['day'], 'user'",
    )
    assert "11 windows hold 1,498 of the 1,500 rows" in printed and "starts at 2023-03-10:" in printed
    assert set(found["findings"]["feature"].dropna()) == {"delay ($)"}
    assert found["alarms"] == ["2023-03-09", "2023-03-10", "2023-03-11"]
    assert found["ranking"].to_frame().index[-1] == "collapsed to 30 rows"


EMBEDDINGS = "table, time = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 20))), None\n"


def test_embeddings_without_dates_or_drift(edit_and_run):
    found, printed = edit_and_run("10_reference", EMBEDDINGS + "window, n_reference = 150, 4")
    assert list(found["later"]) == ["600", "750"] and not found["alarms"] and found["findings"].empty


def test_too_few_windows_get_the_remedy(edit_and_run):
    with pytest.raises(ValueError, match="smaller n_reference"):
        edit_and_run("10_reference", EMBEDDINGS + "window = 150")
