// The panel of filters: each field's commonest values, with their counts.

import { byId, element, redraw } from "./dom.js";
import { FEW_VALUES } from "./queries.js";
import { state } from "./state.js";

const YES_NO = { true: "Yes", false: "No" };

/** `onChoice` and `onExpand` are called once the state has changed. */
export function drawFacets(facets, found, handlers) {
  const groups = facets.map((facet) => group(facet, found[`facet_${facet.name}`], handlers));
  redraw(byId("filters"), groups);
  const ticked = [...state.chosen.values()].flat().length;
  byId("show-filters").textContent = ticked ? `Filters (${ticked})` : "Filters";
}

function group(facet, counted, { onChoice, onExpand }) {
  const counts = new Map(counted.filter(({ value }) => value).map((v) => [v.value, v.count]));
  const isExpanded = state.expandedFacets.has(facet.name);
  const commonest = [...counts.keys()].slice(0, isExpanded ? Infinity : FEW_VALUES);
  // What is ticked always shows, so that it can be unticked.
  const values = [...new Set([...commonest, ...(state.chosen.get(facet.name) ?? [])])];
  if (values.length === 0) return null;

  const more = element("button", {
    id: `more-${facet.name}`,
    className: "link",
    textContent: isExpanded ? "Show fewer" : "Show more",
    onclick() {
      state.expandedFacets[isExpanded ? "delete" : "add"](facet.name);
      onExpand();
    },
  });
  return element(
    "fieldset",
    {},
    element("legend", {}, facet.label),
    ...values.map((value) => option(facet, value, counts.get(value), onChoice)),
    (isExpanded || counts.size > FEW_VALUES) && more,
  );
}

function option(facet, value, count, onChoice) {
  const box = element("input", {
    id: `value-${facet.name}-${encodeURIComponent(value)}`,
    type: "checkbox",
    checked: state.chosen.get(facet.name)?.includes(value),
    onchange() {
      choose(facet, value, box.checked);
      onChoice();
    },
  });
  const name = facet.type === "Boolean" ? YES_NO[value] : facet.names?.get(value);
  return element(
    "label",
    {},
    box,
    element("bdi", {}, name ?? value),
    element("span", { className: "count" }, count?.toLocaleString()),
  );
}

function choose({ name, type }, value, isTicked) {
  const takesOne = type === "Boolean" || type === "Int"; // their filters have no `in`
  const values = takesOne ? [] : (state.chosen.get(name) ?? []).filter((each) => each !== value);
  if (isTicked) values.push(value);
  if (values.length) state.chosen.set(name, values);
  else state.chosen.delete(name);
}
