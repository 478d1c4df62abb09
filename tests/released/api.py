"""What programs may rely on, a line each. ``python -m tests.released.api`` records it."""

import ast
import dataclasses
import inspect
import re
import sys
from argparse import _SubParsersAction
from functools import cached_property
from importlib import import_module
from pathlib import Path

from torch.nn import Module

from graphattn.cli import _parser
from graphattn.kg.literals import Literals
from graphattn.kg.names import Names
from graphattn.symbolic.concept_attention import ConceptWeights

RECORD = Path(__file__).with_name("api.txt")
MODULES = [
    f"graphattn{suffix}"
    for suffix in [
        *("", ".ops", ".transforms", ".bias", ".nn", ".sequence", ".sequence.masks", ".kg"),
        *(".logic", ".symbolic", ".datasets", ".classification", ".reasoning", ".testing", ".viz"),
    ]
]
# Only the library makes these, so their constructors are not promised.
RESULTS = {
    *("Classification", "Explanation", "Facts", "LinkPredictor", "MinedRules", "Proof"),
    *("Classifier", "Reasons", "ScoreBreakdown", "Suggestion"),
}
# What users are handed where no annotation says so, with the members that the manual names.
HANDED_OUT = {
    ConceptWeights: ("ids", "names", "top", "weights"),
    Literals: ("numbers",),
    Names: ("index", "short"),
}
OPERATORS = {f"__{name}__" for name in ("add", "and", "getitem", "invert", "iter", "len", "or")}


def exports():
    """Each exported object, with all its public paths."""
    paths = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            if not inspect.ismodule(thing := getattr(module, name)):
                paths.setdefault(thing, []).append(f"{module.__name__}.{name}")
    return paths


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("graphattn.")


def members(cls):
    """The public members that we define, inherited or not. A field is ``None``."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    found = dict.fromkeys(field.name for field in fields)
    for base in filter(is_ours, reversed(cls.__mro__)):
        if not issubclass(cls, Module):  # The stored state_dicts hold what a module is made of.
            found |= dict.fromkeys(set_on_self(base))
        # PyG compiles `propagate` and the like onto a class when it is first used.
        found |= {
            name: getattr(member, "fget", member.func if is_cached(member) else member)
            for name, member in vars(base).items()
            if not name.endswith(("propagate", "collect", "edge_updater"))
        }
    public = (name for name in sorted(found) if name in OPERATORS or not name.startswith("_"))
    return {name: found[name] for name in HANDED_OUT.get(cls, public)}


def set_on_self(cls):
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return [node.attr for node in stored if ast.unparse(node.value) == "self"]


def is_cached(member):
    return isinstance(member, cached_property)


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def handed_out_by(thing):
    """Our classes that a function's return annotation names, or a class's public fields."""
    thing = inspect.unwrap(thing)
    hints = getattr(thing, "__annotations__", {})
    wanted = [name for name in hints if name[0] != "_"] if inspect.isclass(thing) else ["return"]
    words = re.findall(r"\w+", " ".join(str(hints.get(name, "")) for name in wanted))
    named = [vars(sys.modules[thing.__module__]).get(word) for word in words]
    return [each for each in named if inspect.isclass(each) and is_ours(each)]


def python_lines():
    paths = exports()
    names = paths | {cls: [cls.__name__] for cls in HANDED_OUT}
    waiting = list(names)
    for thing in waiting:
        name, *aliases = names[thing]
        built = thing in paths and (inspect.isfunction(thing) or is_ours(thing.__init__))
        yield name + (signature(thing) if built and thing.__name__ not in RESULTS else "")
        yield from (f"{alias} = {name}" for alias in aliases)
        sources = {thing.__name__: thing}
        for member, value in members(thing).items() if inspect.isclass(thing) else ():
            called = callable(getattr(thing, member, None)) and member not in OPERATORS
            yield f"    .{member}" + (signature(getattr(thing, member)) if called else "")
            sources[f"{thing.__name__}.{member}"] = value
        for origin, source in sources.items():
            for found in handed_out_by(source):
                if found not in names:
                    names[found] = [f"{found.__name__}, from {origin}"]
                    waiting.append(found)


def command_lines():
    (commands,) = (each for each in _parser()._actions if isinstance(each, _SubParsersAction))
    for name, parser in commands.choices.items():
        yield f"graphattn {name}"
        for action in parser._actions[1:]:
            words = [*action.option_strings, action.metavar, "required" * action.required]
            choices = "|".join(action.choices or ())
            yield "    " + " ".join(filter(None, [*words, choices]))


def current():
    return [*python_lines(), *command_lines()]


if __name__ == "__main__":
    RECORD.write_text("\n".join(current()) + "\n")
