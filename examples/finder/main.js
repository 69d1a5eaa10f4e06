// Joins the parts: a control changes the state, and the list and the map are then loaded again.

import { discoverCatalogue } from "./catalogue.js";
import { boundsAround, joinOverlapping } from "./clusters.js";
import { byId } from "./dom.js";
import { drawFacets } from "./facets.js";
import { drawList, lastPage } from "./list.js";
import { MAX_ZOOM, WebMap } from "./map.js";
import { closePopup, marker, openPopup } from "./markers.js";
import { findAtPlace, findClusters, findPage } from "./queries.js";
import { saveState, state } from "./state.js";
import { latestOnly } from "./tasks.js";

const TYPING_PAUSE_MS = 150;
const STREET_ZOOM = 17;

let catalogue;
let map;
let mustFitMap = true; // to the shops that the list finds next

const listFollowsMap = () => state.inView || state.order === "DISTANCE";

const loadList = latestOnly(async (signal) => {
  saveState();
  const { data, errors } = await findPage(catalogue, map.view, mustFitMap, signal);
  const found = data.findShops;
  if (state.page > lastPage(found.totalCount)) return showPage(lastPage(found.totalCount));
  drawList(found, catalogue.ownFields, { onLocate: locate, onPage: turnTo });
  drawFacets(catalogue.facets, found, { onChoice: search, onExpand: loadList });
  if (found.clusters?.length) map.fit(boundsAround(found.clusters), 0, STREET_ZOOM);
  mustFitMap = false;
  return errors;
});

const loadMarkers = latestOnly(async (signal) => {
  const { view, worldSize } = map;
  const { data, errors } = await findClusters(catalogue, view, signal);
  const clusters = joinOverlapping(data.findShops.clusters, worldSize);
  map.markers = clusters.map((cluster) => marker(cluster, openCluster));
  return errors;
});

/** With no bounds, it closes the popup. */
const loadPopup = latestOnly(async (signal, bounds) => {
  if (!bounds) return closePopup();
  const { data, errors } = await findAtPlace(catalogue, bounds, signal);
  openPopup(data.findShops, catalogue.ownFields);
  return errors;
});

function search(changes) {
  Object.assign(state, changes);
  mustFitMap = !listFollowsMap();
  showPage(1);
  loadMarkers();
  loadPopup(null);
}

function showPage(page) {
  state.page = page;
  loadList();
  byId("results").scrollTop = 0;
}

function turnTo(page) {
  showPage(page);
  byId("results").focus({ preventScroll: true });
  byId("summary").scrollIntoView({ block: "nearest" });
}

function onMapMove() {
  loadMarkers();
  if (listFollowsMap()) showPage(1);
}

function openCluster({ bounds }) {
  const { zoom } = map.view;
  const isOnePlace = bounds.west === bounds.east && bounds.south === bounds.north;
  if (isOnePlace || zoom === MAX_ZOOM) return loadPopup(bounds);
  map.fit(bounds, zoom + 1, MAX_ZOOM);
  byId("map").focus(); // as this marker is about to go
}

function locate({ x, y }) {
  const bounds = { west: x, south: y, east: x, north: y };
  map.fit(bounds, 0, Math.max(STREET_ZOOM, map.view.zoom));
  byId("map-area").scrollIntoView({ block: "nearest" });
  loadPopup(bounds);
}

function showControls() {
  byId("text").value = state.text;
  byId("order").value = state.order;
  byId("open-now").checked = state.openNow;
  byId("in-view").checked = state.inView;
}

function listenToControls() {
  let typing;
  byId("text").oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => search({ text: target.value }), TYPING_PAUSE_MS);
  };
  byId("open-now").onchange = ({ target }) => search({ openNow: target.checked });
  byId("in-view").onchange = ({ target }) => search({ inView: target.checked });
  byId("order").onchange = ({ target }) => {
    state.order = target.value;
    showPage(1);
  };
  byId("clear").onclick = () => {
    search({ text: "", openNow: false, inView: false, chosen: new Map() });
    showControls();
    byId("results").focus();
  };
  byId("show-filters").onclick = ({ target }) => {
    target.ariaExpanded = target.ariaExpanded !== "true";
  };
  byId("zoom-in").onclick = () => map.zoomBy(1);
  byId("zoom-out").onclick = () => map.zoomBy(-1);
}

const start = latestOnly(async (signal) => {
  catalogue = await discoverCatalogue(signal);
  byId("order").append(...catalogue.orders.map(([order, label]) => new Option(label, order)));
  byId("open-now").parentElement.hidden = !catalogue.hasOpenAt;
  if (!catalogue.orders.some(([order]) => order === state.order)) state.order = "";
  state.text = byId("text").value || state.text; // the visitor may have begun to type
  map = new WebMap(byId("map"), onMapMove);
  showControls();
  listenToControls();
  loadList();
});

byId("search").onsubmit = (event) => event.preventDefault();
start();
