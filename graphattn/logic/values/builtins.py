"""The built-in predicates, under SWI-Prolog's names where it has them.

Each takes its arguments, with None for those that have no value yet, and yields its solutions.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from graphattn.kg.literals import NUMERIC_TYPES, Literal
from graphattn.kg.names import local_name
from graphattn.kg.vocabulary import RDF, XSD
from graphattn.logic.values.arithmetic import DATE_FUNCTIONS, FUNCTIONS, calculate, term_of
from graphattn.logic.values.reading import in_datatype, is_ill_typed, is_number, read

Constant = str | Literal
Solutions = Iterable[tuple[Any, ...]]


class Builtin(NamedTuple):
    solve: Callable[..., Solutions]
    modes: tuple[tuple[int, ...], ...]  # It can run once all arguments of one of these are set.


def text_of(term: Constant) -> str:
    return term if isinstance(term, str) else term.text


def _test(holds: Callable[..., object], arity: int = 1) -> Builtin:
    return Builtin(lambda *terms: [terms] if holds(*terms) else [], (tuple(range(arity)),))


def _function(compute: Callable[[Any], Constant | None]) -> Builtin:
    """From the first argument to the second. A result of None is no solution."""
    return Builtin(lambda a, _: [] if (b := compute(a)) is None else [(a, b)], ((0,),))


def _like(term: Constant, text: str) -> Constant:
    """What ``atom_`` predicates make: a name from a name or a number, and else a string."""
    return text if isinstance(term, str) or term.datatype in NUMERIC_TYPES else Literal(text)


def _string(_: Constant, text: str) -> Constant:
    return Literal(text)


def _concat(make: Callable[..., Constant], start: Any, end: Any, whole: Any) -> Solutions:
    if start is not None and end is not None:
        model = start if isinstance(_like(start, ""), Literal) else end
        yield start, end, make(model, text_of(start) + text_of(end))
        return
    text = text_of(whole)
    cuts: Iterable[int] = range(len(text) + 1)
    if start is not None or end is not None:
        cuts = [len(text_of(start)) if end is None else max(len(text) - len(text_of(end)), 0)]
    for cut in cuts:
        yield make(whole, text[:cut]), make(whole, text[cut:]), whole


def _sub(make: Callable[..., Constant], whole: Any, *rest: Any) -> Solutions:
    """``sub_atom(Whole, Before, Length, After, Part)``."""
    text, part = text_of(whole), rest[3]
    before, length, after = (None if term is None else _integer(term) for term in rest[:3])
    length = length if part is None else len(text_of(part))
    starts: Iterable[int] = range(len(text) + 1)
    if before is not None:
        starts = [before]
    elif length is not None and after is not None:
        starts = [len(text) - length - after]
    elif part is not None:
        starts = (match.start() for match in re.finditer(f"(?={re.escape(text_of(part))})", text))
    for start in starts:
        stops: Iterable[int] = range(start, len(text) + 1)
        if length is not None or after is not None:
            stops = [len(text) - (after or 0) if length is None else start + length]
        for stop in (stop for stop in stops if 0 <= start <= stop <= len(text)):
            counts = map(Literal.of, (start, stop - start, len(text) - stop))
            yield whole, *counts, make(whole, text[start:stop])


def _integer(term: Constant) -> int:
    if type(value := read(term)) is not int:
        raise ValueError("it needs whole numbers")
    return value


def _between(low: Constant, high: Constant, value: Constant | None) -> Solutions:
    numbers = range(_integer(low), _integer(high) + 1)
    if value is None:
        return ((low, high, Literal.of(number)) for number in numbers)
    return [(low, high, value)] if type(read(value)) is int and read(value) in numbers else []


def _successor(one: Any, other: Any) -> Iterator[tuple[Constant, Constant]]:
    first = _integer(other) - 1 if one is None else _integer(one)
    if first >= 0:
        yield Literal.of(first), Literal.of(first + 1)


def _plus(*terms: Any) -> Solutions:
    unknown = terms.index(None) if None in terms else 2
    function = FUNCTIONS["+" if unknown == 2 else "-", 2]
    known = terms[:2] if unknown == 2 else (terms[2], terms[1 - unknown])
    result = calculate(lambda values: function(*values), list(map(read, known)))
    yield (*terms[:unknown], result, *terms[unknown + 1 :])


def _date_time_value(key: Constant, moment: Constant, _: Any) -> Solutions:
    if text_of(key) not in DATE_FUNCTIONS:
        raise ValueError(f"its key is one of {', '.join(DATE_FUNCTIONS)}")
    yield key, moment, _of_date(DATE_FUNCTIONS[text_of(key)], moment)


def _of_date(function: Callable[[Any], Any], term: Constant) -> Constant:
    return calculate(function, read(term))


def _number(term: Constant) -> Literal | None:
    return term_of(value) if is_number(value := read(text_of(term))) else None


def _atom_string(name: Any, string: Any) -> Solutions:
    text = text_of(string if name is None else name)
    yield text, Literal(text)


def _datatype(term: Constant) -> str | None:
    if isinstance(term, str):
        return None
    return term.datatype or (RDF + "langString" if term.language else XSD + "string")


_LENGTH = _function(lambda a: Literal.of(len(text_of(a))))
BUILTINS: dict[tuple[str, int], Builtin] = {
    ("true", 0): _test(lambda: True, 0),
    ("fail", 0): _test(lambda: False, 0),
    ("false", 0): _test(lambda: False, 0),
    ("between", 3): Builtin(_between, ((0, 1),)),
    ("succ", 2): Builtin(_successor, ((0,), (1,))),
    ("plus", 3): Builtin(_plus, ((0, 1), (0, 2), (1, 2))),
    ("number", 1): _test(lambda a: is_number(read(a))),
    ("integer", 1): _test(lambda a: type(read(a)) is int),
    ("atom", 1): _test(lambda a: isinstance(a, str)),
    ("string", 1): _test(lambda a: _datatype(a) in (XSD + "string", RDF + "langString")),
    ("rdf_is_literal", 1): _test(lambda a: isinstance(a, Literal)),
    ("rdf_is_ill_typed", 1): _test(lambda a: isinstance(a, Literal) and is_ill_typed(a)),
    ("rdf_in_datatype", 2): _test(lambda a, t: isinstance(a, Literal) and in_datatype(a, t), 2),
    ("datatype", 2): _function(_datatype),
    ("lang", 2): _function(lambda a: None if isinstance(a, str) else Literal(a.language.lower())),
    ("local_name", 2): _function(lambda a: Literal(local_name(text_of(a)))),
    ("length", 2): _LENGTH,
    ("atom_length", 2): _LENGTH,
    ("string_length", 2): _LENGTH,
    ("atom_number", 2): _function(_number),
    ("atom_string", 2): Builtin(_atom_string, ((0,), (1,))),
    ("upcase_atom", 2): _function(lambda a: _like(a, text_of(a).upper())),
    ("downcase_atom", 2): _function(lambda a: _like(a, text_of(a).lower())),
    ("string_upper", 2): _function(lambda a: Literal(text_of(a).upper())),
    ("string_lower", 2): _function(lambda a: Literal(text_of(a).lower())),
    ("atom_concat", 3): Builtin(partial(_concat, _like), ((0, 1), (2,))),
    ("string_concat", 3): Builtin(partial(_concat, _string), ((0, 1), (2,))),
    ("sub_atom", 5): Builtin(partial(_sub, _like), ((0,),)),
    ("sub_string", 5): Builtin(partial(_sub, _string), ((0,),)),
    ("contains", 2): _test(lambda a, b: text_of(b) in text_of(a), 2),
    ("starts_with", 2): _test(lambda a, b: text_of(a).startswith(text_of(b)), 2),
    ("ends_with", 2): _test(lambda a, b: text_of(a).endswith(text_of(b)), 2),
    ("date_time_value", 3): Builtin(_date_time_value, ((0, 1),)),
    **{(name, 2): _function(partial(_of_date, f)) for name, f in DATE_FUNCTIONS.items()},
}
