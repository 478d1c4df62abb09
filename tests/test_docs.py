"""The manual's code runs. Each page gets a folder of its own, with a copy of ``examples/``.

First the blocks with a ``title`` are saved under that name. Then the Python blocks run in order, in
one namespace, and last the ``graphattn`` commands.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest

from graphattn import Rules
from graphattn.cli import main
from graphattn.ops.eager import TRACES_LAYERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
SHORTER = {"train": ["--steps", "5"]}


class Block(NamedTuple):
    language: str
    title: str | None
    code: str  # With blank lines above, so that an error gives the line in the page.


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(found[1], found[2], "\n" * text.count("\n", 0, found.start(3)) + found[3])
        for found in FENCE.finditer(text)
    ]


def commands_of(page):
    lines = [line for b in blocks_of(page) if b.language == "sh" for line in b.code.splitlines()]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"python", "sh", "prolog"} & {b.language for b in blocks_of(page)}],
    ids=lambda page: page.name,
)
def test_page_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in blocks_of(page):
        if block.title:
            Path(block.title).write_text(block.code.lstrip("\n"), encoding="utf-8")
    for block in blocks_of(page):
        if block.language == "python" and (TRACES_LAYERS or "torch.export" not in block.code):
            exec(compile(block.code, str(page), "exec"), module.__dict__)
        elif block.language == "prolog":
            assert Rules.parse(block.code)
    for program, *arguments in commands_of(page):
        if program == "graphattn" and arguments != ["demo"]:  # The demo has a test of its own.
            assert main(arguments + SHORTER.get(arguments[0], [])) == 0, arguments


def test_files_and_make_targets_that_the_pages_name_exist():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    folders = "benchmarks|docs|examples|graphattn|tests"
    paths = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.]*[\w/]", text)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"`make ([\w-]+)", text)) <= set(targets)


def test_site_lists_every_page():
    listed = re.findall(r": (\w+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))
