// The page's three searches: for the list, for the map's markers, and for one marker's shops.

import { ask } from "./api.js";
import { state } from "./state.js";

export const PAGE_SIZE = 20;
export const MAX_PAGE = 10_000 / PAGE_SIZE + 1; // by the API's limit on `offset`
export const FEW_VALUES = 6; // of a facet, until more are asked for
const ALL_VALUES = 1000;
const WHOLE_GLOBE = 20_100_000; // as a radius, in metres

export function findPage(catalogue, view, withBounds, signal) {
  const facets = catalogue.facets.map(({ name }) => {
    // One more shows whether there are more, and one more again may be for shops with no value.
    const first = state.expandedFacets.has(name) ? ALL_VALUES : FEW_VALUES + 2;
    return `facet_${name}: facet(field: "${name}", first: ${first}) { value count }`;
  });
  const query = `
    query Page($text: String, $where: ShopFilter, $box: Box, $near: Near, $order: ShopOrder,
               $offset: Int, $withBounds: Boolean!) {
      findShops(text: $text, where: $where, box: $box, near: $near, orderBy: $order,
                offset: $offset, first: ${PAGE_SIZE}) {
        totalCount
        searchedFor
        edges { distance node { ${shopFields(catalogue)} } }
        ${facets.join("\n")}
        clusters(zoom: 0) @include(if: $withBounds) { bounds { west south east north } }
      }
    }`;
  const variables = {
    ...filters(catalogue),
    box: state.inView ? view.box : null,
    near: state.order === "DISTANCE" ? { ...view.centre, radius: WHOLE_GLOBE } : null,
    order: state.order || null,
    offset: (Math.min(state.page, MAX_PAGE) - 1) * PAGE_SIZE,
    withBounds,
  };
  return ask(query, variables, signal);
}

export function findClusters(catalogue, { box, zoom }, signal) {
  const query = `
    query Clusters($text: String, $where: ShopFilter, $box: Box, $zoom: Int!) {
      findShops(text: $text, where: $where, box: $box, first: 0) {
        clusters(zoom: $zoom) { x y count bounds { west south east north } shop { name } }
      }
    }`;
  return ask(query, { ...filters(catalogue), box, zoom }, signal);
}

export function findAtPlace(catalogue, box, signal) {
  const query = `
    query Place($text: String, $where: ShopFilter, $box: Box) {
      findShops(text: $text, where: $where, box: $box, first: ${PAGE_SIZE}) {
        totalCount
        edges { node { ${shopFields(catalogue)} } }
      }
    }`;
  return ask(query, { ...filters(catalogue), box }, signal);
}

function shopFields({ ownFields, hasOpening }) {
  const opening = hasOpening ? "status: opening { isOpen until }" : "";
  const own = ownFields.map(({ name }) => `own_${name}: ${name}`).join(" ");
  return `id name type { name } area address x y score avgPrice openHours ${opening} ${own}`;
}

function filters(catalogue) {
  const where = {};
  if (state.openNow && catalogue.hasOpenAt) where.openAt = new Date().toISOString();
  for (const { name, type } of catalogue.facets) {
    const values = state.chosen.get(name);
    if (!values) continue;
    if (name === "typeId") where.typeIds = values;
    else if (type === "Boolean") where[name] = values[0] === "true";
    else if (type === "Int") where[name] = { min: Number(values[0]), max: Number(values[0]) };
    else where[name] = { in: values };
  }
  return { text: state.text.trim() || null, where };
}
