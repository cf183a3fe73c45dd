"""An installed copy, which sees the dependencies but neither the checkout nor nbdev."""

import math
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
DEMO = """
import runpy, sys
sys.modules.update(nbdev=None, fastcore=None)
import kwnb
print(kwnb.__file__, kwnb.__version__)
runpy.run_module("kwnb", run_name="__main__")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "kwnb", folder / "kwnb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("README.md", "LICENSE", "MANIFEST.in", "pyproject.toml", "settings.ini", "setup.py"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, target):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", target, requirement)


def run_installed(code, target, folder, **environment):
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])  # -S leaves out the editable install
    return run(
        sys.executable, "-S", "-c", code, cwd=folder, env={**os.environ, **environment, "PYTHONPATH": path}
    )


def check_demo(target, folder, **environment):
    printed = run_installed(DEMO, target, folder, **environment)
    assert printed.startswith(str(target)) and "bounds" in printed and "source  target" in printed
    assert (folder / "kwnb-demo.png").stat().st_size > 10_000
    assert (target / "kwnb/py.typed").exists() and (target / "kwnb/guide.mplstyle").exists()


def test_from_a_git_url(source, tmp_path):
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=kwnb", "-c", "user.email=", "commit", "-m", "A copy"],
    ):
        run("git", *command, cwd=source)
    install(f"git+{source.as_uri()}", tmp_path / "site")
    check_demo(tmp_path / "site", tmp_path)


def test_from_a_wheel_with_nowhere_to_write_a_cache(source, tmp_path):
    run(sys.executable, "-m", "build", source)  # by way of the source distribution
    install(next(source.glob("dist/*.whl")), tmp_path / "site")
    # Permissions do not stop root. A file where each folder would have to be stops anyone.
    for package in (tmp_path / "site/kwnb").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "file/home"))
    check_demo(tmp_path / "site", tmp_path, **nowhere)
    assert not list(tmp_path.rglob("*.nbi"))


# The compiled loop that picks the first landmark calls the compiled kernel, which is in another module.
FIRST_LANDMARK = """
import numpy as np
from kwnb import RBF
from kwnb.landmarks import StoppingRule, _cholesky, nystrom_features
print(nystrom_features(RBF(1), np.array([[0.0], [1.0]]), StoppingRule(0.0, max_rank=1))[1].min())
print(len(_cholesky._add_in_cache.stats.cache_hits))
"""


def test_an_upgrade_that_changes_only_a_callee_renews_its_callers(source, tmp_path):
    def kernel_value_and_cache_hits():
        printed = run_installed(FIRST_LANDMARK, site, tmp_path, NUMBA_CACHE_DIR="")  # the cache is in `site`
        return tuple(map(float, printed.split()))

    install(source, site := tmp_path / "site")
    assert kernel_value_and_cache_hits() == pytest.approx((math.exp(-1), 0))
    assert kernel_value_and_cache_hits() == pytest.approx((math.exp(-1), 1))
    callee = site / "kwnb/kernels/_gram.py"
    callee.write_bytes(callee.read_bytes().replace(b"(scale * row[j])", b"(2 * scale * row[j])"))
    assert kernel_value_and_cache_hits() == pytest.approx((math.exp(-2), 0))
