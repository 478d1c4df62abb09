import itertools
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


def test_digits_are_learned_from_sums_alone(capsys):
    pytest.importorskip("sklearn")
    runpy.run_path(str(EXAMPLES / "digit_sums.py"))["main"](["--seeds", "1", "--epochs", "4"])
    assert float(re.findall(r"right: (\S+)", capsys.readouterr().out)[0]) > 85


def test_compositions_from_short_chains_answer_long_ones(tmp_path, capsys):
    (tmp_path / "clutrr").mkdir()
    for name, lengths in (("train", (2, 3, 4)), ("test", (6,))):
        rows = [  # Turns by a third of a circle.
            " ".join(f"{i}:r{turn}:{i + 1}" for i, turn in enumerate(turns))
            + f"\tr{sum(turns) % 3}"
            for hops in lengths
            for turns in itertools.product(range(3), repeat=hops)
        ]
        (tmp_path / "clutrr" / f"{name}.tsv").write_text("\n".join(["edges\trelation", *rows]))
    arguments = ["--data", str(tmp_path), "--seeds", "1"]
    runpy.run_path(str(EXAMPLES / "clutrr.py"))["main"](arguments)
    assert re.search(r"6 hops +1\.000", capsys.readouterr().out)
