"""The review page, in real Chromium."""

import pytest

from graphattn import KnowledgeGraph, viz
from tests.viz.pages import IMAGE, MATH, SCRIPT, WIDE, awkward, chromium, opened

TRIPLES = [(SCRIPT, "likes", MATH), ("=1+1", 'a, "b"\r\nc', WIDE), (IMAGE, "r", "a")]


@pytest.mark.parametrize("width", [360, 1100])
def test_verdicts_are_saved_as_a_table_that_loads(tmp_path, width):
    short = awkward()._short | {name: name for triple in TRIPLES for name in triple}
    viz.save_page([awkward(triple=each, _short=short) for each in TRIPLES], tmp_path / "page.html")
    with chromium() as browser, opened(browser, tmp_path / "page.html", width) as page:
        assert page.title() == "Likely missing triples"
        assert page.locator("#save").is_disabled()
        page.get_by_label("Accept").nth(0).check()
        page.get_by_label("Accept").nth(2).check()
        page.get_by_label("Open").nth(2).check()
        page.get_by_label("Filter the rows").fill(WIDE)
        assert page.locator(".row:visible").count() == 1
        page.locator(".row:visible").get_by_label("Reject").check()
        assert page.locator("#count").inner_text() == "2 reviewed, 1 of 3 shown"
        with page.expect_download() as download:
            page.locator("#save").click()
        download.value.save_as(tmp_path / "review.csv")
    kg = KnowledgeGraph.load(tmp_path / "review.csv")
    for rows, expected in ((kg.confirmed_triples, TRIPLES[0]), (kg.false_triples, TRIPLES[1])):
        ((head, relation, tail),) = rows.tolist()
        assert (kg.entities[head], kg.relations[relation], kg.entities[tail]) == expected
    assert "'=1+1" in (tmp_path / "review.csv").read_text(encoding="utf-8")
