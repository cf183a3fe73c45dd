"""Public names and signatures are a promise. Run this file to print them, and pin any that are new."""

import dataclasses
import inspect
from pathlib import Path

import kwnb

SPECIAL = ("__call__", "__getitem__", "__iter__", "__len__", "__array__")


def signature(function):
    """Names, order, kinds and defaults of the arguments, without annotations or private ones."""
    given = inspect.signature(function).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in given if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature(kept))


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("kwnb.")]
    names = {name for base in own for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for name in sorted(name for name in names if name[0] != "_" or name in SPECIAL):
        member = getattr(cls, name, None)
        if not name.endswith("_request"):  # scikit-learn adds those
            yield name + (signature(member) if callable(member) else "")


def public_api():
    for module in (kwnb, kwnb.datasets, kwnb.widgets):
        for name in sorted(module.__all__):
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + ("" if item is kwnb.AccuracyWarning else signature(item))
            if inspect.isclass(item):
                yield from (f"{path}.{member}" for member in members(item))


def test_the_public_api_is_as_pinned():
    pinned, found = (
        set(Path(__file__).with_name("public_api.txt").read_text().splitlines()),
        set(public_api()),
    )
    assert sorted(pinned - found) == [], "a released name or signature has changed"
    assert sorted(found - pinned) == [], "pin what is new in public_api.txt, or make it private"


if __name__ == "__main__":
    print(*public_api(), sep="\n")
