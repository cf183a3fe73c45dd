"""The source tree itself: what is exported, how it imports, and what the README promises."""

import ast
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BY_HAND = {"__init__.py", "py.typed"}

# Each step may import from the steps before it, and a sub-package from itself.
LAYERS = [
    "_warnings _threads _native _display",
    "_arguments plots",
    "_inputs",
    "_samples _ordering _gram",
    "kernels traces",
    "_pivoting _means",
    "landmarks",
    "_principal gaussians",
    "mixtures",
    "geodesics _plans",
    "_costs",
    "distances",
    "barycenters fitting",
    "embeddings studies",
    "datasets widgets __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def sources(package):
    return {str(path.relative_to(package)): path.read_text() for path in package.rglob("*.py")}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "exported modules import by absolute name"
            yield node.module


def layer_faults(files):
    for path, source in files.items():
        home = Path(path).parts[0].removesuffix(".py")
        if home in ("__init__", "_modidx"):
            continue
        for package, _, rest in (name.partition(".") for name in imports(source)):
            target = rest.split(".")[0]
            if package == "kwnb" and target != home and not LEVELS.get(target, len(LAYERS)) < LEVELS[home]:
                yield f"{path} imports kwnb.{rest}"
            if package == "ot" and home not in ("_plans", "studies"):
                yield f"{path} calls POT"


def test_imports_run_one_way():
    files = sources(ROOT / "kwnb")
    assert list(layer_faults(files)) == []
    modules = {"kwnb." + path.removesuffix(".py").replace("/", "."): source for path, source in files.items()}
    del modules["kwnb.__init__"]
    order = list(
        TopologicalSorter({name: set(imports(source)) for name, source in modules.items()}).static_order()
    )
    assert order.index("kwnb.kernels") < order.index("kwnb.distances")


def test_the_layer_check_can_fail():
    files = {
        "kernels.py": "def f():\n    from kwnb.mixtures import Mixture",
        "studies/_x.py": "import kwnb.embeddings._y",
        "plots.py": "import ot",
    }
    assert len(list(layer_faults(files))) == 3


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
