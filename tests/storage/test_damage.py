"""A file that is not as it was saved either loads right, or is refused by name."""

import hashlib
import io
import json
import pickle
import random
import sys
import tracemalloc
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import kwnb

FROZEN = Path(__file__).with_name("version_1")
VERSION_1 = sorted(path.name for path in FROZEN.glob("*.npz") if path.stem not in ("words", "sketched"))
VERSION_2 = sorted(f"../version_2/{path.name}" for path in FROZEN.with_name("version_2").glob("*.npz"))
FILES = VERSION_1 + VERSION_2
GROUP_TEST = "../version_2/groups.npz"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def opened(name):
    """The header of a frozen file, and the bytes of its other members."""
    with zipfile.ZipFile(FROZEN / name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    return json.loads(np.load(io.BytesIO(members.pop("header.npy"))).item()), members


def rewrite(path, header, members, *, sign=True, compression=zipfile.ZIP_STORED):
    """A well-formed archive. To sign it is to make a new checksum, as the manual describes it."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    members = {"header.npy": npy(np.array(text)), **members}
    if sign:
        names = sorted(members.keys() - {"checksum.npy"})
        listing = "".join(f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in names)
        members["checksum.npy"] = npy(np.array(hashlib.sha256(listing.encode()).hexdigest().encode()))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shared.npz"


def refused(path, cause):
    with pytest.raises(ValueError, match=f"^Cannot load '.*shared.npz': .*{cause}") as caught:
        kwnb.load(path)
    assert type(caught.value) is ValueError


def attempt(path):
    """The object, or None if the file is properly refused."""
    try:
        return kwnb.load(path)
    except ValueError as error:
        assert str(error).startswith(f"Cannot load '{path}': ") and len(str(error)) < 700
        return None


def damaged(content, rng):
    content, how = bytearray(content), rng.randrange(6)
    # Most of the structure is in zip's records and at the start of each member.
    marks = [i for i in range(len(content)) if content.startswith(b"PK", i)]
    at = min(rng.choice(marks) + rng.randrange(rng.choice([46, 200, 2000])), len(content) - 1)
    if how == 0:
        content[at] ^= 1 << rng.randrange(8)
    elif how == 1:
        content[at : at + 4] = rng.choice([b"\0\0\0\0", b"\xff\xff\xff\xff", rng.randbytes(4)])
    elif how == 2:
        del content[rng.randrange(len(content)) :]
    elif how == 3:
        del content[at : at + rng.randrange(1, 100)]
    elif how == 4:
        content[at:at] = rng.randbytes(rng.randrange(1, 100))
    else:
        content[rng.randrange(len(content))] = rng.randrange(256)
    return content


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_random_damage_to_the_archive(path, name):
    rng, whole, outcomes = random.Random(name), (FROZEN / name).read_bytes(), Counter()
    original = pickle.dumps(kwnb.load(FROZEN / name))
    for _ in range(200):
        path.write_bytes(damaged(whole, rng))
        loaded = attempt(path)
        assert loaded is None or pickle.dumps(loaded) == original
        outcomes[loaded is None] += 1
    assert outcomes[True] > 100 and outcomes[False] > 0  # a member's date, for one, means nothing


STRANGERS = [
    *(
        None,
        True,
        0,
        -1,
        1,
        3,
        10**400,
        0.5,
        1e308,
        float("nan"),
        "",
        "linear",
        "custom",
        "Mixture",
        "product",
    ),
    *([], [[]], [1, 1], ["a"], [[0, 1], [0, 2]], {}, {"type": "date", "value": 3}, {"type": []}),
    *({"array": "header"}, {"array": "weights"}, {"type": "rbf", "gamma": 1}, {"type": "linear"}),
    {"type": "timestamp", "value": "now", "zone": None, "unit": "s"},
    {"type": "timestamp", "value": "2024-01-01", "zone": None, "unit": "h"},
]


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def altered(header, rng):
    header = json.loads(json.dumps(header))
    (node, key), (other, its_key) = rng.sample(list(places(header)), 2)
    if (how := rng.randrange(4)) == 0:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(other[its_key])) if how == 1 else rng.choice(STRANGERS)
    return header


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_random_changes_to_the_header(path, name):
    """All are refused. With a new checksum some describe another object, which must then be a whole one."""
    rng, (header, members), outcomes = random.Random(name), opened(name), Counter()
    for _ in range(150):
        changed = altered(header, rng)
        rewrite(path, changed, members, sign=False)
        assert (attempt(path) is None) == (json.dumps(changed) != json.dumps(header))
        rewrite(path, changed, members)
        if (loaded := attempt(path)) is not None:
            kwnb.save(loaded, path)
            assert repr(kwnb.load(path)) == repr(loaded)
        outcomes[loaded is None] += 1
    assert outcomes[True] > 50 and outcomes[False] > 0


@pytest.mark.parametrize("name", FILES)
def test_random_damage_inside_a_well_formed_zip(path, name):
    rng, (header, members) = random.Random(name), opened(name)
    for _ in range(60):
        content = bytearray(members[key := rng.choice(sorted(members))])
        content[rng.randrange(rng.choice([80, len(content)]))] ^= 1 << rng.randrange(8)
        rewrite(path, header, members | {key: bytes(content)}, sign=False)
        assert attempt(path) is None


@pytest.mark.parametrize("name", VERSION_1)
def test_every_array_is_needed_and_must_have_its_shape(path, name):
    header, members = opened(name)
    for key in members.keys() - {"checksum.npy"}:
        array = np.load(io.BytesIO(members[key]))
        rewrite(path, header, {k: content for k, content in members.items() if k != key})
        refused(path, "has no array")
        for wrong, cause in [
            (np.zeros((len(array) + 1, *array.shape[1:])), "shape|one row"),
            (array[..., None], "must have shape"),
            (array.astype(np.float32), "must hold float64"),
        ]:
            rewrite(path, header, members | {key: npy(wrong)})
            refused(path, cause)


@pytest.mark.slow
@pytest.mark.parametrize("name", VERSION_2)
def test_every_array_of_a_table_is_needed_and_must_have_its_shape(path, name):
    header, members = opened(name)
    for key in members.keys() - {"checksum.npy"}:
        array = np.load(io.BytesIO(members[key]))
        rewrite(path, header, {k: content for k, content in members.items() if k != key})
        refused(path, "has no array")
        changes = [(array[..., None], "must have shape"), (array.astype("S8"), "hold")]
        if key != "null.npy" and "categories" not in key:  # nothing else gives the lengths of those
            changes.append((np.concatenate([array, array[:1]]), "shapes disagree|is not valid"))
        for wrong, cause in changes:
            rewrite(path, header, members | {key: npy(wrong)})
            refused(path, cause)


def json_bytes(text):
    return np.frombuffer(text.encode(), np.uint8)


@pytest.mark.parametrize(
    "key, change, cause",
    [
        ("by_point.columns.2.codes", lambda a: a + 2, "positions among the categories"),
        ("by_point.columns.2.codes", lambda a: a - 2, "positions among the categories"),
        ("by_point.columns.2.categories.values", lambda a: json_bytes('["a","a"]'), "is not valid"),
        ("by_point.index.column.values", lambda a: a[:-1], "is not valid"),
        ("by_point.index.column.values", lambda a: json_bytes('"text"'), "not a list"),
        ("by_point.index.column.values", lambda a: json_bytes('[{"type":"code"}]'), "is not valid"),
        ("by_point.index.column.values", lambda a: json_bytes("[" * 100_000), "nested too deeply"),
        ("by_point.headings.column.values", lambda a: json_bytes('["a","b","c"]'), "no column 'score'"),
        ("findings.columns.4.values", lambda a: a > 0, "float64 in column 'estimate'"),
    ],
)
def test_tables_that_mean_nothing(path, key, change, cause):
    header, members = opened(GROUP_TEST)
    rewrite(path, header, members | {f"{key}.npy": npy(change(np.load(io.BytesIO(members[f"{key}.npy"]))))})
    refused(path, cause)


def test_a_group_test_has_version_2_and_no_kernel(path):
    header, members = opened(GROUP_TEST)
    rewrite(path, header | {"version": 1}, members)
    refused(path, "version must be at least 2")
    with pytest.raises(ValueError, match="GroupTest, which has no kernel"):
        kwnb.load(FROZEN / GROUP_TEST, kernel=kwnb.RBF(1))


def test_foreign_files(path):
    whole = (FROZEN / "gaussian.npz").read_bytes()
    for content, cause in [
        (b"", "empty"),
        (whole[:-1], "truncated"),
        (b"a,b\n1,2\n", "not an .npz archive"),
        (pickle.dumps(kwnb.Gaussian(0, 1)), "not an .npz archive"),
        (npy(np.ones(3)), "not an .npz archive"),
    ]:
        path.write_bytes(content)
        refused(path, cause)
    np.savez_compressed(path, mu=np.zeros(3), sigma=np.eye(3))
    refused(path, "not written by kwnb.save")
    np.savez(path, header=np.ones(3), checksum=np.ones(3))
    refused(path, "not written by kwnb.save")
    rewrite(path, *opened("gaussian.npz"), compression=zipfile.ZIP_DEFLATED)
    refused(path, "compressed")


@pytest.mark.parametrize(
    "header, cause",
    [
        *((text, "not valid JSON") for text in (b"{", b"\xff\xfe\xfd", b"[" * 100_000)),
        *((header, "not that of a kwnb file") for header in ([], {"format": "other", "version": 1})),
        *(({"format": "kwnb", "version": v}, "no valid version") for v in (0, "1", True, 1.0, None)),
        ({"format": "kwnb", "version": 1, "kind": "Cohort"}, "'Cohort', which this kwnb does not know"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_foreign_headers(path, header, cause):
    rewrite(path, header, {})
    refused(path, cause)


def test_a_later_version_is_named_whatever_else_has_changed(path):
    rewrite(path, {"format": "kwnb", "version": 4}, {}, sign=False)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("new.bin", "?")
    refused(path, "version 4.*Upgrade kwnb")


def test_an_array_that_numpy_rewrote(path):
    with np.load(FROZEN / "gaussian.npz") as archive:
        arrays = dict(archive)
    np.savez(path, **arrays)
    assert kwnb.load(path).mean.tolist() == arrays["components.0.mean"].tolist()
    for change in {"components.0.mean": arrays["components.0.mean"] + 1e-9}, {"extra": np.ones(1)}:
        np.savez(path, **arrays | change)
        refused(path, "checksum does not match, so it was altered")


def test_later_additions_are_passed_over(path):
    header, members = opened("mixture.npz")
    header["notes"] = header["kernel"]["notes"] = header["components"][0]["notes"] = {"array": "notes"}
    rewrite(path, header, members | {"notes.npy": npy(np.arange(3))})
    assert pickle.dumps(kwnb.load(path)) == pickle.dumps(kwnb.load(FROZEN / "mixture.npz"))


@pytest.mark.parametrize(
    "name, key, change, cause",
    [
        ("gaussian", "components.0.mean", lambda a: a * np.nan, "must be finite"),
        ("mixture", "weights", lambda a: 2 * a, "sum to 1"),
        ("mixture", "components.1.mean", lambda a: -a, "sum to 1"),
        ("atlas", "variances", lambda a: 0 * a, "positive"),
        ("atlas", "widths", lambda a: a * np.nan, "positive"),
        ("atlas", "vectors", lambda a: a[:, 1:], "shapes disagree"),
        ("matrix", "values", np.triu, "symmetric"),
    ],
)
def test_values_that_mean_nothing(path, name, key, change, cause):
    header, members = opened(f"{name}.npz")
    rewrite(path, header, members | {f"{key}.npy": npy(change(np.load(io.BytesIO(members[f"{key}.npy"]))))})
    refused(path, cause)


def test_a_name_that_is_nested_too_deeply(path):
    header, members = opened("matrix.npz")
    header["names"][0] = "deep"
    rewrite(path, json.dumps(header).replace('"deep"', "[" * 700 + "]" * 700).encode(), members)
    refused(path, "nested too deeply")


def peak_while_refusing(path, cause):
    tracemalloc.start()
    try:
        refused(path, cause)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sizes_are_refused_before_memory_is_taken(path):
    header, members = opened("embedding.npz")
    for shape, cause in ((10**6, 10**6), "the limit is"), ((10**8,), "but holds"), ((-1, 0), "but holds"):
        start = io.BytesIO()
        np.lib.format.write_array_header_1_0(start, {"descr": "<f8", "fortran_order": False, "shape": shape})
        rewrite(path, header, members | {"points.npy": start.getvalue()})
        assert peak_while_refusing(path, cause) < 2e6
    rewrite(path, header, members | {"points.npy": npy(np.zeros((10**6, header["features"])))})
    assert peak_while_refusing(path, "weights.*shapes disagree") < 2e6 < path.stat().st_size / 4


def test_nothing_that_the_file_names_is_run_or_imported(path, tmp_path, monkeypatch):
    (tmp_path / "named_in_a_file.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(tmp_path)
    header, members = opened("words.npz")
    header["kernel"]["x"]["kernel"]["name"] = "named_in_a_file.Thing"
    rewrite(path, header, members)
    refused(path, "Pass your 'named_in_a_file.Thing'")
    header, members = opened("mixture.npz")
    rewrite(path, header | {"kernel": {"type": "named_in_a_file.Thing"}}, members)
    refused(path, "does not know")
    start = io.BytesIO()
    np.lib.format.write_array_header_1_0(start, {"descr": "|O", "fortran_order": False, "shape": (3,)})
    rewrite(path, header, members | {"weights.npy": start.getvalue() + b"cnamed_in_a_file\nThing\n."})
    refused(path, "must hold float64")
    assert "named_in_a_file" not in sys.modules


def test_an_unknown_time_zone_leaves_the_moment_as_it_is(path):
    header, members = opened("matrix.npz")
    header["names"][0] = {"type": "datetime", "value": "2024-07-01T12:00:00+02:00", "zone": "No/Where"}
    rewrite(path, header, members)
    assert kwnb.load(path).names[0].isoformat() == "2024-07-01T12:00:00+02:00"


@pytest.mark.filterwarnings("error")
def test_extremes_that_the_libraries_trip_on(path):
    header, members = opened("matrix.npz")
    header["covariates"][0]["name"] = 2**63
    rewrite(path, header, members)
    assert list(kwnb.load(path)._covariates) == [2**63, "age"]
    rewrite(
        path,
        header,
        members | {"values.npy": members["values.npy"].replace(b"(3, 3)", b"(3L,3)")},
        sign=False,
    )
    refused(path, "damaged")
    header, members = opened("mixture.npz")
    header["components"][0]["error"] = 1e308
    rewrite(path, header, members)
    refused(path, "too large")
