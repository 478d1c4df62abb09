import json

import pytest

from graphattn.cli import main


def test_demo_learns_the_terrain_and_reports_its_timing(capsys):
    assert main(["demo", "--quick", "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    errors, seconds = result["rmse"], result["seconds"]
    assert errors["with_biases"] < errors["without_biases"] < 0.7 * errors["mean_of_surveyed"]
    assert result["speedup"] == pytest.approx(seconds["pyg"] / seconds["graphattn"])
    assert "with biases" in printed.err
