"""How deep brackets nest, found without recursion, before a recursive parser meets them."""

import re

import numpy as np

_STEP = np.zeros(256, np.int8)
_STEP[list(b"[({")] = 1
_STEP[list(b"])}")] = -1
_NOT_BRACKETS = bytes(np.flatnonzero(_STEP == 0).tolist())


def depths(skeleton: str) -> np.ndarray:
    """The depth after each bracket of a text whose strings and comments are removed."""
    brackets = skeleton.encode().translate(None, _NOT_BRACKETS)
    return _STEP[np.frombuffer(brackets, np.uint8)].cumsum(dtype=np.int64)


def line_of_bracket(skeleton: str, index: int) -> int:
    brackets = re.sub(r"[^\[\](){}\n]+", "", skeleton).split("\n")
    return int(np.searchsorted(np.cumsum(list(map(len, brackets))), index, side="right")) + 1
