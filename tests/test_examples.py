import re
import runpy
import sys
from pathlib import Path

from tests.datasets.samples import write_cora, write_stations


def means_printed_by(name, arguments, monkeypatch, capsys):
    """For each row of the example's table, the numbers in front of a ±."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / name), run_name="__main__")
    rows = [re.findall(r"([\d.]+) ± \d", row) for row in capsys.readouterr().out.splitlines()]
    return [list(map(float, row)) for row in rows if row]


def test_cora_example_learns_separable_topics(tmp_path, monkeypatch, capsys):
    arguments = ["--data", write_cora(tmp_path), "--seeds", 1, "--epochs", 30]
    assert means_printed_by("cora.py", arguments, monkeypatch, capsys) == [[100, 100]] * 4


def test_stations_example_finds_that_height_matters(tmp_path, monkeypatch, capsys):
    arguments = ["--data", write_stations(tmp_path), "--seeds", 1, "--steps", 30]
    none, _, _, both = means_printed_by("stations.py", arguments, monkeypatch, capsys)
    assert both[0] < none[0] / 2
    assert none[1] < none[0] / 2
