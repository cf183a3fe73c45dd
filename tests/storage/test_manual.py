"""The manual's job runs as it is shown, and its description leaves out no field."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

PAGE = (Path(__file__).parents[2] / "nbs/manual/storage.md").read_text(encoding="utf-8")


def test_an_atlas_is_saved_by_one_process_and_used_by_another(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    printed = [subprocess.check_output([sys.executable, "-c", b], cwd=tmp_path, text=True) for b in blocks]
    assert printed == ["", *re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)]


def test_every_field_is_described():
    keys = set()
    for path in Path(__file__).with_name("version_1").glob("*.npz"):
        with np.load(path, allow_pickle=False) as archive:
            json.loads(archive["header"].item(), object_hook=keys.update)
    assert len(keys) > 60 and [key for key in keys if f"`{key}`" not in PAGE and f'"{key}"' not in PAGE] == []
