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
parser.add_argument("--bcrxl", help="the same for bcrxl.npz")
parser.add_argument("--kidney", help="the same for kidney.npz")
options = parser.parse_args()

warnings.filterwarnings("ignore", message=".*singular.*")  # sqrtm, in Eq. 13
blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
print(f"{os.cpu_count()} cores; {blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernels")
for study in ("hipc", "bcrxl", "kidney"):
    if not getattr(options, study):
        print(f"The cases on {study}.npz are left out; pass {study.upper()}=path/to/{study}.npz to run them.")
print("\n| Case | kwnb | Baseline | Result | Target | Note |\n|---|---|---|---|---|---|")
for name in options.cases or CASES:
    study = name.split("_")[0]  # a case on one of the other studies is named after it
    CASES[name](getattr(options, study if study in ("bcrxl", "kidney") else "hipc"))
