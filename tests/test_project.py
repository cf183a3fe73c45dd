"""The source tree itself: what is exported, and the links and examples of its pages."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BY_HAND = {"__init__.py", "py.typed"}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("nbs/manual/*.md"))]
NOTEBOOKS = sorted(path for path in ROOT.glob("nbs/**/*.ipynb") if ".ipynb_checkpoints" not in path.parts)
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)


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


@pytest.mark.slow
def test_the_site_builder_turns_notebooks_into_pages(tmp_path):
    """What `make docs` hands to Quarto: the source beside its prose, and a filled-in reference."""
    pages = ["api/16_support/01_warnings.ipynb", "reference.ipynb"]
    for name in (
        "pyproject.toml",
        "settings.ini",
        "nbs/_quarto.yml",
        *(f"nbs/{p}" for p in pages),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "kwnb", tmp_path / "kwnb", ignore=shutil.ignore_patterns("__pycache__"))
    # Not through nbdev's commands, which would try to install Quarto.
    code = "import nbdev.quarto, nbdev.serve; nbdev.serve.proc_nbs(n_workers=0)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    source, reference = ((tmp_path / "_proc" / page).read_text(encoding="utf-8") for page in pages)
    assert "class AccuracyWarning" in source
    assert "### two_sample_test" in reference


def test_importing_is_light():
    code = "import sys, kwnb; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kwnb" in loaded
    assert not {"matplotlib", "ipywidgets", "pandas", "numba", "ot", "sklearn"} & set(loaded)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def prose(path):
    """The Markdown of a page or a notebook, without its blocks of code."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(path):
    """A heading's anchor is its words in lower case, joined by hyphens."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(path):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(path)):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_links_lead_somewhere():
    assert [(name_of(path), link) for path in PAGES + NOTEBOOKS for link in broken_links(path)] == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Bayes' rule\n[a](#bayes-rule) [b](page.md#bayes-rule) [c](page.md#gone) [d](gone.md)")
    assert list(broken_links(page)) == ["page.md#gone", "gone.md"]


def test_the_sidebar_lists_every_page_of_the_manual():
    listed = re.findall(r"- manual/(\S+)", (ROOT / "nbs/_quarto.yml").read_text())
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("nbs/manual/*.md"))


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if b"```python" in page.read_bytes()], ids=name_of)
def test_examples_run_and_print_what_they_show(page, capsys, monkeypatch, tmp_path):
    """A page's examples run in order, and each prints the block of text that follows it, or nothing."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, shown in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        exec(code, namespace)
        assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == shown.splitlines()
