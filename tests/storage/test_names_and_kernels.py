"""Names keep their types, and a user's own kernel is asked for and checked."""

import enum
import math
import warnings
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import kwnb
from kwnb import RBF, Atlas, Embedding, Gaussian, Kernel, Linear, Mixture

PARIS = ZoneInfo("Europe/Paris")
NAMES = [
    *("", "1", "nan", 'γδ T\n"</script>\0', "\udc80", 1, -(10**30), 1.0, -0.0, 0.1 + 0.2, 5e-324, -math.inf),
    *(math.nan, True, None, (), ("a", (1, (None, 2.5)), date(2020, 1, 1)), ("array", "type")),
    *(date(1, 1, 1), time(9, 30), datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2, tzinfo=UTC)),
    datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
    datetime(2024, 1, 2, tzinfo=timezone(timedelta(hours=5.5))),
    *(pd.Timestamp("2024-01-02 03:04:05.123456789"), pd.Timestamp("1500-01-02").as_unit("s")),
    *(pd.Timestamp("2024-07-01", tz=PARIS), timedelta(days=-3, microseconds=7), pd.Timedelta(1, "ns")),
    *(
        pd.Period("2024", "Y"),
        pd.Period("2024", pd.offsets.YearEnd(month=3)),
        pd.Period("2024Q2"),
        pd.Period("2024-03"),
        *(
            pd.Period("2024-03-05 10:15:20", unit)
            for unit in ("W", "2W", "3M", "2D", "h", "15min", "s", "ms", "us", "ns")
        ),
        pd.Period("2024", pd.offsets.YearEnd(5)),
    ),
    *(pd.Interval(0.5, math.inf, "left"), pd.Interval(pd.Timestamp("2020"), pd.Timestamp("2021"))),
]


def named(name):
    return Mixture([1, 1], [Gaussian(0, 1), Gaussian(1, 1)], [name, "other"])


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_a_name_keeps_its_type(tmp_path, name):
    kwnb.save(named(name), tmp_path / "m")
    found = kwnb.load(tmp_path / "m").names[0]
    assert type(found) is type(name) and repr(found) == repr(name)
    assert getattr(found, "unit", None) == getattr(name, "unit", None)


@pytest.mark.parametrize(
    "name, plain",
    [
        *((np.int32(3), 3), (np.float32(0.5), 0.5), (np.float64(0.1), 0.1), (np.str_("T"), "T")),
        *((np.True_, True), (np.datetime64("2024-01-02", "ns"), pd.Timestamp("2024-01-02"))),
        (np.timedelta64(90, "m"), pd.Timedelta(minutes=90)),
    ],
)
def test_numpys_scalars_come_back_plain(tmp_path, name, plain):
    kwnb.save(named(name), tmp_path / "m")
    assert repr(kwnb.load(tmp_path / "m").names[0]) == repr(plain)


def test_dates_as_labels(tmp_path):
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-06-01"] * 3))
    for labels in days, days.dt.tz_localize("America/New_York"), days.dt.date, days.dt.to_period("M"):
        mixture = Mixture.from_samples(np.arange(6), labels, kernel=Linear())
        kwnb.save(mixture, tmp_path / "m")
        loaded = kwnb.load(tmp_path / "m")
        assert repr(loaded.names) == repr(mixture.names)
        assert loaded.with_weights(dict(zip(mixture.names, [1, 3]))).weights.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    "name",
    [
        *(b"T", Decimal(1), 1j, frozenset("a"), ("a", (object(),)), pd.NaT),
        *(enum.StrEnum("Cell", "T").T, enum.IntEnum("Stage", "mild").mild, namedtuple("Key", "a b")(1, 2)),
    ],
    ids=lambda name: type(name).__name__,
)
def test_any_other_name_is_refused_and_nothing_is_written(tmp_path, name):
    with pytest.raises((TypeError, ValueError), match="Cannot save this Mixture.*is of type"):
        kwnb.save(named(name), tmp_path / "m")
    assert not list(tmp_path.iterdir())


class Cauchy(Kernel):
    def __init__(self, width, dtype=float):
        self.width, self.dtype = width, dtype

    def __call__(self, X, Y=None):
        return (1 / (1 + cdist(X, X if Y is None else Y, "sqeuclidean") / self.width)).astype(self.dtype)

    def diag(self, X):
        return np.ones(len(X))


class Letters(Kernel):
    def __init__(self, power=1):
        self.power = power

    def __call__(self, X, Y=None):
        return [[len(set(x) & set(y)) ** self.power for y in (X if Y is None else Y)] for x in X]

    def diag(self, X):
        return [len(set(x)) ** self.power for x in X]


class MyRBF(RBF):
    pass


class MyLinear(Linear):
    pass


def save_own(obj, path):
    with pytest.warns(UserWarning, match=r"cannot be stored.*load\(path, kernel=") as caught:
        kwnb.save(obj, path)
    assert caught[0].filename == __file__


X, Y = np.random.default_rng(0).normal(size=(2, 120, 2))
WORDS = ["tea", "ten", "été", "net", "", "a\0b", "tent", "eat"]
RESULTS = {
    "Gaussian": (lambda k: Gaussian.from_samples(X, kernel=k), lambda g: g.variance_function(Y)),
    "Mixture": (lambda k: Mixture.from_samples(X, X[:, 0] > 0, kernel=k), lambda m: m.variance_function(Y)),
    "Embedding": (lambda k: Embedding(X, kernel=k), lambda e: e(Y)),
    "Atlas": (lambda k: Atlas(kernel=k, rank=5).fit([X[:60], X[60:]]), lambda a: a.squared_distances([Y])),
}


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("own", [Cauchy, MyRBF])
def test_your_own_kernel_is_asked_for_and_checked(tmp_path, kind, own):
    (make, result), path = RESULTS[kind], tmp_path / "own"
    save_own(original := make(own(0.7)), path)
    np.testing.assert_array_equal(result(kwnb.load(path, kernel=own(0.7))), result(original))
    with pytest.raises(ValueError, match=rf"own'.*Pass your '{own.__name__}'.*load\(path, kernel="):
        kwnb.load(path)
    for wrong in own(0.7 * (1 + 1e-7)), RBF(2), Linear(), Letters():
        with pytest.raises(ValueError, match=f"own'.* is not the '{own.__name__}' that it was saved with"):
            kwnb.load(path, kernel=wrong)


def test_values_decide_and_not_the_class(tmp_path):
    save_own(Gaussian.from_samples(X, kernel=MyRBF(0.7)), tmp_path / "g")
    assert kwnb.load(tmp_path / "g", kernel=RBF(0.7)).kernel == RBF(0.7)
    save_own(Gaussian.from_samples(X, kernel=Cauchy(1, np.float32), tol=1e-3), tmp_path / "g")
    assert kwnb.load(tmp_path / "g", kernel=Cauchy(1)).kernel == Cauchy(1)  # single precision's rounding
    save_own(Gaussian.from_samples(X, kernel=MyLinear()), tmp_path / "g")
    assert kwnb.load(tmp_path / "g", kernel=MyLinear()).rank == 2
    with pytest.raises(ValueError, match=r"was not Linear\(\) itself"):
        kwnb.load(tmp_path / "g", kernel=Linear())


def test_where_the_warning_is_an_error_nothing_is_written(tmp_path):
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        kwnb.save(Embedding(X, kernel=Cauchy(1)), tmp_path / "e")
    assert not list(tmp_path.iterdir())


def test_a_kernel_that_is_not_needed_must_agree(tmp_path):
    kwnb.save(Embedding(X, kernel=RBF(1)), path := tmp_path / "e")
    assert kwnb.load(path, kernel=RBF(1)).kernel == RBF(1)
    for wrong in RBF(2), MyRBF(1), (RBF(1), RBF(1)):
        with pytest.raises(ValueError, match="Leave kernel out|not a joint"):
            kwnb.load(path, kernel=wrong)
    for no_kernel in "rbf", Cauchy, (RBF(1),), (RBF(1), "rbf"):
        with pytest.raises(TypeError, match="kernel must be a Kernel"):
            kwnb.load(path, kernel=no_kernel)
    kwnb.save(kwnb.pairwise_distances([Gaussian(0, 1)]), path)
    with pytest.raises(ValueError, match="has no kernel"):
        kwnb.load(path, kernel=RBF(1))


def test_points_that_are_text(tmp_path):
    other = Gaussian.from_samples(["note", "tone"], kernel=Letters())
    for words in WORDS, np.array(WORDS), pd.Series(WORDS):
        save_own(mixture := Mixture.from_samples(words, [0, 1] * 4, kernel=Letters()), tmp_path / "m")
        assert kwnb.distance(kwnb.load(tmp_path / "m", kernel=Letters()), other) == kwnb.distance(
            mixture, other
        )
    save_own(Embedding(WORDS, kernel=Letters()), tmp_path / "e")
    assert kwnb.load(tmp_path / "e", kernel=Letters()).points.tolist() == WORDS
    for wrong in Letters(2), RBF(1), Linear():
        with pytest.raises(ValueError, match="is not the 'Letters'"):
            kwnb.load(tmp_path / "e", kernel=wrong)


@pytest.mark.parametrize("points", [[{1, 2}, {2}], [(1, 2), (3,)], [b"tea", b"ten"], ["tea", ("t", "e")]])
def test_other_points_are_refused(tmp_path, points):
    with pytest.raises(TypeError, match="points are of type .* only vectors and text"):
        kwnb.save(Embedding(points, kernel=Letters()), tmp_path / "e")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::kwnb.AccuracyWarning")
@pytest.mark.parametrize("points, first", [(WORDS, Letters()), (X[:8], Cauchy(2))])
@pytest.mark.parametrize("second", [RBF(0.5), Cauchy(1)])
def test_a_joint_with_your_own_kernels(tmp_path, points, first, second):
    model = kwnb.ConditionalEmbedding(points, Y[:8], kernel_x=first, kernel_y=second, regularization=0.01)
    joint, path, both = model.joint(Embedding(points, kernel=first)), tmp_path / "j", type(second) is Cauchy
    for original in joint, joint.to_gaussian():
        save_own(original, path)
        for given in (first, second), joint.kernel, *([] if both else [first]):
            loaded = kwnb.load(path, kernel=given)
            assert loaded.kernel == joint.kernel and joint.inner(loaded) == joint.inner(original)
        with pytest.raises(ValueError, match="Pass the pair" if both else "Pass your"):
            kwnb.load(path)
        with pytest.raises(ValueError, match="is not the"):
            kwnb.load(path, kernel=(second, first))
    save_own(Embedding(points, kernel=first), path)
    with pytest.raises(ValueError, match="not a joint"):
        kwnb.load(path, kernel=(first, second))
