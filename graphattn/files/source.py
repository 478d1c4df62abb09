"""A file opened as text: decompressed within a limit, decoded, and ready to be read again."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import chardet

from graphattn.errors import InputError, did_you_mean

BLOCK_BYTES = 1 << 18  # Small enough for what is made of a block to stay in the processor's cache.
_HEAD_BYTES = 1 << 16
_SPOOL_BYTES = 16 << 20
_FREE_BYTES = 64 << 20
_MAX_RATIO = 200
_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
_SURE = 0.95  # chardet's confidence in a byte-order mark or a declaration.
_NAME_IT = "name its encoding with encoding= (--encoding)."

_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_OTHER_KINDS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Office document. Save it as CSV",
    b"[(]\xb5/\xfd": "compressed with zstd. Decompress it, or use gzip, bz2 or xz",
    b"(?s).{257}ustar[ ]*\0": "a tar archive. Unpack it",
    rb"\{\\rtf1": "rich text (RTF). Save it as plain text",
    rb"```[\w+-]* *\r?\n": "in a Markdown code fence. Remove the lines with ```",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"%PDF-": "a PDF document, not data",
}


class FileError(InputError):
    """An error in a file's content. ``line`` is 0 when no one line is at fault."""

    line = 0


def file_error(name: str, message: str, line: int = 0) -> FileError:
    error = FileError(_located(name, message, line))
    error.line = line
    return error


def warn_about(name: str, message: str, line: int = 0) -> None:
    warnings.warn(_located(name, message, line), stacklevel=2)


def _located(name: str, message: str, line: int) -> str:
    """Parsers quote the file, whose control characters must be seen and not act on a terminal."""
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in message)
    return f"{name}, line {line}: {shown}" if line else f"{name}: {shown}"


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


@dataclass(frozen=True)
class Source:
    """``file`` holds the content as UTF-8. Relative IRIs in it resolve against ``base``."""

    name: str
    file: IO[bytes]
    base: str = ""

    def error(self, message: str, line: int = 0) -> FileError:
        return file_error(self.name, message, line)

    @cached_property
    def head(self) -> str:
        """The first 64 KiB, decoded loosely: enough to tell the format."""
        return next(self.byte_blocks(), b"")[:_HEAD_BYTES].decode(errors="replace")

    def byte_blocks(self) -> Iterator[bytes]:
        """The content in blocks of whole lines, without a byte-order mark."""
        self.file.seek(0)
        head = self.file.read(_HEAD_BYTES)
        ends_lines_with_cr = b"\r" in head and b"\n" not in head
        self.file.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8))
        while block := self.file.read(BLOCK_BYTES) + self.file.readline():
            yield re.sub(b"\r\n?", b"\n", block) if ends_lines_with_cr else block

    def blocks(self) -> Iterator[tuple[int, str]]:
        """The text in blocks of whole lines, each after the number of its first line."""
        return _decoded(self.name, self.byte_blocks(), "UTF-8")

    def line(self, number: int) -> str:
        """The text of one line, or "" if there is none. It costs a pass over the file."""
        lines = (line for _, text in self.blocks() for line in text.removesuffix("\n").split("\n"))
        return next((line for at, line in enumerate(lines, 1) if at == number), "")

    def text(self) -> str:
        return "".join(text for _, text in self.blocks())


@contextmanager
def open_source(
    path: str | os.PathLike[str],
    *,
    max_bytes: int | None = None,
    encoding: str | None = None,
    spare_unicode: bool = False,
) -> Iterator[Source]:
    """Open a local file or pipe: plain, gzip, bz2 or xz, whatever its name says.

    It may decompress to ``max_bytes``; by default, to 64 MiB plus 200 times what has been read.
    With ``spare_unicode``, ``encoding`` may be meant for another file, and overrules only a guess.
    """
    name = os.fsdecode(path)
    with ExitStack() as stack:

        def spooled(blocks: Iterable[bytes]) -> IO[bytes]:
            spool = stack.enter_context(SpooledTemporaryFile(_SPOOL_BYTES))
            for block in blocks:
                spool.write(block)
            return spool

        file = stack.enter_context(_open_file(name))
        if not file.seekable():
            file = spooled(_chunks(file))
        if opener := _by_signature(file, _COMPRESSIONS):
            file = spooled(_decompressed(name, file, stack.enter_context(opener(file)), max_bytes))
        if kind := _by_signature(file, _OTHER_KINDS):
            raise file_error(name, f"this file is {kind}.")
        if encoding is not None:
            _check_encoding(encoding)
        if encoding is None or spare_unicode:
            encoding = _detected(name, file, encoding)
        if codecs.lookup(encoding).name not in ("ascii", "utf-8", "utf-8-sig"):
            file = spooled(text.encode() for _, text in _decoded(name, _chunks(file), encoding))
        yield Source(name, file)


def _open_file(name: str) -> IO[bytes]:
    if os.path.isdir(name):
        raise file_error(name, "this is a folder. Name the files in it.")
    if os.path.exists(name):
        return open(name, "rb")
    if re.match(r"[A-Za-z]+://", name):
        raise file_error(name, "this is a URL, and nothing is fetched. Download the file first.")
    if "\n" in name:
        raise InputError(f"Expected a file's path, but got its content: {name[:40]!r}...")
    folder, base = os.path.split(name)
    siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    raise FileNotFoundError(f"{name}: there is no such file.{did_you_mean(base, siblings)}")


def _by_signature(file: IO[bytes], table: dict[bytes, Any]) -> Any:
    """The value of the first pattern that the file starts with, or None. Rewinds the file."""
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    return next((value for pattern, value in table.items() if re.match(pattern, start)), None)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    if file.seekable():
        file.seek(0)
    return iter(lambda: file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES), b"")


def _decompressed(
    name: str, packed: IO[bytes], unpacked: Any, max_bytes: int | None
) -> Iterator[bytes]:
    line, size = 1, 0
    try:
        while block := unpacked.read1(BLOCK_BYTES):
            line, size = line + block.count(b"\n"), size + len(block)
            # Following what has been read refuses a bomb in the same time, whatever its size.
            if size > (limit := max_bytes or _FREE_BYTES + _MAX_RATIO * packed.tell()):
                raise file_error(
                    name,
                    f"it decompresses to more than the limit of {limit:,} bytes. "
                    "If you trust it, raise max_bytes (--max-bytes).",
                )
            yield block
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        fault = "cut off" if isinstance(error, EOFError) else f"damaged ({error})"
        message = f"the compressed data is {fault}. Copy or download the file again."
        raise file_error(name, message, line) from None


def _detected(name: str, file: IO[bytes], given: str | None) -> str:
    """By the file's first block, and the first that is not ASCII, however late that comes."""
    first = next(chunks := _chunks(file), b"")
    sample = first + next(filterfalse(bytes.isascii, chunks), b"") if first.isascii() else first
    # chardet would take a few plus signs for UTF-7, and a few NULs for UTF-16 without its mark.
    unlikely = ["utf-7", "hz", *["utf-16-le", "utf-16-be"] * (5 * sample.count(0) < len(sample))]
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, encoding_era=_ERAS, exclude_encodings=unlikely
    )
    encoding = found["encoding"] or "utf-8"  # It names none for text with control characters.
    if given and not encoding.lower().startswith(("ascii", "utf")):
        return given
    if found["confidence"] < _SURE and encoding != "utf-8" and not sample.isascii():
        example = re.findall(r".{0,12}[^\0-\x7f].{0,12}", sample.decode(encoding, "replace"))[:1]
        warn_about(name, f"read as {encoding}, as in {example}. If that is wrong, {_NAME_IT}")
    return encoding


def _check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"encoding is {encoding!r}, but must be a name like 'cp1252'.") from None


def _decoded(name: str, blocks: Iterable[bytes], encoding: str) -> Iterator[tuple[int, str]]:
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield line, text
            line += text.count("\n")
    except UnicodeError as error:
        before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
        message = f"this is not {encoding} text. If the file is not damaged or cut off, {_NAME_IT}"
        raise file_error(name, message, line + before.count(b"\n")) from None
