"""examples/finder in a real browser, in which the map's tiles cannot be fetched."""

import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import browser, keep_inside  # noqa: F401
from support.shopql_server import run_shopql

FOLDER = Path(__file__).parents[2] / "examples/finder"
MARKUP = '<img src=x onerror="document.title=1"> & "Co"'
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def origin():
    with runpy.run_path(str(FOLDER / "serve.py"))["serve_page"]("127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def visit(browser, origin):  # noqa: F811
    contexts, outside, errors = [], [], []

    def open_page(server, device):
        contexts.append(context := browser.new_context(locale="en-GB", **device))
        outside.append(keep_inside(context))
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{origin}/?api={server.url}/graphql")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
    assert {url.split("/")[2] for urls in outside for url in urls} == {"tile.openstreetmap.org"}


def shop(n):
    """45 shops: 30 at one place in Copenhagen, and 15 in a row in Tokyo."""
    place = {"x": 12.5683, "y": 55.6761} if n < 30 else {"x": 139.7 + n / 1000, "y": 35.68}
    return place | {
        "name": MARKUP if n == 44 else f"{'Bakery' if n < 30 else 'Ramen'} {99 - n}",
        "area": "Copenhagen" if n < 30 else MARKUP if n == 44 else "Tokyo",
        "openHours": ["24/7", "closed", "ask"][n % 3],
        "tags": ["vegan", "terrace"][: n % 3],
        "stepFree": n % 5 == 0,
        "phone": f"555 {n}",
        "margin": "secret",
    }


def shows(page, summary):
    expect(page.locator("#summary")).to_have_text(summary)


def names(page):
    return page.locator("#shops h2")


def test_a_catalogue_with_own_fields_on_a_desktop(tmp_path, serve, origin, visit):
    for field in ("tags --type list", "stepFree --type bool", "phone", "margin --private"):
        assert run_shopql(tmp_path, "field", "add", *field.split()).returncode == 0
    server = serve("--cors-origin", origin)
    changes = [{"create": shop(n)} for n in range(45)]
    server.data("mutation($all: [ShopChange!]!) { changeShops(changes: $all) { id } }", all=changes)
    page = visit(server, DESKTOP)
    search, markers = page.get_by_role("searchbox"), page.locator(".marker")

    # A private field, and one whose values no shops share, make no facet.
    shows(page, "45 shops")
    expect(page.locator("legend")).to_have_text(["Area", "Tags", "Step free"])
    expect(page.locator("#shops li").first).to_contain_text("Phone: 555 0")
    expect(page.locator("#shops .open")).to_have_count(7)
    expect(page.locator("#shops .closed")).to_have_count(7)

    # Orders and pages
    page.get_by_label("Order").select_option(label="A to Z")
    page.get_by_label("Page 3").click()
    expect(names(page)).to_have_count(5)
    expect(names(page).last).to_have_text("Ramen 69")
    page.reload()
    expect(names(page).last).to_have_text("Ramen 69")

    # Facets keep their other values, and the keyboard's focus.
    page.get_by_label("Tokyo").press("Space")
    shows(page, "14 shops")
    expect(page.get_by_label("Tokyo")).to_be_focused()
    expect(page.locator("#filters label", has_text="Copenhagen")).to_have_text("Copenhagen30")
    page.get_by_label("Copenhagen").check()
    page.get_by_label("terrace").check()
    shows(page, "14 shops")
    page.get_by_label("Yes").check()
    shows(page, "3 shops")
    page.get_by_text("Clear all").click()
    page.get_by_label("Open now").check()
    shows(page, "15 shops known to be open now")
    page.get_by_text("Clear all").click()

    # The map, with the keyboard
    expect(page.get_by_text("background could not be loaded")).to_be_visible()
    page.get_by_label("30 shops").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("And 10 more")
    page.keyboard.press("Escape")
    page.get_by_label("List only this area").check()
    page.locator("#map").press("-")
    page.locator("#map").press("-")  # to a view that is wider than the world
    shows(page, "45 shops in this area")
    page.get_by_label("15 shops").press("Enter")
    shows(page, "15 shops in this area")
    expect(markers.nth(3)).to_be_visible()
    markers.nth(3).hover()
    page.mouse.down()
    page.mouse.move(0, 0, steps=3)  # a drag that begins on a marker is no click on it
    page.mouse.up()
    shows(page, "No shops in this area")
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_text("Clear all").click()

    # Text stays text.
    page.get_by_label(MARKUP).first.check()
    expect(names(page)).to_have_text([MARKUP])
    page.locator("#map").get_by_label(MARKUP).click()
    expect(page.locator("#popup h2")).to_have_text([MARKUP])
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.get_by_text("Clear all").click()
    shows(page, "45 shops")

    # A request that is overtaken is given up.
    held = []
    page.route("**/graphql", lambda route: held.append(route))
    with page.expect_request(lambda request: "query Page" in (request.post_data or "")) as slow:
        search.fill("ramen")
    with page.expect_event("requestfailed", lambda request: request == slow.value):
        search.fill("bakrey")
    page.unroute_all()
    search.fill("bakrey ")
    shows(page, "30 shops for “bakery”")

    # Errors show, and go once they are mended.
    search.fill("a " * 13)
    expect(page.get_by_role("alert")).to_contain_text("at most 12 words")
    page.route("**/graphql", lambda route: route.abort())
    with page.expect_event("requestfailed", lambda request: "ramen" in (request.post_data or "")):
        search.fill("ramen")
    expect(page.get_by_role("alert")).to_contain_text("No answer from")
    page.unroute_all()
    page.get_by_text("Try again").click()
    shows(page, "14 shops")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_demo_on_a_phone(serve, origin, visit):
    page = visit(serve("--demo", "--cors-origin", origin), PHONE)
    shows(page, "36 shops")
    page.get_by_role("button", name="Filters").tap()
    page.get_by_label("Noodle Bar6").tap()
    shows(page, "6 shops")
    page.get_by_role("button", name="Filters (1)").tap()
    page.locator("#shops").get_by_text("The Pretend Noodle Bar").tap()
    expect(page.get_by_role("dialog").locator(".open")).to_have_text("Open")
    expect(page.locator("#map").get_by_label("The Pretend Noodle Bar")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
