"""Runs notebooks in a real kernel. As a program, it refreshes what the tour and the guides store."""

import base64
import io
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell
from PIL import Image

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
GUIDES = [path for path in NOTEBOOKS if path.parent.name == "guides" or path == ROOT / "nbs/index.ipynb"]
README_FIGURE = ROOT / "nbs/figures/readme.png"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def environment(home):
    """For a kernel that imports this checkout and its tests, and sees nothing of the user's Jupyter."""
    folders = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    inherited = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    return inherited | {
        **{name: str(Path(home, name)) for name in folders},
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }


@contextmanager
def started_kernel():
    with TemporaryDirectory() as home:
        manager = AsyncKernelManager(transport="ipc", ip=str(Path(home, "socket")))
        run_sync(manager.start_kernel)(env=environment(home))
        client = manager.client()
        client.start_channels()
        try:
            run_sync(client.wait_for_ready)(timeout=120)
            yield SimpleNamespace(manager=manager, client=client)
        finally:
            client.stop_channels()
            run_sync(manager.shutdown_kernel)(now=True)


def execute(notebook, folder, kernel, last_cell=""):
    """Run a notebook in an emptied namespace, then `last_cell`. Raises errors that widgets swallow too."""
    before = (
        f"%reset -f\n%colors nocolor\n__spec__ = None\n__import__('controls').start_afresh({str(folder)!r})"
    )
    after = f"{last_cell}\n__import__('controls').raise_swallowed()"
    notebook.cells = [new_code_cell(before), *notebook.cells, new_code_cell(after)]
    client = NotebookClient(notebook, km=kernel.manager, timeout=600, record_timing=False)
    client.kc = kernel.client
    client.widget_registry = {}  # its stand-in for an Output widget can hang a run (nbclient's issue 312)
    client.execute()
    notebook.cells = notebook.cells[1:-1]
    return notebook


def smaller(encoded):
    """A PNG with a palette, which is about a third of the size."""
    file, picture = io.BytesIO(), Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    rounds = 0 if picture.getcolors(20_000) else 8  # of k-means, which only a photograph's palette needs
    picture.quantize(255, Image.Quantize.MAXCOVERAGE, rounds).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def still(outputs):
    """What a page with no kernel can show: no live widgets."""
    kept = [output for output in outputs if WIDGET_VIEW not in output.get("data", {})]
    for output in kept:
        data = output.get("data", {})
        if "image/png" in data:
            data.pop("text/html", None)  # an explorer's still picture, over again
            data["image/png"] = smaller(data["image/png"])
        if "execution_count" in output:
            output.execution_count = None
    return kept


def refresh(path):
    with started_kernel() as kernel:
        notebook = execute(nbformat.read(path, 4), path.parent, kernel)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = still(cell.outputs), None
    nbformat.write(notebook, path)
    if path.name == "index.ipynb":  # the README shows the tour's first picture
        shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
        README_FIGURE.write_bytes(base64.b64decode(next(d["image/png"] for d in shown if "image/png" in d)))


if __name__ == "__main__":
    for path in GUIDES:
        if any(part in path.name for part in sys.argv[1:] or [""]):
            print("refreshing", path.relative_to(ROOT), flush=True)
            refresh(path)
