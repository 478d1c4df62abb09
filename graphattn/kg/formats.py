"""The formats, and what a file's name says about its own."""

from enum import Enum
from pathlib import PurePath

from graphattn.errors import InputError


class Format(Enum):
    """Each value is the usual suffix."""

    TURTLE = "ttl"
    N_TRIPLES = "nt"
    N_QUADS = "nq"
    TRIG = "trig"
    N3 = "n3"
    RDF_XML = "rdf"
    JSON_LD = "jsonld"
    TSV = "tsv"
    CSV = "csv"


LINE_FORMATS = (Format.N_TRIPLES, Format.N_QUADS)
TABLE_FORMATS = (Format.TSV, Format.CSV)
SUFFIXES = ", ".join(format.value for format in Format)

_SPELLINGS = {
    **{format.value: format for format in Format},
    **{format.name.lower().replace("_", ""): format for format in Format},
    **dict.fromkeys(["owl", "xml", "rdfs"], Format.RDF_XML),
    **dict.fromkeys(["txt", "tab"], Format.TSV),
    "json": Format.JSON_LD,
}


def format_named(name: str) -> Format:
    """The format for a suffix or a usual name.

    >>> format_named("JSON-LD"), format_named(".nt")
    (<Format.JSON_LD: 'jsonld'>, <Format.N_TRIPLES: 'nt'>)
    """
    format = _SPELLINGS.get("".join(filter(str.isalnum, str(name).lower())))
    if format is None:
        raise InputError(f"{name!r} is not a known format. Use one of: {SUFFIXES}.")
    return format


def format_by_suffix(path: str) -> Format | None:
    """The format that a name such as ``people.ttl.gz`` suggests."""
    name = PurePath(path.lower())
    if name.suffix in (".gz", ".bz2", ".xz"):
        name = name.with_suffix("")
    return _SPELLINGS.get(name.suffix[1:])
