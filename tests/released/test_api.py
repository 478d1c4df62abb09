import re
from pathlib import Path

from tests.released import api, json_keys

DOCS = Path(__file__).parents[2] / "docs"


def test_names_signatures_and_flags_are_the_recorded_ones():
    assert api.current() == api.RECORD.read_text().splitlines()


def test_json_keys_are_the_recorded_ones():
    recorded = json_keys.recorded()
    assert json_keys.printed() == {key for key in recorded if not key.startswith("demo.")}
    commands = {line.split()[1] for line in api.command_lines() if line.startswith("graphattn")}
    assert {key.partition(".")[0] for key in recorded} == commands


def test_reference_lists_each_export_once_and_nothing_else():
    listed = re.findall(r"^::: (\S+)", (DOCS / "api.md").read_text(), re.MULTILINE)
    paths = api.exports().values()
    assert [each for each in paths if len(set(each) & set(listed)) != 1] == []
    assert len(listed) == len(paths)


def test_manual_names_each_export():
    pages = [page for page in DOCS.glob("*.md") if page.name != "api.md"]
    words = set(re.findall(r"\w+", " ".join(page.read_text(encoding="utf-8") for page in pages)))
    assert [thing.__name__ for thing in api.exports() if thing.__name__ not in words] == []
