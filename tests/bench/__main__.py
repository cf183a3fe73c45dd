"""`make bench`: runs each case on two data sets, and prints the worse result as a Markdown table."""

import argparse
import os
import warnings
from contextlib import suppress

from threadpoolctl import threadpool_info

from . import cohorts, distances, embeddings, estimates, extensions, studies, tables, threads, widgets
from .timing import Row, line, product

# A case is a function that yields rows, with the data sets to call it on. Their docstrings name them.
MODULES = distances, embeddings, estimates, extensions, studies, tables, widgets
CASES = {case.__name__: (case, data) for module in MODULES for case, *data in module.CASES}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(CASES)} (default: all)")
for study in cohorts.PATHS:
    parser.add_argument(f"--{study}", help=f"the path of {study}.npz; without it, that data set is left out")
options = parser.parse_args()

warnings.filterwarnings("ignore", message=".*singular.*")  # sqrtm, in Eq. 13
blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
print(f"{os.cpu_count()} cores; {blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernels")
for study in cohorts.PATHS:
    cohorts.PATHS[study] = getattr(options, study)
    if not cohorts.PATHS[study]:
        print(f"The runs on {study}.npz are left out; pass {study.upper()}=path/to/{study}.npz for them.")


def results(case, data_sets):
    """Yield each of a case's rows on its worse data set, with that one's name and the row on the other."""
    runs = []
    for data in data_sets:
        with suppress(cohorts.NoPath):
            runs.append([(row, data.__doc__.rstrip(".")) for row in case(data)])
    for rows in zip(*runs):
        worse, *other = sorted(rows, key=lambda item: -item[0].slowness)
        yield *worse, other[0][0] if other else None


print("\n| Case | Worse on | kwnb | Baseline | Result | On the other | Note |\n" + "|---" * 7 + "|")
gains = []
for name in options.cases or CASES:
    for row, data, other in results(*CASES[name]):
        if isinstance(row, Row):
            print(row.with_other(data, other), flush=True)
        else:
            gains.append(row.with_other(data, other))
if gains:
    gains.append(threads.scaling("the matrix product itself", product()).with_other("", None))
    print("", line(*threads.HEADER), "|---" * len(threads.HEADER) + "|", *gains, sep="\n")
