"""A call that worked in a release keeps working. Run this file to bring the pins up to date."""

import ast
import dataclasses
import doctest
import inspect
import re
import sys
from importlib.util import find_spec
from inspect import Parameter
from pathlib import Path

import pytest

import kwnb

SPECIAL = ("__call__", "__getitem__", "__iter__", "__len__", "__array__")
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
STARRED = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
PINS = Path(__file__).with_name("public_api.txt")
ABSENT = () if find_spec("torch") else ("kwnb.torch.",)  # `make test-oldest` has no PyTorch
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (kwnb, kwnb.datasets, kwnb.widgets, *([] if ABSENT else [kwnb.torch]))
    for name in sorted(module.__all__)
}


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
            yield name, signature(member) if callable(member) else ""


def public_api():
    for path, item in PUBLIC.items():
        yield path if item is kwnb.AccuracyWarning else path + signature(item)
        if inspect.isclass(item):
            yield from (f"{path}.{name}{text}" for name, text in members(item))


def pinned():
    return [line for line in PINS.read_text().splitlines() if not line.startswith(ABSENT)]


def parameters(text):
    """Those of a printed signature, with each default as its text."""
    function = ast.parse(f"lambda {text[1:-1]}: 0", mode="eval")
    for defaults in (function.body.args.defaults, function.body.args.kw_defaults):
        defaults[:] = [node and ast.Constant(ast.unparse(node)) for node in defaults]
    return list(inspect.signature(eval(ast.unparse(function))).parameters.values())


def still_works(old, new):
    """Whether every call that fits the old signature fits the new one, and means the same."""
    if not old or not new:
        return old == new
    before, after = parameters(old), parameters(new)
    positional, named = [p for p in after if p.kind in BY_POSITION], {p.name: p for p in after}
    successors = []
    for index, p in enumerate(before):
        if p.kind in STARRED:
            shifted = p.kind == p.VAR_POSITIONAL and len(positional) != index
            found = [q for q in after if q.kind == p.kind and not shifted]
        elif p.kind in BY_POSITION:
            found = positional[index : index + 1]
        else:
            found = [named[p.name]] if p.name in named else []
        if not found or p.default not in (p.empty, found[0].default):
            return False
        if p.kind in BY_NAME and (found[0].name != p.name or found[0].kind not in BY_NAME):
            return False
        successors += found
    return all(q in successors or q.default is not q.empty or q.kind in STARRED for q in after)


@pytest.mark.parametrize(
    "old, new, works",
    [
        ("(a, b=1, *, c=2)", "(a, b=1, *, d=None, c=2)", True),
        ("(a, b=1, *, c=2)", "(a, b=1, d=None, *, c=2)", True),
        ("(a, *, c=2)", "(a, c=2)", True),
        ("(a, b)", "(a, b=1, *more, **options)", True),
        ("(a, /)", "(renamed)", True),
        ("(*samples)", "(*tables, n=1)", True),
        ("(a, b=1)", "(a, d=None, b=1)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b=1)", "(a, b=1, /)", False),
        ("(a, b=1)", "(a, renamed=1)", False),
        ("(a, *, c=2)", "(a)", False),
        ("(a)", "(a, *, needed)", False),
        ("(*samples)", "(first=None, *samples)", False),
        ("(**options)", "()", False),
        ("", "()", False),
    ],
)
def test_the_check_fails_exactly_when_an_old_call_would(old, new, works):
    assert still_works(old, new) == works


def signatures(lines):
    return dict(re.fullmatch(r"([^(]*)(.*)", line).groups() for line in lines)


def broken(pins):
    """The pinned lines whose calls no longer work."""
    old, new = signatures(pins), signatures(public_api())
    return [name + old[name] for name in old if name not in new or not still_works(old[name], new[name])]


def test_released_calls_still_work():
    assert broken(pinned()) == []
    lost = ["kwnb.gone(a)", "kwnb.distance(a, b, c)"]
    assert broken([*lost, "kwnb.load(path)"]) == lost


def test_the_pins_are_the_present_signatures():
    assert pinned() == list(public_api()), (
        "run `python tests/test_public_api.py`, or make what is new private"
    )


@pytest.mark.parametrize(
    "module, names",
    [
        ("distances", "Transport distance mmd sinkhorn_divergence transport"),
        ("fitting", "KernelGaussianMixture"),
        ("kernels", "Kernel Laplace Linear Matern Polynomial RBF"),
        ("mixtures", "Mixture"),
    ],
)
def test_paths_that_users_have_seen_still_lead_there(module, names):
    offered = {}
    exec(f"from kwnb.{module} import *", offered)
    assert all(offered[name] is getattr(kwnb, name) for name in names.split())


@pytest.mark.slow
@pytest.mark.parametrize("path", PUBLIC)
def test_each_public_name_has_an_example_that_runs(path):
    item = PUBLIC[path]
    assert ">>>" in item.__doc__ and "See Also\n" in item.__doc__
    assert inspect.isclass(item) or "Returns\n" in item.__doc__
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(item, path, globs={}):
        assert runner.run(example).failed == 0


if __name__ == "__main__":
    if ABSENT:
        sys.exit("Install PyTorch first, or its pins would be lost.")
    if lost := broken(pinned()):
        sys.exit("These released calls no longer work:\n" + "\n".join(lost))
    PINS.write_text("".join(f"{line}\n" for line in public_api()))
