"""GraphiQL in a real browser. Every request to anywhere but the server under test is aborted."""

import json
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from shopql.server import graphiql
from support.processes import find_program
from support.shopql_server import TOKEN

BROWSERS = [
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
LINKED = 'query Linked($id: ID!) {\n  shop(id: $id) { name } # 茶 & "</script>" + 100%\n}'
VARIABLES = '{"id": 2}'
ANY_ORIGIN = {"access-control-allow-origin": "*"}
EDITORS = {
    "query": ".graphiql-query-editor .CodeMirror",
    "variables": ".graphiql-editor-tool .CodeMirror >> nth=0",
    "headers": ".graphiql-editor-tool .CodeMirror >> nth=1",
}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(need):
    path = next(filter(None, map(find_program, BROWSERS)), None) or need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    outside = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.route(
            lambda url: not url.startswith("http://127.0.0.1:"),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield context.new_page()
    assert outside == []


def text_in(page, editor):
    return page.locator(EDITORS[editor]).evaluate("(node) => node.CodeMirror.getValue()")


def fill(page, editor, text):
    page.locator(EDITORS[editor]).evaluate("(node, text) => node.CodeMirror.setValue(text)", text)


def play(page, answer, example=None):
    page.locator(".graphiql-execute-button").click()
    if example:
        page.get_by_role("menuitem", name=example).click()
    expect(page.locator(".result-window")).to_contain_text(answer)


def stored(page):
    return page.evaluate("JSON.stringify(localStorage)")


def test_it_runs_its_examples_and_opens_the_docs(demo, page):
    page.goto(demo.url)
    assert page.url == f"{demo.url}/graphql"
    play(page, '"shop": null', "AbsentShop")
    play(page, "Noodle Bar", "SeveralShops")
    play(page, "The Imaginary Teahouse", "OneShop")
    play(page, "UNAUTHENTICATED", "AddShop")

    scroller = page.locator(".graphiql-query-editor .CodeMirror-scroll")
    assert scroller.evaluate("(node) => node.scrollWidth <= node.clientWidth"), "a line is cut off"

    page.get_by_label("Show Documentation Explorer").click()
    page.locator(".graphiql-doc-explorer").get_by_role("link", name="Query").first.click()
    expect(page.locator(".graphiql-doc-explorer")).to_contain_text("there is no such shop")


def test_a_mutations_token_is_not_stored_and_a_stopped_server_is_named(serve, page):
    server = serve()
    server.create(7001, "Far From Anywhere")
    page.goto(server.url)
    play(page, "Far From Anywhere", "Search")

    [form] = [line for line in text_in(page, "query").splitlines() if "Authorization" in line]
    fill(page, "headers", form.removeprefix("#").replace("<token>", TOKEN))
    fill(page, "query", text_in(page, "query") + "# History skips a text that it has just stored.")
    play(page, '"id": "7002"', "AddShop")
    page.get_by_label("Show History").click()
    entry = page.locator(".graphiql-history-item", has_text="AddShop")
    entry.hover()
    entry.get_by_label("Add favorite").click()
    assert "graphiql:favorites" in stored(page)
    assert TOKEN not in stored(page)

    page.get_by_label("Hide History").click()
    page.reload()
    page.get_by_label("Show History").click()
    entry.get_by_label("Set active").click()
    assert text_in(page, "headers") == ""
    assert TOKEN not in stored(page)

    server.stop()
    play(page, "The server could not be reached.", "OneShop")
    expect(page.locator(".result-window")).not_to_contain_text("stack")


def test_persist_headers_stays_as_it_was_set_and_governs_the_token(demo, page):
    def switch(name):
        page.get_by_label("Open settings dialog").click()
        page.get_by_role("button", name=name, exact=True).click()
        page.keyboard.press("Escape")

    page.goto(demo.url)
    switch("On")
    fill(page, "headers", json.dumps({"Authorization": f"Bearer {TOKEN}"}))
    page.wait_for_function(f"localStorage['graphiql:tabState']?.includes('{TOKEN}')")
    page.reload()
    page.wait_for_timeout(700)  # GraphiQL stores its tabs half a second late
    assert page.evaluate("localStorage['graphiql:shouldPersistHeaders']") == "true"
    switch("Off")
    page.reload()
    assert text_in(page, "headers") == ""
    assert TOKEN not in stored(page)


def test_a_token_that_is_already_in_history_is_removed(demo, page):
    page.goto(f"{demo.url}/healthz")
    entry = {"query": "{ kept }", "headers": json.dumps({"Authorization": f"Bearer {TOKEN}"})}
    for key in ("queries", "favorites"):
        page.evaluate(f"(v) => localStorage['graphiql:{key}'] = v", json.dumps({key: [entry]}))
    page.goto(demo.url)
    assert TOKEN not in stored(page)
    assert stored(page).count("{ kept }") == 2


@pytest.mark.parametrize(
    "script",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw Error('blocked') }})",
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }",
    ],
    ids=["blocked", "full"],
)
def test_a_link_works_in_a_browser_that_stores_nothing(demo, page, script):
    page.add_init_script(script)
    page.goto(f"{demo.url}/?{urlencode({'query': LINKED, 'variables': VARIABLES})}")
    expect(page.locator(".graphiql-tab-button")).to_have_text(["Examples", "Linked"])
    play(page, "The Imaginary Bakery")


def test_a_link_opens_in_a_new_tab_without_running_and_can_be_copied(demo, page):
    sent = []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    tabs = page.locator(".graphiql-tab-button")
    page.goto(f"{demo.url}/?{urlencode({'query': LINKED, 'variables': VARIABLES})}")
    expect(tabs).to_have_text(["Examples", "Linked"])
    assert (text_in(page, "query"), text_in(page, "variables")) == (LINKED, VARIABLES)

    fill(page, "headers", json.dumps({"Authorization": f"Bearer {TOKEN}"}))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_label("Copy a link to this query").click()
    page.wait_for_function("navigator.clipboard.readText()")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link == f"{demo.url}/graphql?{urlencode({'query': LINKED, 'variables': VARIABLES})}"
    assert not any("Linked" in body for body in sent)
    play(page, "The Imaginary Bakery")

    page.wait_for_function("localStorage['graphiql:tabState'].includes('Linked')")
    page.goto(f"{demo.url}/graphql?{urlencode({'query': 'query Other { __typename }'})}")
    expect(tabs).to_have_count(3)
    assert (text_in(page, "query"), text_in(page, "variables")) == (
        "query Other { __typename }",
        "",
    )

    prompts = []
    page.on("dialog", lambda dialog: (prompts.append(dialog.default_value), dialog.dismiss()))
    page.evaluate("delete Navigator.prototype.clipboard")  # as over plain HTTP
    page.get_by_label("Copy a link to this query").click()
    assert prompts == [f"{demo.url}/graphql?query=query+Other+%7B+__typename+%7D"]


def test_a_path_that_looks_like_another_host_sends_nothing_there(demo, page):
    def as_a_proxy_that_tidies_paths(route):
        path = route.request.url.partition("/elsewhere.invalid")[2]
        route.fulfill(response=route.fetch(url=demo.url + path))

    page.route(f"{demo.url}//elsewhere.invalid/**", as_a_proxy_that_tidies_paths)
    page.goto(f"{demo.url}//elsewhere.invalid/graphql")
    play(page, '"shop": null', "AbsentShop")


def test_a_proxys_failure_and_a_bad_header_get_a_sentence(demo, page):
    page.goto(f"{demo.url}/graphql?query={{__typename}}")
    page.route("**/graphql", lambda route: route.fulfill(status=502, body="<h1>nginx</h1>"))
    play(page, "The server answered 502 Bad Gateway, with no GraphQL reply.")
    expect(page.locator(".result-window")).not_to_contain_text("stack")
    fill(page, "headers", '{"Authorization": "Bearer 茶"}')
    play(page, "a character that HTTP does not allow")


@pytest.mark.parametrize("width", [390, 640])
def test_a_narrow_window_has_room_for_each_part(demo, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(demo.url)
    play(page, "The Imaginary Teahouse", "OneShop")
    page.get_by_role("button", name="Headers").click()
    for part, height in (
        (".result-window", 200),
        (".graphiql-query-editor", 200),
        (EDITORS["headers"], 60),
    ):
        box = page.locator(part).bounding_box()
        assert box["width"] > 0.7 * width
        assert box["height"] > height
        assert box["x"] + box["width"] <= width
        assert box["y"] + box["height"] <= 800
    page.get_by_label("Show Documentation Explorer").click()
    assert page.locator(".graphiql-doc-explorer").bounding_box()["width"] > 0.7 * width


def test_without_its_assets_the_page_works_from_the_cdn(demo, page, monkeypatch, tmp_path):
    vendor, asked = graphiql.STATIC / "vendor", []
    shutil.copytree(graphiql.STATIC, tmp_path / "static", ignore=shutil.ignore_patterns("vendor"))
    monkeypatch.setattr(graphiql, "STATIC", tmp_path / "static")
    html = graphiql.page()

    def answer_as_the_cdn(route):
        asked.append(route.request.url.removeprefix(f"{graphiql.CDN}/"))
        route.fulfill(path=vendor / asked[-1], headers=ANY_ORIGIN)

    page.route(f"{demo.url}/graphql?bare", lambda r: r.fulfill(body=html, content_type="text/html"))
    page.route(f"{graphiql.CDN}/**", answer_as_the_cdn)
    page.goto(f"{demo.url}/graphql?bare")
    play(page, "The Imaginary Teahouse", "OneShop")
    assert len(asked) == 4

    # A file that is not the pinned one does not run, and the page says what to do.
    altered = (vendor / next(url for url in asked if url.endswith("graphiql.min.js"))).read_text()
    page.route(
        "**/graphiql.min.js", lambda route: route.fulfill(body=f"{altered};", headers=ANY_ORIGIN)
    )
    page.reload()
    expect(page.locator("body")).to_contain_text("GraphiQL could not be loaded")


def test_a_redirect_to_the_page_names_no_host_since_a_proxy_may_have_another(demo):
    for path in ("/", "/graphql/"):
        response = demo.http.get(f"{path}?query=a", headers={"accept": "text/html"})
        assert response.headers["location"] == "/graphql?query=a"


def test_no_template_is_served(demo, page):
    assert page.goto(f"{demo.url}/graphiql/graphiql.html").status == 404


@pytest.mark.parametrize(
    "accept",
    [
        "*/*",
        "text/html, application/json",
        "text/html;q=0",
        "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2",
    ],
)
def test_a_program_that_sends_a_query_by_get_is_not_given_the_page(demo, accept):
    response = demo.http.get("/graphql?query={__typename}", headers={"accept": accept})
    assert response.json() == {"data": {"__typename": "Query"}}
