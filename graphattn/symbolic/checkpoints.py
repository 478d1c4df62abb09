"""A ``state_dict`` that names its classes, so that their weights cannot go to others."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.constants import WithConstants

_KEY = "class_names"


class WithNamedClasses(WithConstants):
    """A module that saves the names of its classes, and loads their weights by name.

    The names are JSON, a byte to each element of a tensor, because safetensors holds nothing else.
    A ``state_dict`` that lacks them loads by position.
    """

    def _class_names(self) -> Sequence[str]:
        raise NotImplementedError

    def _class_rows(self) -> dict[str, Sequence[str]]:
        """For each key of the ``state_dict`` that has a row for each of some classes, their names.

        They are in the order of ``_class_names``.
        """
        raise NotImplementedError

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep)
        text = bytearray(json.dumps(list(self._class_names())), "ascii")
        # Wider than a byte, so that the names survive a sum when checkpoints are averaged.
        destination[prefix + _KEY] = torch.frombuffer(text, dtype=torch.uint8).short()

    def _load_from_state_dict(self, state_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        prefix = args[0]  # Torch loads from a copy of the dictionary, and submodules come later.
        if prefix + _KEY in state_dict:
            saved = _decoded(state_dict.pop(prefix + _KEY), prefix + _KEY)
            if saved != list(self._class_names()):
                self._match_rows(state_dict, prefix, saved)
        super()._load_from_state_dict(state_dict, *args, **kwargs)

    def _match_rows(self, state_dict: dict[str, Any], prefix: str, saved: list[str]) -> None:
        """Put each saved row in its class's place. A new class keeps the row that it has."""
        known = set(self._class_names())
        if lost := [name for name in saved if name not in known]:
            more = f" and {len(lost) - 3:,} more" if len(lost) > 3 else ""
            raise InputError(
                f"The checkpoint has classes that this {type(self).__name__} lacks: "
                f"{', '.join(map(repr, lost[:3]))}{more}. Build it with all the classes that it "
                f"was saved with. If they were only renamed, and still sort in that order, delete "
                f"{prefix + _KEY!r} from the state_dict."
            )
        own = self.state_dict()
        for key, names in self._class_rows().items():
            place = {name: row for row, name in enumerate(names)}
            rows = [place[name] for name in saved if name in place]
            old = state_dict.get(prefix + key)
            if old is None or old.shape != (len(rows), *own[key].shape[1:]):
                continue  # Torch reports a missing key or a wrong size.
            if len(rows) < len(names) and own[key].is_meta:
                raise InputError(
                    "The checkpoint lacks some classes, and on the meta device they have no "
                    f"weights to keep. Build the {type(self).__name__} on a real device."
                )
            new = torch.empty_like(old) if len(rows) == len(names) else own[key].to(old, copy=True)
            new[rows] = old.detach()
            state_dict[prefix + key] = new


def _decoded(codes: Tensor, key: str) -> list[str]:
    try:
        names = json.loads(codes.cpu().float().round().byte().numpy().tobytes())
    except (ValueError, RecursionError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{key!r} is damaged. Delete it to load the classes by position.")
    return names
