"""Print the figures of the manual's pages of evidence and of speed."""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

from . import EVIDENCE, SPEED
from .common import options


def parts_of(name):
    """The functions that a name such as "tables" or "tables.power" stands for."""
    module, _, part = name.partition(".")
    if module not in EVIDENCE + SPEED:
        raise ValueError(f"There is no benchmark {module!r}. Choose from {', '.join(EVIDENCE + SPEED)}.")
    parts = {function.__name__: function for function in import_module(f"{__package__}.{module}").PARTS}
    if part and part not in parts:
        raise ValueError(f"{module} has no part {part!r}. Choose from {', '.join(parts)}.")
    return [parts[part]] if part else list(parts.values())


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="+", help=f"some of {', '.join(EVIDENCE + SPEED)}; or one part, such as tables.power"
    )
    parser.add_argument("--data", type=Path, default="data", help="the folder of real data (default: data)")
    parser.add_argument("--trials", type=int, help="how often to repeat (default: as for the manual)")
    parser.add_argument("--quick", action="store_true", help="use tiny sizes, whose figures mean nothing")
    parser.add_argument("--device", default="cpu", help="for torch_speed (default: cpu)")
    vars(options).update(vars(parser.parse_args(arguments)))
    try:
        parts = [part for name in options.names for part in parts_of(name)]
    except ValueError as error:
        parser.error(str(error))
    for part in parts:
        print(f"\n# {part.__module__}.{part.__name__}", flush=True)
        try:
            # The figures include the cases that kwnb warns of.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                part()
        except FileNotFoundError as error:
            print(f"This needs {error.filename}, which is missing. See benchmarks/data.py.")


if __name__ == "__main__":
    main()
