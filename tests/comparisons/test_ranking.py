import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kwnb
from kwnb import Reference


@pytest.mark.slow
@pytest.mark.parametrize("size", [24, 70])
def test_a_history_shows_every_day_in_order_and_marks_a_lone_bad_one(size):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=70)
    batches = {day: rng.normal(2.0 * (k == 61), 1, (size, 3)) for k, day in enumerate(days)}
    ranking = Reference(rng.normal(size=(600, 3))).rank(batches)
    lines = {line.get_label()[:5]: line.get_xdata() for line in ranking.plot(Figure().subplots()).lines}
    assert 61 in lines["alarm"] and sorted([*lines["no al"], *lines["alarm"]]) == list(range(70))
    # At this rate of false discoveries, a second alarm has a chance of about 0.1, and a third of 0.015.
    assert len(lines["alarm"]) <= 2 and ranking.summary().startswith(f"{len(lines['alarm'])} of 70 batches")
    assert "2024-03-02" in ranking.summary().splitlines()[0]
    table = ranking.to_frame().sort_values("pvalue")
    by_definition = np.minimum.accumulate((table["pvalue"] * 70 / np.arange(1, 71))[::-1])[::-1]
    assert np.allclose(table["qvalue"], by_definition)


def test_a_small_batch_gets_its_pvalue_and_no_estimate():
    X, a, b = np.random.default_rng(0).normal(size=(3, 500, 3))
    reference = Reference(X)
    ranking = reference.rank({"small": a[:33] + 1, "near": a, "far": b + 0.5})
    table = ranking.to_frame()
    assert table.index.tolist() == ["near", "far", "small"] and table["squared"].isna().tolist() == [0, 0, 1]
    assert table["pvalue"]["small"] == reference.compare(a[:33] + 1).pvalue == 0.001
    assert (
        "'near', and it is nearer than the next, 'far'" in ranking.summary()
        and "too few for an estimate: 'small'" in ranking.summary()
    )
    assert "not shown to be nearer" in reference.rank({"a": a, "b": b}).summary()


def test_a_batch_beyond_reach_is_never_called_nearer():
    real, a, b = np.random.default_rng(12).random((3, 400, 64))
    reference = Reference(real)
    ranking = reference.rank({"blown up": 255 * a, "offset": b + 0.5})
    assert ranking.to_frame()["squared"].idxmax() == ranking.to_frame().index[-1] == "blown up"
    assert "beyond the kernel's reach" in ranking.summary() and ranking.plot(Figure().subplots()).lines
    with pytest.warns(kwnb.AccuracyWarning, match="'blown up' lies beyond"):
        assert ranking.difference("blown up", "offset").interval()[1] > 0
    with pytest.warns(kwnb.AccuracyWarning, match="batch lies beyond"):
        _ = reference.compare(255 * a).estimate


def test_a_time_stamp_is_left_out_of_every_batch():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(900, 2))).assign(time=1.7e9 + rng.exponential(60, 900).cumsum())
    reference = Reference(log[:500])
    ranking = reference.rank({"monday": log[500:700], "tuesday": log[700:]})
    assert (
        "'time' (only rises or falls, like a time stamp)" in ranking.summary()
        and ranking.to_frame()["squared"].abs().max() < 0.05
    )
    with pytest.raises(ValueError, match="'time' runs on"):
        reference.rank({"shuffled": log[500:700].sample(frac=1, random_state=0), "tuesday": log[700:]})


@pytest.mark.parametrize("empty", [np.empty((0, 3)), [], pd.DataFrame(), iter([]), np.full((5, 3), np.nan)])
def test_the_error_for_an_empty_batch_names_it(empty):
    X, Y = np.random.default_rng(0).normal(size=(2, 100, 3))
    with pytest.raises(ValueError, match=r"batches\['tuesday'\] (is empty|has no)"):
        Reference(X).rank({"monday": Y[:9], "tuesday": empty})
