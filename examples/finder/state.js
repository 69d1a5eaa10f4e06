// What the visitor has chosen. It is kept in the page's URL, so a search can be shared or reloaded.

const params = new URLSearchParams(location.search);
const FACET = "where.";

export const state = {
  text: params.get("text") ?? "",
  openNow: params.has("open"),
  order: params.get("order") ?? "",
  page: Math.max(1, parseInt(params.get("page")) || 1),
  /** The values that are ticked, by the name of their field. */
  chosen: new Map(
    [...params.keys()]
      .filter((key) => key.startsWith(FACET))
      .map((key) => [key.slice(FACET.length), params.getAll(key)]),
  ),
  // These two are left out of the URL.
  inView: false,
  expandedFacets: new Set(),
};

export function saveState() {
  const entries = [
    ["api", params.get("api")],
    ["text", state.text],
    ["open", state.openNow && "now"],
    ["order", state.order],
    ["page", state.page > 1 && state.page],
    ...[...state.chosen].flatMap(([name, values]) => values.map((value) => [FACET + name, value])),
  ];
  const search = new URLSearchParams(entries.filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}${search.size ? "?" : ""}${search}`);
}
