"""What the review page needs to save its verdicts as a table, with no server."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from graphattn.files.table import table_text
from graphattn.kg.iris import is_blank
from graphattn.kg.read.headings import LITERAL_COLUMNS
from graphattn.kg.statements import Statement
from graphattn.kg.write.tables import tail_cells

script = (Path(__file__).with_name("templates") / "review.js").read_text(encoding="utf-8")
# The page's policy lets this script run, and no other.
digest = "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _line(*cells: str) -> str:
    """As JSON, which a browser leaves as it is, line breaks included."""
    return json.dumps(table_text([cells], ",", for_spreadsheet=True))


header = _line("head", "relation", "tail", "probability")
header_with_values = _line("head", "relation", "tail", *LITERAL_COLUMNS, "probability")


def with_value(statement: Statement) -> list[str]:
    """Its cells under ``header_with_values``. A table cannot name a blank node, or a missing
    value, so such a statement has none."""
    if not statement[2] or any(isinstance(term, str) and is_blank(term) for term in statement):
        return []
    return [*statement[:2], *tail_cells(statement[2])]


def line(triple: Sequence[str], probability: int) -> str:
    return _line(*triple, str(probability))
