"""The shape of the source: imports run one way, through each folder's front, and notebooks match modules."""

import ast
import json
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import from those before it.
LAYERS = [
    *("_support", "_inputs", "kernels", "landmarks", "gaussians", "mixtures", "distances", "barycenters"),
    *("fitting", "embeddings", "_testing", "comparisons", "studies", "storage", "widgets", "datasets"),
    "__main__",
    "torch",  # last, so that nothing else needs PyTorch
]
ALONE_MAY_IMPORT = {
    "ctypes": "_support",
    "numba": "_support kernels",
    "llvmlite": "_support",
    "narwhals": "_inputs",
    "ot": "distances",
    "ipywidgets": "widgets",
    "torch": "torch",
}
MODULES = {
    ".".join(path.relative_to(ROOT / "kwnb").with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in (ROOT / "kwnb").rglob("*.py")
    if path.relative_to(ROOT / "kwnb").as_posix() not in ("__init__.py", "_modidx.py")
}
NOTEBOOKS = sorted(p for p in (ROOT / "nbs/api").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts)


def imports(source):
    """Each module that is imported, with the names taken from it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "exported modules import by absolute name"
            yield node.module, [alias.name for alias in node.names]


def layer_of(module):
    return next((layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")), None)


def import_faults(module, source):
    home = layer_of(module)
    for imported, names in imports(source):
        library, _, target = imported.partition(".")
        if home not in ALONE_MAY_IMPORT.get(library, home).split():
            yield f"{module} imports {library}"
        if library == "kwnb" and layer_of(target) != home:
            if layer_of(target) not in LAYERS[: LAYERS.index(home)]:
                yield f"{module} imports {imported}, which comes after it"
            elif target not in LAYERS or any(name.startswith("_") for name in names):
                yield f"{module} goes past the __init__ of {layer_of(target)}"


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def test_imports_run_one_way_and_through_the_front():
    assert [fault for item in MODULES.items() for fault in import_faults(*item)] == []
    graph = {
        f"kwnb.{module}".removesuffix(".__init__"): {imported for imported, _ in imports(source)}
        for module, source in MODULES.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # raises on a cycle
    assert order.index("kwnb.kernels") < order.index("kwnb.distances")


@pytest.mark.parametrize(
    "module, source",
    [
        ("kernels._x", "def f():\n    from kwnb.mixtures import Mixture"),
        ("studies._x", "import kwnb.embeddings._y"),
        ("studies._x", "from kwnb.gaussians import _summary"),
        ("studies._x", "from kwnb.comparisons._minibatches import Minibatches"),
        ("comparisons._x", "from kwnb.studies import Cohort"),
        ("studies._x", "from kwnb import Gaussian"),
        ("studies._x", "import ot"),
        ("studies._x", "import torch"),
        ("widgets._x", "from kwnb.torch import loss"),
    ],
)
def test_the_import_check_can_fail(module, source):
    assert len(list(import_faults(module, source))) == 1


def test_notebooks_and_modules_have_the_same_folders():
    for path in NOTEBOOKS:
        for module in re.findall(r"default_exp (\S+)", "\n".join(code_cells(path))):
            parts = [re.sub(r"^\d+_", "", part) for part in path.relative_to(ROOT / "nbs/api").parts[:-1]]
            assert [part.lstrip("_") for part in module.split(".")[:-1]] == parts
