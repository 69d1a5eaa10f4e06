// Finding out what this catalogue has, so that the page suits any imported file.

import { ask } from "./api.js";

const BUILT_IN = "id name typeId images area address x y avgPrice sold comments score openHours";

const OVERVIEW = `{
  input: __type(name: "ShopInput") { inputFields { name type { name } } }
  filter: __type(name: "ShopFilter") { inputFields { name type { name } } }
  shop: __type(name: "Shop") { fields { name type { name } } }
  shopTypes { id name }
  rated: findShops(first: 0, where: { score: { min: 1 } }) { totalCount }
  priced: findShops(first: 0, where: { avgPrice: { min: 0 } }) { totalCount }
}`;

export async function discoverCatalogue(signal) {
  const { data } = await ask(OVERVIEW, {}, signal);
  const candidates = data.input.inputFields
    .filter(({ name }) => !BUILT_IN.split(" ").includes(name))
    .map(({ name, type }) => ({ name, label: labelFor(name), type: type.name ?? "List" }));
  const tried = await Promise.all(candidates.map((field) => tryField(field, signal)));
  const ownFields = tried.filter(Boolean);
  const typeOf = (fields, name) => fields.find((field) => field.name === name)?.type.name;
  return {
    ownFields,
    facets: [
      { name: "typeId", label: "Type", names: new Map(data.shopTypes.map((t) => [t.id, t.name])) },
      { name: "area", label: "Area" },
      ...ownFields.filter((field) => field.isShared),
    ],
    // An own field may have taken either of these names.
    hasOpening: typeOf(data.shop.fields, "opening") === "Opening",
    hasOpenAt: typeOf(data.filter.inputFields, "openAt") === "DateTime",
    orders: [
      ["", "Best fit"],
      ["NAME", "A to Z"],
      ["DISTANCE", "Nearest the map's centre"],
      data.rated.totalCount && ["SCORE_DESC", "Best rated"],
      data.priced.totalCount && ["PRICE_ASC", "Cheapest"],
      ["UPDATED", "Recently updated"],
    ].filter(Boolean),
  };
}

/** Null for a private field. A field whose values no shops share, as phones, makes no facet. */
async function tryField(field, signal) {
  const { name, type } = field;
  const facet = type === "Float" ? "" : `facet(field: "${name}", first: 2) { value count }`;
  const query = `{ findShops(first: 1) { edges { node { ${name} } } ${facet} } }`;
  try {
    const { data, errors } = await ask(query, {}, signal);
    if (errors?.some((error) => error.extensions?.code === "UNAUTHENTICATED")) return null;
    const isShared = data.findShops.facet?.some(({ value, count }) => value && count > 1);
    return { ...field, isShared };
  } catch (error) {
    if (error.code === "UNAUTHENTICATED") return null;
    throw error;
  }
}

/** `stepFree` gives "Step free". */
function labelFor(name) {
  return name[0].toUpperCase() + name.slice(1).replace(/[A-Z]/g, " $&").toLowerCase();
}
