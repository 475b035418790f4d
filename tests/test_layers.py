"""Imports run one way, and whatever is public says what it does."""

import ast
import importlib
import inspect

import pytest
from helpers import ROOT

LAYERS = {
    "games": set(),
    "envs": {"games"},
    "training": {"games", "envs", "marl_agents"},
    "plots": {"games", "envs", "marl_agents", "training"},
    "studies": {"games", "envs", "marl_agents", "training", "plots"},
}
# Conveniences, which import only when they are called.
EXCEPTIONS = {
    ("opponents.py", "marl_agents"),
    ("sweep_result.py", "plots"),
    ("tournament_result.py", "plots"),
}


def layers_imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                yield from {*LAYERS, "marl_agents", "cli"} & set(parts[:2])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    files = list((ROOT / "marl_stepsize" / layer).glob("*.py"))
    found = {(file.name, used) for file in files for used in layers_imported(file)}
    assert found
    assert {pair for pair in found if pair[1] not in {layer, *LAYERS[layer]}} <= EXCEPTIONS


@pytest.mark.parametrize(
    "package",
    [
        *("marl_agents", "marl_agents.stepsize", "marl_agents.equilibria", "marl_stepsize"),
        *(f"marl_stepsize.{layer}" for layer in LAYERS if layer != "training"),
    ],
)
def test_public_names_have_docstrings(package):
    module = importlib.import_module(package)
    things = [getattr(module, name) for name in dir(module) if not name.startswith("_")]
    things += [
        member
        for cls in filter(inspect.isclass, things)
        for name, member in vars(cls).items()
        if not name.startswith("_")
    ]
    functions = [thing for thing in things if inspect.isfunction(thing) or inspect.isclass(thing)]
    ours = [thing for thing in functions if thing.__module__.startswith("marl_")]
    assert ours
    assert [thing.__qualname__ for thing in ours if not inspect.getdoc(thing)] == []
