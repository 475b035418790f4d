"""Read a part back from the way it prints."""

import ast
import difflib
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from marl_agents.parts.part import PARTS, Part, setting_annotations

P = TypeVar("P", bound=Part)


def parse(text: str, kind: type[P], *other_kinds: type[Part]) -> P:
    """Make a part of some kind from text such as "QLearner(step_size=RRASPN(beta=0.01))".

    Brackets may be left off a name. The text is never run: it may hold only the names of parts
    that are already defined, and literal values.
    """
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"can't read {text[:200]!r}; write it like Name(option=0.5)") from None
    kinds: tuple[type[Part], ...] = (kind, *other_kinds)
    part = _build(tree, [name for each in kinds for name in named(each)])
    if not isinstance(part, kinds):
        raise ValueError(f"{text!r} is not one of {', '.join(named(kind))}")
    return cast(P, part)


def named(kind: type[P]) -> dict[str, type[P]]:
    """Return by name the parts of a kind that can be used as they are."""
    return {name: cls for name, cls in PARTS.items() if issubclass(cls, kind)}


def label(value: Any) -> str:
    """Return a short name: "QLearner" for `QLearner()`, and a plain object's class."""
    has_text = str(value) != object.__repr__(value)
    return str(value).removesuffix("()") if has_text else type(value).__name__


def hint(word: Any, valid: Iterable[Any]) -> str:
    """Return ". Did you mean ...?" with the nearest valid name, or nothing if none is near."""
    by_lower = {name.lower(): name for name in valid if isinstance(name, str)}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=0.5)
    return f". Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""


def _build(node: ast.expr, expected: Iterable[str] = PARTS) -> Any:
    head = node.func if isinstance(node, ast.Call) else node
    if not isinstance(head, ast.Name | ast.Attribute):
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise ValueError(f"{ast.unparse(node)!r} is not a plain value") from None
    name = ast.unparse(head)
    if name not in PARTS:
        advice = hint(name, expected) or "; a class of your own must be defined first"
        raise ValueError(f"nothing is named {name!r}{advice}")
    if not isinstance(node, ast.Call):
        return PARTS[name]()
    valid = setting_annotations(PARTS[name])
    for keyword in node.keywords:
        if keyword.arg not in valid:
            raise ValueError(f"{name} has no option {keyword.arg!r}{hint(keyword.arg, valid)}")
    options = {str(keyword.arg): _build(keyword.value) for keyword in node.keywords}
    return PARTS[name](*map(_build, node.args), **options)
