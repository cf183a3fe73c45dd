"""`make bench`: prints each case beside its baseline, as a Markdown table."""

import argparse
import os
import pkgutil
import warnings
from importlib import import_module

from threadpoolctl import threadpool_info

NAMES = [module.name for module in pkgutil.iter_modules([os.path.dirname(__file__)]) if module.name[0] != "_"]
MODULES = [import_module(f"{__package__}.{name}") for name in NAMES]
CASES = {case.__name__: case for module in MODULES for case in getattr(module, "CASES", [])}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(CASES)} (default: all)")
parser.add_argument("--hipc", help="the path of hipc.npz; without it, the cases on that data are left out")
options = parser.parse_args()

warnings.filterwarnings("ignore", message=".*singular.*")  # sqrtm, in Eq. 13
blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
print(f"{os.cpu_count()} cores; {blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernels")
if not options.hipc:
    print("The HIPC cases are left out; pass HIPC=path/to/hipc.npz to run them.")
print("\n| Case | kwnb | Baseline | Result | Target | Note |\n|---|---|---|---|---|---|")
for name in options.cases or CASES:
    CASES[name](options.hipc)
