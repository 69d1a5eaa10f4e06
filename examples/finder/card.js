// One shop, as the list and the map's popup show it.

import { element } from "./dom.js";

/** With `onLocate`, the name of a shop that has a place is a button. */
export function card({ node: shop, distance }, ownFields, onLocate) {
  const name =
    onLocate && shop.x !== null
      ? element("button", { title: "Show on the map", onclick: () => onLocate(shop) }, shop.name)
      : shop.name;
  const tags = ownFields.map((field) => tag(field, shop[`own_${field.name}`]));
  return element(
    "li",
    { className: "card" },
    element("h2", { dir: "auto" }, name),
    line([
      shop.score > 0 && `★ ${(shop.score / 10).toFixed(1)}`,
      shop.type?.name,
      shop.avgPrice !== null && `about ${shop.avgPrice.toLocaleString()} a visit`,
      typeof distance === "number" && amount(distance / 1000, "kilometer", "short", 1),
    ]),
    line([shop.address, !shop.address?.includes(shop.area?.split(",")[0]) && shop.area]),
    line([shop.status && status(shop.status)]),
    line([shop.openHours]),
    tags.some(Boolean) && element("p", { className: "tags" }, ...tags),
  );
}

function line(parts) {
  const shown = parts.filter(Boolean).map((part) => element("bdi", {}, part));
  return shown.length > 0 && element("p", { className: "line" }, ...shown);
}

function tag({ label }, value) {
  const text = value === true ? "yes" : value === false ? "no" : [value].flat().join(", ");
  return text && element("span", {}, `${label}: `, element("bdi", {}, text));
}

/** It says for how long and not until when, as the shop may be in another time zone. */
function status({ isOpen, until }) {
  const text = (isOpen ? "Open" : "Closed") + (until ? ` for another ${timeUntil(until)}` : "");
  return element("strong", { className: isOpen ? "open" : "closed" }, text);
}

function timeUntil(instant) {
  const minutes = Math.max(1, (new Date(instant) - Date.now()) / 60_000);
  if (minutes < 120) return amount(minutes, "minute");
  return minutes < 48 * 60 ? amount(minutes / 60, "hour") : amount(minutes / 60 / 24, "day");
}

function amount(number, unit, unitDisplay = "long", maximumFractionDigits = 0) {
  return number.toLocaleString("en", { style: "unit", unit, unitDisplay, maximumFractionDigits });
}
