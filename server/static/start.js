// Starts GraphiQL, with links to queries, plain words for failures, and each reply in its own tab.

// A path by itself would name another host if it began with two slashes, which a proxy lets pass.
const HERE = location.origin + location.pathname;

// GraphiQL's state as it was last drawn. `FollowState` keeps these current.
let editor, execution;
// For each editor tab that awaits a reply, by its id, the last request that it sent.
const awaited = new Map();

function activeTab() {
  return editor.tabs[editor.activeTabIndex];
}

// It draws nothing. GraphiQL shows its state only to a component within it.
function FollowState() {
  editor = GraphiQL.React.useEditorContext();
  execution = GraphiQL.React.useExecutionContext();
  const { tabs, activeTabIndex, shouldPersistHeaders } = editor;
  React.useEffect(
    () => storeTabs(tabs, activeTabIndex),
    [tabs, activeTabIndex, shouldPersistHeaders],
  );
  React.useEffect(() => {
    execution.stop(); // which only takes away the spinner, of which all tabs share one
    if (awaited.has(activeTab().id)) editor.responseEditor.setValue("Waiting for the reply…");
  }, [activeTab().id]);
  return null;
}

// A tab learns of the last keystrokes only after a pause, for which a closing page has no time.
function storeLastKeystrokes() {
  if (!(editor?.queryEditor && editor.variableEditor && editor.headerEditor)) return;
  const typed = {
    ...activeTab(),
    query: editor.queryEditor.getValue(),
    variables: editor.variableEditor.getValue(),
    headers: editor.headerEditor.getValue(),
  };
  const tabs = editor.tabs.map((tab) => (tab === activeTab() ? typed : tab));
  storeTabs(tabs, editor.activeTabIndex);
}

// The tab that this page's URL asks for, if it is a link to a query.
function takeLink() {
  const link = new URLSearchParams(location.search);
  const query = link.get("query");
  if (!query) return undefined;
  // Otherwise each reload after an edit would open the link's query once more.
  history.replaceState(null, "", HERE);
  const name = query.match(/^\s*(?:query|mutation)\s+(\w+)/m)?.[1];
  return { title: name ?? "<untitled>", query, variables: link.get("variables") };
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

// GraphiQL would put a reply in whichever tab is showing when it comes, and drop it if another tab
// has run something since. So it gets a promise that never settles, and the reply is placed here.
function fetcher(operation, options) {
  const request = send(operation, options);
  const isForTheDocs = !("documentAST" in (options ?? {}));
  if (isForTheDocs) return request;
  const { id } = activeTab();
  awaited.set(id, request);
  request.then((reply) => {
    if (awaited.get(id) !== request) return;
    awaited.delete(id);
    showReply(id, JSON.stringify(withTokenHint(reply), null, 2));
  });
  return new Promise(() => {});
}

function showReply(tabId, response) {
  const tab = editor.tabs.find(({ id }) => id === tabId);
  if (tab === activeTab()) {
    execution.stop();
    editor.responseEditor.setValue(response);
    editor.updateActiveTabValues({ response });
  } else if (tab) {
    tab.response = response; // GraphiQL has no call that changes another tab than the active one
  }
}

// The Headers pane takes JSON. Within the message, its quotes would be shown with backslashes.
function withTokenHint(reply) {
  if (!reply.errors?.some?.((error) => error.message?.includes("Bearer <token>"))) return reply;
  return { "Type this under Headers": { Authorization: "Bearer <token>" }, ...reply };
}

// It never throws, because GraphiQL would show the stack.
async function send(operation, options) {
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

// A reply can come between the two clicks of a double click, and Run would then be pressed again.
function ignoreRepeatedRun(event) {
  const isSecondClick = event.detail > 1 && event.target.closest(".graphiql-execute-button");
  const isHeldKey = event.repeat && event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSecondClick || isHeldKey) {
    event.stopPropagation();
    event.preventDefault();
  }
}

addEventListener("click", ignoreRepeatedRun, { capture: true });
addEventListener("keydown", ignoreRepeatedRun, { capture: true });
addEventListener("pagehide", storeLastKeystrokes);
restoreTabs(examples, takeLink());
ReactDOM.createRoot(document.getElementById("graphiql")).render(
  React.createElement(GraphiQL, {
    fetcher,
    storage,
    defaultQuery: examples,
    // Otherwise GraphiQL turns the switch off at each load. It would hide the switch for `false`.
    shouldPersistHeaders: persistsHeaders() || undefined,
    toolbar: {
      additionalComponent: CopyLinkButton,
      additionalContent: React.createElement(FollowState),
    },
  }),
);
