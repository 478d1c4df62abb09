import json
import os

import pytest

from graphattn import InputError, viz
from graphattn.cli import main
from tests.reasoning.families import trained
from tests.viz.pages import awkward


def test_explain_writes_the_page_and_still_prints_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trained().save("model")
    command = "explain model p0 grandparent p0_0_0 --html why.html --json"
    assert main(command.split()) == 0
    why, page = json.loads(capsys.readouterr().out), (tmp_path / "why.html").read_text("utf-8")
    assert why["rules"]
    assert all(reason["rule"] in page for reason in why["rules"])
    assert all(f"<code>{name}</code>" in page for triple in why["triples"] for name in triple)
    assert "scored as if it were missing" in page
    assert sorted(os.listdir()) == ["model", "why.html"]


@pytest.mark.parametrize("command", ["demo", "explain no-model a b c"])
@pytest.mark.parametrize(
    ("out", "message"),
    [("no/why.html", "there is no folder"), (".", "is a folder"), ("graph.tsv", "is no page")],
)
def test_unwritable_page_is_reported_before_any_work(
    tmp_path, monkeypatch, capsys, command, out, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph.tsv").write_text("a\tb\tc\n")
    assert main([*command.split(), "--html", out]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\tb\tc\n"]


def test_failure_leaves_the_earlier_page(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    path = tmp_path / "why.html"
    path.write_text("earlier")
    assert main(["explain", str(tmp_path / "no-model"), "a", "b", "c", "--html", str(path)]) == 2
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        viz.save_page(awkward(), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_page_without_reasons_says_so(tmp_path):
    nothing = dict(rules=[], paths=[], score_without_reasons=None, score_without_others=None)
    viz.save_page(awkward(**nothing, sources={"attention": 0.0}), tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text("utf-8")
    assert "No rule or attended path joins the two." in page
    assert "reasons matter" not in page


def test_only_an_explanation_makes_a_page(tmp_path):
    with pytest.raises(InputError, match=r"model\.explain"):
        viz.save_page(awkward().to_dict(), tmp_path / "why.html")


def test_lift_that_rounds_to_nothing_has_no_minus(tmp_path):
    why = awkward(sources={"attention": -0.01})
    viz.save_page(why, tmp_path / "why.html")
    assert "attention +0.0." in str(why)
    assert "<span>+0.0</span>" in (tmp_path / "why.html").read_text(encoding="utf-8")
