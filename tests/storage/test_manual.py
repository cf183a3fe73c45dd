"""The manual's job runs as it is shown, and its description of the format matches the files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_version_1 import Letters

import kwnb
from kwnb._support import MAX_FILE_BYTES, MAX_HEADER_BYTES, MAX_MEMBERS

FROZEN = sorted(Path(__file__).parent.glob("version_*/*.npz"))
MANUAL = Path(__file__).parents[2] / "nbs/manual"
PAGE, FORMAT = ((MANUAL / name).read_text(encoding="utf-8") for name in ("storage.md", "format.md"))


@pytest.mark.slow
def test_an_atlas_is_saved_by_one_process_and_used_by_another(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    printed = [subprocess.check_output([sys.executable, "-c", b], cwd=tmp_path, text=True) for b in blocks]
    assert printed == ["", *re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)]


def fields_in(paths):
    """Every key, at any depth, of the headers of these files."""
    keys = set()
    for path in paths:
        with np.load(path, allow_pickle=False) as archive:
            json.loads(archive["header"].item(), object_hook=keys.update)
    return keys


@pytest.fixture
def written(tmp_path):
    """The objects of the frozen files, which cover every kind, as `save` writes them today."""
    for path in FROZEN:
        kwnb.save(kwnb.load(path, kernel=Letters() if path.stem == "words" else None), tmp_path / path.name)
    return list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:A kernel that is not built in")
def test_every_field_is_described(written):
    keys = fields_in([*FROZEN, *written])
    assert len(keys) > 60 and [key for key in keys if not re.search(f'[`"]{key}[`"]', FORMAT)] == []


@pytest.mark.filterwarnings("ignore:A kernel that is not built in")
def test_every_field_in_the_tables_is_written(written):
    first_cells = re.findall(r"^\| (`.*?) \|", FORMAT.partition("## Gaussian and Mixture")[2], re.MULTILINE)
    described = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    assert len(described) > 30 and described - fields_in(written) == {"sketch"}  # only older files have it


def test_the_fields_that_are_marked_as_of_version_3_are_those_that_it_added():
    def fields(path):
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
        return {(header["kind"], key) for key in header}

    second, third = (
        {field for path in FROZEN if path.parent.name == f"version_{n}" for field in fields(path)}
        for n in (2, 3)
    )
    marked = {
        (section.split()[0], key)
        for section in FORMAT.split("\n## ")
        for key in re.findall(r"`(\w+)`\??³", section)
    }
    kinds = {kind for kind, _ in second}
    assert marked == {(kind, key) for kind, key in third - second if kind in kinds} != set()


def test_the_limits_are_those_of_the_code():
    assert f"at most {MAX_MEMBERS:,} members" in FORMAT and f"({MAX_HEADER_BYTES / 1e6:.0f} MB)" in FORMAT
    assert all(f"{MAX_FILE_BYTES / 1e9:.1f} GB" in page for page in (PAGE, FORMAT))
