"""An explanation full of awkward names, and a real browser to open pages in."""

import os
import shutil
from contextlib import contextmanager

import pytest

from graphattn.reasoning.explanation.result import Explanation, PathReason, RuleReason

SCRIPT, MATH, WIDE = "<script>document.title='ran'</script>", "$x$", "東京"
IMAGE = '"><img src=x.png>'
LONG = "http://example.org/" + "segment" * 40
PROOF = f"kin({MATH})  [by kin(X) :- {SCRIPT}.]\n|- {LONG}  [given]\n`- {IMAGE}  [given]"
_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def awkward(**changes):
    near = [(SCRIPT, IMAGE, WIDE), (MATH, "likes", WIDE)]
    far = [(SCRIPT, "r", "a"), ("a", LONG, LONG), (LONG, "r", "b"), ("b", "r", MATH)]
    names = {name: name for triple in near + far for name in triple}
    fields = dict(
        triple=(SCRIPT, "likes", MATH),
        side="tail",
        known=False,
        probability=0.6,
        violation=None,
        score=0.75,
        rank=1,
        sources={"attention": 3.0, "mined rules": -1.0},
        rules=[
            RuleReason(
                f"likes(X, Y) :- {SCRIPT}, {LONG}.", 0.5, near, support=1200, confidence=0.6
            ),
            RuleReason("kin(X) :- r(X, Y).", 0.9, far[::2], proof=PROOF),
        ],
        paths=[PathReason(0.7, near), PathReason(0.3, far)],
        score_without_reasons=0.25,
        score_without_others=0.5,
        labels={"a": f"Label {SCRIPT}"},
        _short=names | {"b": "bee"},
    )
    return Explanation(**fields | changes)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        required = os.environ.get("GRAPHATTN_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


@contextmanager
def opened(browser, path, width, **options):
    """The page. It must ask for no other file, break no policy and never scroll sideways."""
    page = browser.new_page(viewport=dict(width=width, height=800), **options)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
    page.close()
