// Starts GraphiQL, with links to queries, plain words for failures, and no token left in History.

const HISTORY_KEYS = ["graphiql:queries", "graphiql:favorites"];
// A path by itself would name another host if it began with two slashes, which a proxy lets pass.
const HERE = location.origin + location.pathname;

// A browser may block localStorage, or have no room in it. So GraphiQL reads from this copy, and
// whatever cannot be stored lasts until the page is closed.
const items = new Map(storedItems());

const storage = {
  getItem: (key) => items.get(key) ?? null,
  setItem(key, value) {
    // GraphiQL would store the headers of every entry in History, whatever "Persist headers" says.
    // They hold the write token, so they are left out.
    items.set(key, HISTORY_KEYS.includes(key) ? withoutHeaders(value) : value);
    ifAllowed(() => localStorage.setItem(key, items.get(key)));
  },
  removeItem(key) {
    items.delete(key);
    ifAllowed(() => localStorage.removeItem(key));
  },
  clear() {
    items.clear();
    for (const [key] of storedItems()) storage.removeItem(key);
  },
  get length() {
    return items.size;
  },
};

// Only GraphiQL's own, because an embedding application shares localStorage.
function storedItems() {
  const all = ifAllowed(() => Object.entries(localStorage)) ?? [];
  return all.filter(([key]) => key.startsWith("graphiql:"));
}

function ifAllowed(useLocalStorage) {
  try {
    return useLocalStorage();
  } catch {
    return undefined;
  }
}

function withoutHeaders(json) {
  return JSON.stringify(JSON.parse(json), (key, value) => (key === "headers" ? undefined : value));
}

// A browser may hold entries that were stored with their headers.
function removeStoredHeaders() {
  for (const key of HISTORY_KEYS) {
    const entries = storage.getItem(key);
    if (entries) storage.setItem(key, entries);
  }
}

// GraphiQL starts with the query and variables that it stored last, and adds a tab for them unless
// one of its stored tabs has them. So storing those of a link opens them in a tab, and runs nothing.
function openLink() {
  const link = new URLSearchParams(location.search);
  if (!link.get("query")) return;
  if (!storage.getItem("graphiql:tabState")) {
    const blank = { variables: null, headers: null, operationName: null, response: null };
    const tabs = [{ ...blank, id: "examples", title: "Examples", query: examples }];
    storage.setItem("graphiql:tabState", JSON.stringify({ tabs, activeTabIndex: 0 }));
  }
  storage.setItem("graphiql:query", link.get("query"));
  storage.setItem("graphiql:variables", link.get("variables") ?? "");
  // Otherwise each reload after an edit would open the link's query once more.
  history.replaceState(null, "", HERE);
}

function CopyLinkButton() {
  const { queryEditor, variableEditor } = GraphiQL.React.useEditorContext();
  const [isCopied, setIsCopied] = React.useState(false);

  async function copy() {
    const link = new URL(HERE);
    link.searchParams.set("query", queryEditor.getValue());
    const variables = variableEditor.getValue().trim();
    if (variables) link.searchParams.set("variables", variables);
    try {
      await navigator.clipboard.writeText(link.href);
      setIsCopied(true);
      setTimeout(() => setIsCopied(false), 1500);
    } catch {
      // A page has no clipboard over plain HTTP, unless it is on localhost.
      prompt("Copy this link:", link.href);
    }
  }

  const tick = "M4 13l5 5L20 7";
  const chain = "M9 15l6-6M11 6l2-2a4.9 4.9 0 0 1 7 7l-2 2M13 18l-2 2a4.9 4.9 0 0 1-7-7l2-2";
  const icon = React.createElement(
    "svg",
    { className: "graphiql-toolbar-icon", viewBox: "0 0 24 24", "aria-hidden": true },
    React.createElement("path", {
      d: isCopied ? tick : chain,
      fill: "none",
      stroke: "currentColor",
      strokeWidth: 1.5,
    }),
  );
  const label = isCopied ? "Link copied" : "Copy a link to this query";
  return React.createElement(GraphiQL.React.ToolbarButton, { label, onClick: copy }, icon);
}

// It never throws, because GraphiQL would show the stack.
async function fetcher(operation, options) {
  const failure = (message) => ({ errors: [{ message }] });
  let request, response;
  try {
    const headers = new Headers(options?.headers ?? {});
    headers.set("content-type", "application/json");
    request = { method: "POST", headers, body: JSON.stringify(operation) };
  } catch {
    return failure("A name or value under Headers has a character that HTTP does not allow.");
  }
  try {
    response = await fetch(HERE, request);
  } catch {
    return failure("The server could not be reached. Is shopql running?");
  }
  const reply = await response.json().catch(() => null);
  if (reply?.data !== undefined || reply?.errors) return reply;
  const status = `${response.status} ${response.statusText}`.trim();
  return failure(`The server answered ${status}, with no GraphQL reply. Is shopql running?`);
}

removeStoredHeaders();
openLink();
ReactDOM.createRoot(document.getElementById("graphiql")).render(
  React.createElement(GraphiQL, {
    fetcher,
    storage,
    defaultQuery: examples,
    // Otherwise GraphiQL turns the switch off at each load, but leaves the headers stored.
    // It would hide the switch if this were false.
    shouldPersistHeaders: storage.getItem("graphiql:shouldPersistHeaders") === "true" || undefined,
    toolbar: { additionalComponent: CopyLinkButton },
  }),
);
