import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_family_example_derives_proves_and_finds_the_slip(capsys):
    runpy.run_path(str(EXAMPLES / "family.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert "?- Founder(X)\nX = abe\nX = ann\n" in out
    assert "X = cleo  [truth 0.8]" in out
    assert "parent(bea, cleo)  [given]" in out
    assert out.count("violated") == out.count("1919 =< 1990") == 1


def test_true_weight_is_recovered_and_false_one_goes_to_zero(capsys):
    runpy.run_path(str(EXAMPLES / "rule_weights.py"))["main"](["--seeds", "1"])
    true, false = map(float, re.findall(r"learned (\S+)", capsys.readouterr().out))
    assert true == pytest.approx(0.7, abs=0.04)
    assert false < 0.02
