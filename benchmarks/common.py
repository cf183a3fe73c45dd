"""What every benchmark shares: the command line's options, the sizes that follow from them, and printing."""

from argparse import Namespace

import pandas as pd

options = Namespace()  # `__main__` fills this in


def size(full, quick):
    """A size or other setting: the one for the manual's figures, or the one for a run with --quick."""
    return quick if options.quick else full


def trials(full):
    return range(options.trials or size(full, 1))


def show(title, rows, digits=3):
    """Print a table, given as a DataFrame or as a mapping from each row's name to its entries."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).T
    print(f"{title}\n{table.round(digits).to_string()}\n", flush=True)


def mean_of(records):
    """The mean of each entry over the trials that have it."""
    return pd.DataFrame(records).astype(float).mean()
