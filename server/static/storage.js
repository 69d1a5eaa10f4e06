// Where GraphiQL keeps things. Left to itself, it has every browser tab overwrite the same keys.
//
// sessionStorage has this browser tab's own editor tabs, so a reload brings back just what was
// there. It is the only place for headers, which hold the write token.
// localStorage has the settings, the history, and the editor tabs of all browser tabs together.
// A new browser tab begins with those.

const TABS = "graphiql:tabState";
const PERSIST_HEADERS = "graphiql:shouldPersistHeaders";
const PARTS_OF_A_TAB = ["query", "variables", "headers"];
// These keys hold an object with a list, which has this name.
const LISTS = { [TABS]: "tabs", "graphiql:queries": "queries", "graphiql:favorites": "favorites" };
// GraphiQL writes these half a second late, so `storeTabs` does it instead.
const OF_THE_EDITORS = [TABS, ...PARTS_OF_A_TAB.map((part) => `graphiql:${part}`)];

// A browser may block storage, or have no room in it. So GraphiQL reads from this copy, and
// whatever cannot be stored lasts until the page is closed.
const items = new Map(storedItems());

const storage = {
  getItem: (key) => items.get(key) ?? null,
  setItem(key, value) {
    if (!OF_THE_EDITORS.includes(key)) share(key, value);
  },
  removeItem(key) {
    items.delete(key);
    ifPossible(() => localStorage.removeItem(key));
  },
  clear() {
    items.clear();
    for (const [key] of storedItems()) storage.removeItem(key);
    ifPossible(() => sessionStorage.removeItem(TABS));
  },
  get length() {
    return items.size;
  },
};

// Only GraphiQL's own, because an embedding application shares localStorage.
function storedItems() {
  const all = ifPossible(() => Object.entries(localStorage)) ?? [];
  return all.filter(([key]) => key.startsWith("graphiql:"));
}

function ifPossible(useStorage) {
  try {
    return useStorage();
  } catch {
    return undefined;
  }
}

function share(key, value) {
  ifPossible(() => localStorage.setItem(key, key in LISTS ? merged(key, value) : value));
  items.set(key, value);
}

// This page's new list, and then the stored entries that it has never had: other browser tabs'.
function merged(key, json) {
  const entriesIn = (text) => ifPossible(() => JSON.parse(text)[LISTS[key]]) ?? [];
  const known = new Set([...entriesIn(items.get(key)), ...entriesIn(json)].map(textOf));
  const others = entriesIn(localStorage.getItem(key)).filter((entry) => !known.has(textOf(entry)));
  const all = { ...JSON.parse(json), [LISTS[key]]: [...entriesIn(json), ...others] };
  return jsonWithout(["headers"], all);
}

function textOf({ query, variables }) {
  return JSON.stringify([query ?? "", variables ?? ""]);
}

function jsonWithout(names, value) {
  return JSON.stringify(value, (name, part) => (names.includes(name) ? null : part));
}

function storeTabs(tabs, activeTabIndex) {
  // A tab's `hash` is all of its text over again, with the headers.
  const leftOut = ["hash", "response", ...(persistsHeaders() ? [] : ["headers"])];
  const json = jsonWithout(leftOut, { tabs, activeTabIndex });
  ifPossible(() => sessionStorage.setItem(TABS, json));
  share(TABS, json);
}

function persistsHeaders() {
  return items.get(PERSIST_HEADERS) === "true";
}

// Sets out the tabs with which GraphiQL starts. `linked` is one more to show, if there is one.
function restoreTabs(firstQuery, linked) {
  // Earlier versions left headers in localStorage.
  for (const part of PARTS_OF_A_TAB) storage.removeItem(`graphiql:${part}`);
  for (const [key, json] of storedItems().filter(([key]) => key in LISTS)) {
    ifPossible(() => localStorage.setItem(key, jsonWithout(["headers"], JSON.parse(json))));
  }

  const read = (store) => JSON.parse(store.getItem(TABS));
  const state = ifPossible(() => read(sessionStorage)) ?? ifPossible(() => read(localStorage));
  const tabs = state?.tabs ?? [{ title: "Examples", query: firstQuery }];
  let active = state?.activeTabIndex ?? 0;
  if (linked) {
    active = tabs.findIndex((tab) => textOf(tab) === textOf(linked));
    if (active < 0) active = tabs.push(linked) - 1;
  }

  // Two browser tabs may have stored different texts under one id.
  const blank = { variables: null, headers: null, operationName: null, response: null };
  const whole = tabs.map((tab, index) => ({ ...blank, ...tab, id: `restored-${index}` }));
  if (!persistsHeaders()) for (const tab of whole) tab.headers = null;
  items.set(TABS, JSON.stringify({ tabs: whole, activeTabIndex: active }));
  // GraphiQL shows the tab whose text these keys hold.
  for (const part of PARTS_OF_A_TAB) items.set(`graphiql:${part}`, whole[active][part]);
}
