"""Syntax errors in words: the place, what was expected there, and the likely cure."""

import re

from lark import UnexpectedInput, UnexpectedToken

from graphattn.logic.language.syntax import Position

NO_NESTING = "Terms do not nest: an argument is a variable, a name or a value."
_EXPECTED = {
    "WORD": "a name",
    "NUMBER": "a number",
    "PREFIX": "a prefix such as 'ex:'",
    "IRI": "an <IRI>",
    "LPAR": "'('",
    "RPAR": "')'",
    "COMMA": "','",
    "IF": "':-'",
    "DOT": "'.'",
}
# The first pattern that fits the text from the error on gives the advice.
_ADVICE = (
    (r"/\*", "This comment is never closed with */."),
    (r"#|//", "A comment starts with %."),
    (r"or\b|\|", "For 'or', write a semicolon."),
    (r"![.,]|!\s*$", "There is no cut: every rule that applies counts."),
    (r"\\\+", "A head cannot be negated. Negate its cause in the body of the other rules."),
    (r"\[", f"There are no lists. {NO_NESTING}"),
    (r"->", "For if-then-else, write (test, then ; \\+ test, else). 'If' is spelled ':-'."),
    (r"&|and\b", "For 'and', write a comma."),
    (r"<[-=]|=>|:\s*[=\u2010-\u2015\u2212]|:\s+-", "'If' is spelled ':-', after the head."),
    (r"\?\w", "A variable is a word with a capital, such as X."),
    (r"[!~\u00ac]", "'Not' is spelled \\+."),
    (r"\(", NO_NESTING),
    (r"'[^']*$|\"[^\"]*$", "This quote is not closed on its line."),
    (r"[-/]\w", "Quote a name that is not one word: 'like-this'."),
)
# These come first, and fit the line's start. The mark is where the error lies in it.
_MARK = "\0"
_ADVICE_BY_LINE = (
    (r"(?i:prefix)\s", "A prefix is declared as '@prefix ex: <...> .'"),
    (
        r"[0-9.\0]+\s+[0-9.\0]+\s+[0-9.eE\0-]+\s+\S.*<=",
        "This is AnyBURL's spelling: two counts, a confidence, then head <= body. Drop the counts, "
        "and write 0.5 :: head(X, Y) :- body(X, Y). with a full stop, quoting odd names.",
    ),
    (
        r"\0?\.\0?(decl|input|output|type|printsize)\b",
        "This is Souffl\u00e9's spelling. Leave out its declarations, give each variable a "
        "capital, and write \\+ for !.",
    ),
    (r":-\s*(dynamic|discontiguous)\b", "Leave out Prolog's directives."),
    (r"[\w./\\~\0-]+\.pl\0?$", "This is a file's name. Rules.load reads a file."),
    (r"[\w.-]*:\w+\s+\0(a\s|[\w.-]*:\w)", "This is Turtle, which belongs in the graph's file."),
    (r"(t\()?[0-9]\0,[0-9]", "A weight has a decimal point: 0.5."),
)
_SHOWN = 60


def describe(error: UnexpectedInput, text: str, file: str) -> str:
    """The message for lark's error, with the line and a mark under the place."""
    offset, expected = error.pos_in_stream or 0, error.interactive_parser.accepts()
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        offset = error.token.end_pos or 0
    if "WORD" in expected:
        expected = expected - {"IRI", "IF", "NUMBER", "LPAR"}

    start = text.rfind("\n", 0, offset) + 1
    before, after = text[start:offset], text[offset:].partition("\n")[0]
    word = re.match(r"\w{1,30}|\S", after)
    wanted = " or ".join(words for name, words in _EXPECTED.items() if name in expected)
    marked = f"{before[-200:].lstrip()}{_MARK}{after[:200]}"
    advice = _advice(_ADVICE_BY_LINE, marked) or _advice(_ADVICE, after)
    if not advice and re.search(r"[^\W_] +$", before) and re.match(r"\w+(?: +\w+)*[(,)]", after):
        advice = "Quote a name that has a space: 'like this'."
    if not advice and "DOT" in expected and not (word and before.strip()):
        advice = "Every rule ends with a full stop."

    position = Position(file, text.count("\n", 0, offset) + 1, len(before) + 1)
    found = repr(word[0]) if word else "the end of the text"
    message = f"{position}: expected {wanted or 'a rule'}, but found {found}. {advice}".rstrip()
    before, after = _visible(before[-_SHOWN:]), _visible(after[:_SHOWN])
    return f"{message}\n    {before}{after}\n    {' ' * len(before)}^"


def _advice(table: tuple[tuple[str, str], ...], text: str) -> str:
    return next((advice for pattern, advice in table if re.match(pattern, text)), "")


def _visible(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
