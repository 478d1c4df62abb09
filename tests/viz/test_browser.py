"""The explanation's page, in real Chromium."""

import pytest

from graphattn import viz
from tests.viz.pages import IMAGE, LONG, MATH, SCRIPT, WIDE, awkward, chromium, opened

PHONE, DESK = 360, 1100
widths = pytest.mark.parametrize("width", [PHONE, DESK])


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def path(tmp_path):
    viz.save_page(awkward(), tmp_path / "why.html")
    return tmp_path / "why.html"


def tips(page):
    return page.locator(".tip:visible").all_inner_texts()


@widths
def test_names_show_as_text_and_stay_on_the_screen(browser, path, width):
    with opened(browser, path, width) as page:
        assert page.title() == f"Why likes({SCRIPT}, {MATH})?"
        assert page.locator("script, img").count() == 0
        names = page.locator(".path").first.locator(".name").all_inner_texts()
        assert names == [SCRIPT, IMAGE, WIDE, "likes", MATH]
        assert page.locator(".label").first.inner_text() == f"Label {SCRIPT}"
        assert LONG in page.locator(".proof").inner_text()
        spilling = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert page.eval_on_selector_all(".card", spilling) == 0


@widths
def test_arrows_point_from_head_to_tail(browser, path, width):
    start, size = ("y", "height") if width == PHONE else ("x", "width")
    with opened(browser, path, width) as page:
        onwards = []
        for link in page.locator(".path").first.locator(".link").all():
            tip, whole = link.locator("path:visible").bounding_box(), link.bounding_box()
            onwards.append(tip[start] + tip[size] / 2 > whole[start] + whole[size] / 2)
        assert onwards == [True, False]


@widths
def test_hover_shows_the_full_name(browser, path, width):
    with opened(browser, path, width) as page:
        assert tips(page) == []
        page.locator(".entity", has_text="bee").first.hover()
        assert tips(page) == ["An entity on the way\nb"]
        page.locator(".path .link", has_text=LONG).first.hover()
        (tip,) = tips(page)
        assert "share of 30%" in tip
        assert f"relation {LONG}" in tip


def test_tap_and_keyboard_show_it_too(browser, path):
    with opened(browser, path, PHONE, has_touch=True, is_mobile=True) as page:
        page.locator(".entity", has_text=WIDE).first.tap()
        assert tips(page) == [f"An entity on the way\n{WIDE}"]
    with opened(browser, path, DESK) as page:
        page.keyboard.press("Tab")
        assert tips(page) == [f"The head of the predicted triple\n{SCRIPT}"]
        page.keyboard.press("Tab")
        assert [tip.split("\n")[0] for tip in tips(page)] == ["The predicted triple"]


def test_bars_are_as_long_as_their_values(browser, path):
    with opened(browser, path, DESK) as page:
        whole, without, others = (bar.bounding_box() for bar in page.locator(".test rect").all())
        shares = [bar["width"] / whole["width"] for bar in (without, others)]
        assert shares == pytest.approx([1 / 3, 2 / 3], abs=0.01)
        lift, drop = (bar.bounding_box() for bar in page.locator(".sources rect").all())
        assert drop["x"] + drop["width"] == pytest.approx(lift["x"], abs=1)


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_page_follows_the_theme(browser, path, scheme, is_dark):
    with opened(browser, path, DESK, color_scheme=scheme) as page:
        red = "name => +getComputedStyle(document.body)[name].match(/\\d+/)[0]"
        paper, ink = (page.evaluate(red, name) for name in ("backgroundColor", "color"))
        assert (ink - paper if is_dark else paper - ink) > 180


def test_policy_blocks_what_might_get_into_the_page(browser, path):
    path.write_text(path.read_text("utf-8").replace("<main>", f"<main>{SCRIPT}"), "utf-8")
    page = browser.new_page()
    page.goto(path.as_uri())
    assert page.locator("script").count() == 1
    assert page.title().startswith("Why")
