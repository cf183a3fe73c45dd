"""The guide to drift runs on other tables once one cell is changed."""

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def test_a_csv_file_out_of_order_with_gaps_and_several_rows_for_each_user(edit_and_run, tmp_path):
    rng, n = np.random.default_rng(0), 1500
    when = pd.date_range("2023-03-03", periods=n, freq="10min", tz="America/New_York")
    log = pd.DataFrame({"when": when, "user": [f"user {k // 3}" for k in range(n)], "day": when.day})
    log["delay ($)"] = rng.lognormal(3, 1, n) * np.where(when.day >= 11, 3, 1)
    log["browser"], log["signed in"] = rng.choice(["a", "b", None], n), rng.random(n) < 0.5
    log.loc[[5, 700], "when"] = pd.NaT
    log.loc[::50, "user"] = None
    log.sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    found, printed = edit_and_run(
        "10_reference",
        "table, time, window, n_reference = pd.read_csv('log.csv'), 'when', 'D', 6\n"
        "inspect, ignore, unit = -1, ['day'], 'user'",
    )
    assert "The last window, 2023-03-13, is under half" in printed and "starts at 2023-03-12:" in printed
    assert "10 windows hold 1,432 of the 1,500 rows" in printed  # the clocks go forward on the last day
    assert set(found["findings"]["feature"].dropna()) == {"delay ($)"}
    assert found["alarms"] == ["2023-03-11", "2023-03-12"]
    assert found["ranking"].to_frame().index[-1] == "collapsed to 30 rows"


EMBEDDINGS = "table, time = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 20))), None\n"


def test_embeddings_without_dates_or_drift(edit_and_run):
    found, printed = edit_and_run("10_reference", EMBEDDINGS + "window, n_reference = 150, 4")
    assert list(found["later"]) == ["600", "750"] and not found["alarms"] and found["findings"].empty


@pytest.mark.parametrize(
    ("dates", "span"),
    [
        ("np.repeat(range(2001, 2016), 60)", "01 January 2001 to 01 January 2015"),
        ("[f'01/03/{2001 + k // 60}' for k in range(900)]; date_format = '%d/%m/%Y'", "01 March 2001 to"),
    ],
)
def test_years_and_dates_with_the_day_first(edit_and_run, dates, span):
    changes = f"{EMBEDDINGS}time, window = 'when', 'Y'\ntable['when'] = {dates}"
    printed = edit_and_run("10_reference", changes, until="kwnb.Reference(past")[1]
    assert span in printed and "15 windows hold 900" in printed


@pytest.mark.parametrize(("window", "remedy"), [(150, "smaller n_reference"), ("W", "a number of rows")])
def test_unsuitable_windows_get_the_remedy(edit_and_run, window, remedy):
    with pytest.raises(ValueError, match=remedy):
        edit_and_run("10_reference", f"{EMBEDDINGS}window = {window!r}")
