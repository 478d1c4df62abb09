"""For the API reference: turns a docstring's doctests and ``::`` blocks into Markdown."""

import re
from typing import Any

import griffe

DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class Markdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value.replace("::\n", ":\n")
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", text)
