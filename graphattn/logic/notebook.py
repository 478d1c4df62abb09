"""Rules and proofs as HTML for a notebook."""

from __future__ import annotations

import re

from graphattn.kg.notebook import NO_MATH, block_html, table_html, text_html
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.rule_set import RuleSet

_MAX_RULES, _MAX_LINES = 30, 200
# A line of a printed proof: its branches, its fact, and the note that says why the fact holds.
_LINE = re.compile(
    r"((?:[| ]  )*[|`]- )?(.*?)(?:  \[((?:given|by |truth |proved |not known).*)\])?"
)


def rules_html(rules: RuleSet) -> str:
    printer = Printer(rules.prefixes)
    rows = [_rule_cells(rule, printer) for rule, _ in zip(rules, range(_MAX_RULES), strict=False)]
    table = table_html(("weight", "then", "if"), rows, len(rules))
    return block_html(repr(rules), table)


def _rule_cells(rule: Rule, printer: Printer) -> tuple[str, str, str]:
    weight = f"{rule.weight:.4g}{' (learned)' * rule.learned}"
    head = "(never)" if rule.head is None else printer.condition(rule.head)
    return weight, head, ", ".join(map(printer.condition, rule.body))


def proof_html(printed: str) -> str:
    """``str(proof)``, with each line indented by its depth, so that long ones can wrap."""
    lines = printed.split("\n")
    shown = [_line_html(line) for line in lines[:_MAX_LINES] if line]
    if len(lines) > _MAX_LINES:
        shown.append(f"<p>and {len(lines) - _MAX_LINES:,} more lines</p>")
    return f'<div {NO_MATH} style="overflow-wrap:anywhere">{"".join(shown)}</div>'


def _line_html(line: str) -> str:
    branches, fact, note = _LINE.fullmatch(line).groups("")  # type: ignore[union-attr]
    depth = len(branches) // 3
    indent = f"margin-left:min({depth - 0.7:.1f}em,{3 * depth}%);padding-left:0.6em"
    style = f"{indent};border-left:2px solid #8888" if depth else "margin-top:0.3em"
    why = f' <span style="opacity:0.7">{text_html(note)}</span>' if note else ""
    return f'<div style="{style}"><b>{text_html(fact)}</b>{why}</div>'
