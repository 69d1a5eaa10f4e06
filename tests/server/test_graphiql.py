"""GraphiQL in a real browser. It can reach nothing but the server under test."""

import json
import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from shopql.server import graphiql
from support.browser import browser  # noqa: F401
from support.shopql_server import TOKEN

HEADERS = json.dumps({"Authorization": f"Bearer {TOKEN}"})
LINKED = 'query Linked($id: ID!) {\n  shop(id: $id) { name } # 茶 & "</script>" + 100%\n}'
VARIABLES = '{"id": 2}'
ANY_ORIGIN = {"access-control-allow-origin": "*"}
EDITORS = {
    "query": ".graphiql-query-editor .CodeMirror",
    "variables": ".graphiql-editor-tool .CodeMirror >> nth=0",
    "headers": ".graphiql-editor-tool .CodeMirror >> nth=1",
}


@pytest.fixture(scope="module")
def context(browser):  # noqa: F811
    """One for all the tests, so that GraphiQL's megabyte of code is fetched and compiled once."""
    return browser.new_context(viewport={"width": 1280, "height": 800})


@pytest.fixture
def page(context, demo):
    failed, page = [], context.new_page()
    page.on("requestfailed", lambda request: failed.append(request.url))
    page.on("pageerror", lambda error: failed.append(error.stack))
    yield page
    for each in context.pages:
        each.goto(f"{demo.url}/healthz")  # GraphiQL stores its tabs as it is left
        each.evaluate("try { localStorage.clear() } catch {}")
        each.close()
    assert [each for each in failed if not each.startswith("http://127.0.0.1:")] == []


def link(server, query, **more):
    return f"{server.url}/?{urlencode({'query': query, **more})}"


def tabs_of(page):
    return page.locator(".graphiql-tab-button")


def text_in(page, editor):
    return page.locator(EDITORS[editor]).evaluate("(node) => node.CodeMirror.getValue()")


def fill(page, editor, text):
    page.locator(EDITORS[editor]).evaluate("(node, text) => node.CodeMirror.setValue(text)", text)


def play(page, answer, example=None):
    # The button gets its menu only a moment after a tab with several operations is shown.
    page.locator(".graphiql-execute-button" + ("[aria-haspopup]" if example else "")).click()
    if example:
        page.get_by_role("menuitem", name=example).click()
    expect(page.locator(".result-window")).to_contain_text(answer)


def stored(page, where="localStorage"):
    return page.evaluate(f"JSON.stringify({where})")


def wait_until_stored(page, text):
    page.wait_for_function("(text) => JSON.stringify(localStorage).includes(text)", arg=text)


def test_it_runs_its_examples_and_opens_the_docs(demo, page):
    page.goto(demo.url)
    assert page.url == f"{demo.url}/graphql"
    play(page, '"shop": null', "AbsentShop")
    play(page, "Noodle Bar", "SeveralShops")
    play(page, "Quarter", "FacetsAndClusters")
    play(page, "The Imaginary Teahouse", "OneShop")

    scroller = page.locator(".graphiql-query-editor .CodeMirror-scroll")
    assert scroller.evaluate("(node) => node.scrollWidth <= node.clientWidth"), "a line is cut off"

    page.get_by_label("Show Documentation Explorer").click()
    page.locator(".graphiql-doc-explorer").get_by_role("link", name="Query").first.click()
    expect(page.locator(".graphiql-doc-explorer")).to_contain_text("there is no such shop")


def test_a_mutation_from_the_refusal_to_the_history(serve, page):
    server = serve()
    server.create(7001, "Far From Anywhere")
    page.goto(server.url)
    play(page, "Far From Anywhere", "Search")

    play(page, "UNAUTHENTICATED", "AddShop")
    shown = page.locator(".result-window .CodeMirror").evaluate("(n) => n.CodeMirror.getValue()")
    [form] = re.findall(r'{\s*"Authorization".*?}', shown, re.DOTALL)
    fill(page, "headers", form.replace("<token>", TOKEN))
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


def test_persist_headers_keeps_a_token_until_it_is_deleted_and_in_one_browser_tab(demo, page):
    def switch(name):
        page.get_by_label("Open settings dialog").click()
        page.get_by_role("button", name=name, exact=True).click()
        page.keyboard.press("Escape")

    def headers_after_reload(text):
        fill(page, "headers", text)
        page.reload()
        return text_in(page, "headers")

    page.goto(demo.url)
    switch("On")
    fill(page, "headers", HEADERS)
    page.wait_for_function(f"JSON.stringify([localStorage, sessionStorage]).includes('{TOKEN}')")
    assert headers_after_reload(HEADERS) == HEADERS
    other = page.context.new_page()
    other.goto(demo.url)
    assert text_in(other, "headers") == ""
    assert TOKEN not in stored(page)
    assert headers_after_reload("") == ""
    assert TOKEN not in stored(page, "[localStorage, sessionStorage]")

    switch("Off")
    assert headers_after_reload(HEADERS) == ""
    assert TOKEN not in stored(page, "[localStorage, sessionStorage]")


def test_what_an_earlier_version_stored_is_kept_but_for_its_tokens(demo, page):
    entry = {"query": "{ kept }", "variables": None, "headers": HEADERS}
    tab = entry | {"id": "1", "title": "Kept", "operationName": None, "response": None}
    items = {key: json.dumps({key: [entry]}) for key in ("queries", "favorites")}
    items |= {"query": "{ kept }", "headers": HEADERS, "shouldPersistHeaders": "true"}
    items["tabState"] = json.dumps({"tabs": [tab], "activeTabIndex": 0})
    page.goto(f"{demo.url}/healthz")
    page.evaluate("(items) => { for (k in items) localStorage[`graphiql:${k}`] = items[k] }", items)
    page.goto(demo.url)
    assert (text_in(page, "query"), text_in(page, "headers")) == ("{ kept }", "")
    assert TOKEN not in stored(page)
    assert stored(page).count("{ kept }") == 3


def test_browser_tabs_lose_none_of_each_others_work(demo, page):
    def write_and_run(page, name):
        fill(page, "query", f"query {name} {{ {name}: __typename }}")
        wait_until_stored(page, name)
        play(page, name)

    page.goto(demo.url)
    write_and_run(page, "Draft")
    other = page.context.new_page()
    other.goto(link(demo, "query Linked { __typename }"))
    expect(tabs_of(other)).to_have_text(["Draft", "Linked"])
    write_and_run(page, "Mine")
    write_and_run(other, "Theirs")
    page.reload()
    assert text_in(page, "query") == "query Mine { Mine: __typename }"

    page.close()
    other.close()
    later = page.context.new_page()
    later.goto(demo.url)
    expect(tabs_of(later)).to_have_count(3)
    assert set(tabs_of(later).all_inner_texts()) == {"Draft", "Mine", "Theirs"}
    later.get_by_label("Show History").click()
    history = later.locator(".graphiql-history-item-label").all_inner_texts()
    assert sorted(history) == ["Draft", "Mine", "Theirs"]


def test_a_slow_reply_lands_in_the_editor_tab_that_asked(demo, page):
    page.goto(link(demo, "query Slow { slow: __typename }"))
    held, result = [], page.locator(".result-window")
    page.route("**/graphql", lambda r: held.append(r) if is_slow(r.request) else r.fallback())

    def is_slow(request):
        return "Slow" in request.post_data

    for runs_another in (False, True):
        with page.expect_request(is_slow):
            page.locator(".graphiql-execute-button:not([aria-haspopup])").click()
        while not held:
            page.wait_for_timeout(10)  # Playwright calls the route only while it is waited on
        tabs_of(page).first.click()
        if runs_another:
            play(page, '"shop": null', "AbsentShop")
        with page.expect_event("requestfinished", is_slow):
            held.pop().fallback()
        page.evaluate("new Promise((done) => setTimeout(done, 100))")  # for the page to read it
        assert "slow" not in result.inner_text()
        tabs_of(page).last.click()
        expect(result).to_contain_text('"slow": "Query"')


def test_a_double_click_or_a_held_key_sends_a_mutation_once(demo, page):
    sent = []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    page.goto(link(demo, "mutation Once { deleteShop(id: 1) }"))
    play(page, "UNAUTHENTICATED")
    # The reply has come before the second click, as it does from a server nearby.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.locator(EDITORS["query"]).click()
    for key in ("Control", "Enter", "Enter", "Enter"):  # a key that is down already repeats
        page.keyboard.down(key)
    expect(page.locator(".result-window")).to_contain_text("UNAUTHENTICATED")
    assert sum("Once" in body for body in sent) == 2


@pytest.mark.parametrize(
    "script",
    [
        "for (const name of ['localStorage', 'sessionStorage'])"
        "  Object.defineProperty(window, name, {get() { throw Error('blocked') }})",
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }",
    ],
    ids=["blocked", "full"],
)
def test_a_link_works_in_a_browser_that_stores_nothing(demo, page, script):
    page.add_init_script(script)
    page.goto(link(demo, LINKED, variables=VARIABLES))
    expect(tabs_of(page)).to_have_text(["Examples", "Linked"])
    play(page, "The Imaginary Bakery")


def test_a_link_opens_in_a_new_tab_without_running_and_can_be_copied(demo, page):
    sent = []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    tabs = tabs_of(page)
    page.goto(link(demo, LINKED, variables=VARIABLES))
    expect(tabs).to_have_text(["Examples", "Linked"])
    assert (text_in(page, "query"), text_in(page, "variables")) == (LINKED, VARIABLES)

    fill(page, "headers", HEADERS)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_label("Copy a link to this query").click()
    page.wait_for_function("navigator.clipboard.readText()")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"{demo.url}/graphql?{urlencode({'query': LINKED, 'variables': VARIABLES})}"
    assert not any("Linked" in body for body in sent)
    play(page, "The Imaginary Bakery")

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


@pytest.mark.parametrize(("width", "height"), [(390, 800), (640, 800), (740, 360)])
def test_a_small_window_has_room_for_each_part(demo, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(demo.url)
    play(page, "The Imaginary Teahouse", "OneShop")
    page.get_by_role("button", name="Headers", exact=True).click()
    for part, least_height in (
        (".result-window", 200),
        (".graphiql-query-editor", height / 4),
        (EDITORS["headers"], 60),
    ):
        box = page.locator(part).bounding_box()
        assert box["width"] > 0.7 * min(width, height)
        assert box["height"] > least_height
        assert box["x"] + box["width"] <= width
        assert box["y"] + box["height"] <= height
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
    page.add_init_script("onerror = () => true")  # for start.js, which then finds no GraphiQL
    page.reload()
    expect(page.locator("body")).to_contain_text("GraphiQL could not be loaded")


def test_a_redirect_to_the_page_names_no_host_since_a_proxy_may_have_another(demo):
    for path in ("/", "/graphql/"):
        response = demo.http.get(f"{path}?query=a", headers={"accept": "text/html"})
        assert response.headers["location"] == "/graphql?query=a"


def test_no_template_is_served(demo):
    assert demo.http.get("/graphiql/graphiql.html").status_code == 404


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
