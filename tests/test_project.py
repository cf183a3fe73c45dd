"""The source tree itself: what is exported, and what the README promises."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BY_HAND = {"__init__.py", "py.typed"}


def sources(package):
    return {str(path.relative_to(package)): path.read_text() for path in package.rglob("*.py")}


def test_the_package_is_exactly_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs", ignore=shutil.ignore_patterns(".*"))
    (tmp_path / "kwnb").mkdir()
    for name in ("pyproject.toml", "settings.ini", *(f"kwnb/{name}" for name in BY_HAND)):
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    fresh, committed = sources(tmp_path / "kwnb"), sources(ROOT / "kwnb")
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == [], (
        "run `make export`"
    )


def test_the_site_builder_starts():
    assert subprocess.run([Path(sys.executable).with_name("nbdev-docs"), "--help"]).returncode == 0


def test_importing_is_light():
    code = "import sys, kwnb; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kwnb" in loaded
    assert not {"matplotlib", "ipywidgets", "pandas", "numba", "ot", "sklearn"} & set(loaded)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"nbs/manual/{p.name}" for p in sorted(ROOT.glob("nbs/manual/*.md")))]
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_readmes_code_runs_and_prints_what_it_shows(capsys):
    readme, namespace = (ROOT / "README.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", readme, re.DOTALL):
        exec(block, namespace)
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", readme, re.DOTALL)) != ""
