"""A file opened as text: decompressed within a limit, decoded, and ready to be read again."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from graphattn.errors import InputError, did_you_mean

BLOCK_BYTES = 1 << 18  # Small enough for what is made of a block to stay in the processor's cache.
_HEAD_BYTES = 1 << 16
_SPOOL_BYTES = 16 << 20
_FREE_BYTES = 64 << 20
_MAX_RATIO = 200

_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
# A byte-order mark, or else the zero bytes that ASCII characters leave.
_WIDE_ENCODINGS = {
    b"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    b"\xff\xfe|\xfe\xff": "utf-16",
    b"(?:[^\0]\0){3}": "utf-16-le",
    b"(?:\0[^\0]){3}": "utf-16-be",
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
    b"(?:[^\0]*\0){2}": "binary, not text",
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
    """``file`` holds the content from byte ``start`` on, in an encoding that extends ASCII.

    ``is_unicode`` says that a byte-order mark has settled the encoding, and that it is now UTF-8.
    """

    name: str
    file: IO[bytes]
    start: int = 0
    is_unicode: bool = False

    def error(self, message: str, line: int = 0) -> FileError:
        return file_error(self.name, message, line)

    @cached_property
    def head(self) -> str:
        """The first 64 KiB, decoded loosely: enough to tell the format."""
        self.file.seek(self.start)
        head = self.file.read(_HEAD_BYTES).decode(errors="replace")
        return head if "\n" in head else head.replace("\r", "\n")

    @property
    def size(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    def byte_blocks(self) -> Iterator[bytes]:
        """The content in blocks of whole lines."""
        self.file.seek(self.start)
        ends_lines_with_cr = b"\n" not in self.file.read(_HEAD_BYTES) and "\n" in self.head
        self.file.seek(self.start)
        while block := self.file.read(BLOCK_BYTES) + self.file.readline():
            yield re.sub(b"\r\n?", b"\n", block) if ends_lines_with_cr else block

    def blocks(self, encoding: str = "UTF-8") -> Iterator[tuple[int, str]]:
        """The text in blocks of whole lines, each after the number of its first line."""
        line = 1
        for block in self.byte_blocks():
            try:
                text = block.decode(encoding)
            except UnicodeDecodeError as error:
                raise self.error(
                    f"the byte 0x{block[error.start]:02X} is not {encoding}. The file is cut off "
                    "or in another encoding: save it as UTF-8.",
                    line + block.count(b"\n", 0, error.start),
                ) from None
            yield line, text
            line += block.count(b"\n")

    def line(self, number: int) -> str:
        """The text of one line, or "" if there is none. It costs a pass over the file."""
        for first, text in self.blocks():
            lines = text.removesuffix("\n").split("\n")
            if number < first + len(lines):
                return lines[number - first] if number >= first else ""
        return ""

    def text(self, encoding: str = "UTF-8") -> str:
        return "".join(text for _, text in self.blocks(encoding))


@contextmanager
def open_source(path: str | os.PathLike[str], *, max_bytes: int | None = None) -> Iterator[Source]:
    """Open a local file or pipe: plain, gzip, bz2 or xz, whatever its name says.

    It may decompress to ``max_bytes``; by default, to 64 MiB plus 200 times what has been read.
    """
    name = os.fsdecode(path)
    with ExitStack() as stack:

        def spool() -> IO[bytes]:
            return stack.enter_context(SpooledTemporaryFile(_SPOOL_BYTES))

        file = stack.enter_context(_open_file(name))
        if not file.seekable():
            pipe, file = file, spool()
            shutil.copyfileobj(pipe, file)
        if opener := _by_signature(file, _COMPRESSIONS):
            packed, file = file, spool()
            _decompress(name, packed, stack.enter_context(opener(packed)), file, max_bytes)
        if encoding := _by_signature(file, _WIDE_ENCODINGS):
            wide, file = file, spool()
            _transcode(name, wide, encoding, file)
        elif kind := _by_signature(file, _OTHER_KINDS):
            raise file_error(name, f"this file is {kind}.")
        start = _by_signature(file, {codecs.BOM_UTF8: len(codecs.BOM_UTF8)}) or 0
        yield Source(name, file, start, is_unicode=bool(encoding or start))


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
    raise FileNotFoundError(f"{name}: there is no such file.{did_you_mean(base, siblings[:2000])}")


def _by_signature(file: IO[bytes], table: dict[bytes, Any]) -> Any:
    """The value of the first pattern that the file starts with, or None. Rewinds the file."""
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    return next((value for pattern, value in table.items() if re.match(pattern, start)), None)


def _decompress(
    name: str, packed: IO[bytes], unpacked: Any, out: IO[bytes], max_bytes: int | None
) -> None:
    line = 1
    while True:
        try:
            block = unpacked.read1(BLOCK_BYTES)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            fault = "cut off" if isinstance(error, EOFError) else f"damaged ({error})"
            message = f"the compressed data is {fault}. Copy or download the file again."
            raise file_error(name, message, line) from None
        if not block:
            return
        # Following what has been read refuses a bomb in the same time, whatever its size.
        limit = _FREE_BYTES + _MAX_RATIO * packed.tell() if max_bytes is None else max_bytes
        if out.tell() + len(block) > limit:
            raise file_error(
                name,
                f"it decompresses to more than the limit of {limit:,} bytes. "
                "If you trust it, raise max_bytes (--max-bytes).",
            )
        out.write(block)
        line += block.count(b"\n")


def _transcode(name: str, wide: IO[bytes], encoding: str, out: IO[bytes]) -> None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    while True:
        block = wide.read(BLOCK_BYTES)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            message = f"the {encoding.upper()} text is damaged or cut off. Save it again as UTF-8."
            raise file_error(name, message, line) from None
        if not block:
            return
        out.write(text.encode())
        line += text.count("\n")
