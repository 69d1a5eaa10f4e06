// Tidying the API's clusters for the map.

import { toPoint } from "./mercator.js";

const MIN_GAP = 44; // pixels between the middles of two markers

/** The API groups by the cells of a grid, so shops near a cell's edge give markers that overlap. */
export function joinOverlapping(clusters, worldSize) {
  const joined = [];
  for (const cluster of clusters.toSorted((a, b) => b.count - a.count)) {
    const [left, top] = toPoint(cluster).map((at) => at * worldSize);
    const larger = joined.find((each) => Math.hypot(each.left - left, each.top - top) < MIN_GAP);
    if (!larger) {
      joined.push({ ...cluster, left, top });
      continue;
    }
    larger.count += cluster.count;
    larger.bounds = boundsAround([larger, cluster]);
    larger.shop = null;
  }
  return joined;
}

export function boundsAround(clusters) {
  const all = (side) => clusters.map(({ bounds }) => bounds[side]);
  return {
    west: Math.min(...all("west")),
    south: Math.min(...all("south")),
    east: Math.max(...all("east")),
    north: Math.max(...all("north")),
  };
}
