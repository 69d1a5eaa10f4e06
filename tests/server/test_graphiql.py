import pytest
from playwright.sync_api import expect, sync_playwright

from shopql.server import graphiql
from support.processes import find_program

BROWSERS = [
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page(need):
    path = next(filter(None, map(find_program, BROWSERS)), None) or need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser.new_page(viewport={"width": 1300, "height": 800})
        browser.close()


def test_it_runs_its_examples_and_opens_the_docs_with_no_outside_network(demo, page, tmp_path):
    outside = []
    page.route(
        lambda url: not url.startswith(demo.url),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    page.goto(demo.url)
    assert page.url == f"{demo.url}/graphql"

    examples = {
        "AbsentShop": '"shop": null',
        "SeveralShops": "Noodle Bar",
        "Search": "distance",
        "OneShop": "The Imaginary Teahouse",
    }
    for name, answer in examples.items():
        page.locator(".graphiql-execute-button").click()
        page.get_by_role("menuitem", name=name).click()
        expect(page.locator(".result-window")).to_contain_text(answer)

    page.get_by_label("Show Documentation Explorer").click()
    page.locator(".graphiql-doc-explorer").get_by_role("link", name="Query").first.click()
    expect(page.locator(".graphiql-doc-explorer")).to_contain_text("there is no such shop")
    page.screenshot(path=tmp_path / "graphiql.png")
    assert outside == []


def test_without_its_assets_the_page_uses_the_cdn(monkeypatch, tmp_path):
    for name in ("assets.json", "graphiql.html"):
        (tmp_path / name).write_bytes((graphiql.STATIC / name).read_bytes())
    monkeypatch.setattr(graphiql, "STATIC", tmp_path)
    assert graphiql.page().count(f'"{graphiql.CDN}/') == 4
