"""Checks on the file that a command is to write."""

from collections.abc import Iterable
from pathlib import Path

from graphattn.errors import InputError


def check_output(output: str, inputs: Iterable[str | Path]) -> None:
    """Before the work, so that a typo in the name neither wastes it nor costs an input."""
    path = Path(output)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    if path.is_file() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is one of the inputs, and would be lost. Name another file.")


def check_table(output: str, inputs: Iterable[str | Path]) -> None:
    """The same, for results that only a table can hold."""
    from graphattn.kg.formats import TABLE_FORMATS, format_by_suffix

    if format_by_suffix(output) not in TABLE_FORMATS:
        raise InputError(f"{output}: the results are a table. End the name in .tsv or .csv.")
    check_output(output, inputs)
