"""What the review page needs to save its verdicts as a table, with no server."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from graphattn.files.table import table_text

script = (Path(__file__).with_name("templates") / "review.js").read_text(encoding="utf-8")
# The page's policy lets this script run, and no other.
digest = "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _line(*cells: str) -> str:
    """As JSON, which a browser leaves as it is, line breaks included."""
    return json.dumps(table_text([cells], ",", for_spreadsheet=True))


header = _line("head", "relation", "tail", "probability")


def line(triple: Sequence[str], probability: int) -> str:
    return _line(*triple, str(probability))
