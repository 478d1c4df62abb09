"""What programs may rely on, a line each. ``python -m tests.released.api`` records it."""

import dataclasses
import inspect
import re
import sys
from argparse import _SubParsersAction
from functools import cached_property
from importlib import import_module
from pathlib import Path

from graphattn.cli import _parser

RECORD = Path(__file__).with_name("api.txt")
MODULES = [
    f"graphattn{suffix}"
    for suffix in [
        *("", ".ops", ".transforms", ".bias", ".nn", ".sequence", ".sequence.masks", ".kg"),
        *(".logic", ".symbolic", ".datasets", ".reasoning", ".testing", ".viz"),
    ]
]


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
        # PyG compiles `propagate` and the like onto a class when it is first used.
        found |= {
            name: getattr(member, "fget", member.func if is_cached(member) else member)
            for name, member in vars(base).items()
            if not name.endswith(("propagate", "collect", "edge_updater"))
        }
    return {name: found[name] for name in sorted(found) if not name.startswith("_")}


def is_cached(member):
    return isinstance(member, cached_property)


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def returned_by(function):
    """Our classes that the return annotation names."""
    function = inspect.unwrap(function)
    annotation = getattr(function, "__annotations__", {}).get("return", "")
    scope = vars(sys.modules[function.__module__]) if annotation else {}
    named = [scope.get(word) for word in re.findall(r"\w+", str(annotation))]
    return [each for each in named if inspect.isclass(each) and is_ours(each)]


def python_lines():
    paths = exports()
    waiting = list(paths)
    for thing in waiting:
        name, *aliases = paths.get(thing, [thing.__name__])
        built = thing in paths and (inspect.isfunction(thing) or is_ours(thing.__init__))
        yield name + (signature(thing) if built else "")
        yield from (f"{alias} = {name}" for alias in aliases)
        sources = [thing]
        for member, value in members(thing).items() if inspect.isclass(thing) else ():
            called = callable(getattr(thing, member, None))
            yield f"    .{member}" + (signature(getattr(thing, member)) if called else "")
            sources.append(value)
        for found in (cls for source in sources for cls in returned_by(source)):
            if found not in waiting:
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
