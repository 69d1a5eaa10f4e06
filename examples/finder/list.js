// The list of shops, with its summary and its pages.

import { card } from "./card.js";
import { byId, element, redraw, shopCount } from "./dom.js";
import { MAX_PAGE, PAGE_SIZE } from "./queries.js";
import { state } from "./state.js";

export const lastPage = (total) => Math.min(MAX_PAGE, Math.ceil(total / PAGE_SIZE) || 1);

export function drawList(found, ownFields, { onLocate, onPage }) {
  byId("summary").textContent = summary(found);
  byId("clear").hidden = !(state.text || state.openNow || state.inView || state.chosen.size);
  redraw(byId("shops"), found.edges.map((edge) => card(edge, ownFields, onLocate)));
  redraw(byId("pages"), pageButtons(lastPage(found.totalCount), onPage));
}

function summary({ totalCount, searchedFor }) {
  return [
    totalCount ? shopCount(totalCount) : "No shops",
    searchedFor && `for “${searchedFor}”`,
    state.inView && "in this area",
    state.openNow && "known to be open now",
  ]
    .filter(Boolean)
    .join(" ");
}

/** The first page, the last, and those around the present one. */
function pageButtons(last, onPage) {
  if (last === 1) return [];
  const around = [-2, -1, 0, 1, 2].map((step) => state.page + step);
  const pages = [...new Set([1, ...around.filter((page) => page > 1 && page < last), last])];
  return pages.flatMap((page, index) => [
    page - pages[index - 1] > 1 && "…",
    element("button", {
      textContent: page,
      ariaLabel: `Page ${page}`,
      ariaCurrent: page === state.page ? "page" : null,
      onclick: () => onPage(page),
    }),
  ]);
}
