// A small web map. It knows nothing of shops, so Leaflet or MapLibre could take its place.

import { element, redraw } from "./dom.js";
import { listenForGestures } from "./gestures.js";
import { clamp, toPlace, toPoint } from "./mercator.js";

const tileUrl = (zoom, x, y) => `https://tile.openstreetmap.org/${zoom}/${x}/${y}.png`;
const TILE = 256; // pixels
const MARGIN = 30; // pixels that `fit` leaves free, so that markers show whole
const SETTLE_MS = 150; // without a move, before `onMove` is called
export const MAX_ZOOM = 19;

export class WebMap {
  #centre = [0.5, 0.5];
  #zoom = 1;
  #tiles = new Map();
  #markers = [];
  #tileLayer = element("div", { className: "tiles" });
  #markerLayer = element("div", {});
  #node;
  #onMove;
  #timer;

  constructor(node, onMove) {
    this.#node = node;
    this.#onMove = onMove;
    node.append(this.#tileLayer, this.#markerLayer);
    listenForGestures(node, this);
    new ResizeObserver(() => this.#show(this.#centre, this.#zoom)).observe(node);
  }

  /** The box may reach past 180°, or be wider than the world. shopql wraps it. */
  get view() {
    const [right, down] = [this.#node.clientWidth / 2, this.#node.clientHeight / 2];
    const { x: west, y: north } = toPlace(this.#pointAt(-right, -down));
    const { x: east, y: south } = toPlace(this.#pointAt(right, down));
    return { box: { west, south, east, north }, centre: toPlace(this.#centre), zoom: this.#zoom };
  }

  /** Each marker is `{ x, y, node }`. */
  set markers(markers) {
    this.#markers = markers;
    redraw(this.#markerLayer, markers.map(({ node }) => node));
    this.#drawMarkers();
  }

  panBy(right, down) {
    this.#show(this.#pointAt(right, down), this.#zoom);
  }

  /** What lies `right` and `down` of the centre, in pixels, stays where it is. */
  zoomBy(steps, right = 0, down = 0) {
    const zoom = clamp(this.#zoom + steps, 0, MAX_ZOOM);
    const part = 1 - 2 ** (this.#zoom - zoom);
    this.#show(this.#pointAt(right * part, down * part), zoom);
  }

  /** Shows all of these bounds, as far as the limits on the zoom allow. */
  fit({ west, south, east, north }, minZoom, maxZoom) {
    const [left, top] = toPoint({ x: west, y: north });
    const [right, bottom] = toPoint({ x: east, y: south });
    const worldSize = Math.min(
      Math.max(1, this.#node.clientWidth - 2 * MARGIN) / (right - left),
      Math.max(1, this.#node.clientHeight - 2 * MARGIN) / (bottom - top),
    );
    const zoom = clamp(Math.floor(Math.log2(worldSize / TILE)), minZoom, maxZoom);
    this.#show([(left + right) / 2, (top + bottom) / 2], zoom);
  }

  /** In pixels. */
  get worldSize() {
    return TILE * 2 ** this.#zoom;
  }

  #pointAt(right, down) {
    return [this.#centre[0] + right / this.worldSize, this.#centre[1] + down / this.worldSize];
  }

  #show([across, down], zoom) {
    this.#centre = [across - Math.floor(across), clamp(down, 0, 1)];
    this.#zoom = zoom;
    this.#drawTiles();
    this.#drawMarkers();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.#onMove, SETTLE_MS);
  }

  #drawTiles() {
    const { clientWidth: width, clientHeight: height } = this.#node;
    const [left, top] = this.#pointAt(-width / 2, -height / 2).map((at) => at * this.worldSize);
    const lastRow = Math.min(2 ** this.#zoom - 1, (top + height) / TILE);
    const tiles = new Map();
    for (let row = Math.max(0, Math.floor(top / TILE)); row <= lastRow; row++) {
      for (let column = Math.floor(left / TILE); column * TILE < left + width; column++) {
        const key = `${this.#zoom}/${column}/${row}`;
        const tile = this.#tiles.get(key) ?? this.#newTile(column, row);
        moveTo(tile, column * TILE - left, row * TILE - top);
        tiles.set(key, tile);
      }
    }
    this.#tiles = tiles;
    this.#tileLayer.replaceChildren(...tiles.values());
  }

  /** A tile whose picture fails stays as a square of the grid. */
  #newTile(column, row) {
    const columns = 2 ** this.#zoom;
    const picture = element("img", {
      src: tileUrl(this.#zoom, ((column % columns) + columns) % columns, row),
      alt: "",
      draggable: false,
      onload: () => this.#node.classList.remove("has-no-tiles"),
      onerror: () => {
        picture.remove();
        this.#node.classList.add("has-no-tiles");
      },
    });
    return element("div", {}, picture);
  }

  #drawMarkers() {
    const { clientWidth: width, clientHeight: height } = this.#node;
    for (const marker of this.#markers) {
      const [across, down] = toPoint(marker).map((at, axis) => at - this.#centre[axis]);
      const nearest = across - Math.round(across); // as the world repeats sideways
      const size = this.worldSize;
      moveTo(marker.node, width / 2 + nearest * size, height / 2 + down * size);
    }
  }
}

function moveTo(node, left, top) {
  node.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}
