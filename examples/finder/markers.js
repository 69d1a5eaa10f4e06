// The shops on the map: a marker for each cluster, and a popup of the shops at one place.

import { card } from "./card.js";
import { byId, element, redraw, shopCount } from "./dom.js";

export function marker(cluster, onClick) {
  const { x, y, count, shop } = cluster;
  const label = shop?.name ?? shopCount(count);
  const node = element("button", {
    id: `marker_${x}_${y}`,
    className: count === 1 ? "marker pin" : "marker",
    textContent: count === 1 ? "" : count.toLocaleString("en", { notation: "compact" }),
    title: label,
    ariaLabel: label,
    onclick: () => onClick(cluster),
  });
  node.style.setProperty("--digits", Math.log10(count));
  return { x, y, node };
}

let opener; // gets the focus back

export function openPopup({ edges, totalCount }, ownFields) {
  const more = totalCount - edges.length;
  redraw(byId("popup-shops"), [
    ...edges.map((edge) => card(edge, ownFields)),
    more > 0 && element("li", { className: "card" }, `And ${more.toLocaleString()} more`),
  ]);
  opener = document.activeElement;
  byId("popup").hidden = edges.length === 0;
  byId("popup").focus({ preventScroll: true });
}

export function closePopup() {
  if (byId("popup").contains(document.activeElement)) {
    (opener.isConnected ? opener : byId("map")).focus();
  }
  byId("popup").hidden = true;
}

byId("close-popup").onclick = closePopup;
byId("popup").onkeydown = (event) => event.key === "Escape" && closePopup();
