// The projection of web maps. A point is [across, down], each from 0 to 1 over the whole world.

const MAX_LATITUDE = 85.0511; // where the projection is cut off, to make the world square
const RADIANS = Math.PI / 180;

export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export function toPoint({ x, y }) {
  const latitude = clamp(y, -MAX_LATITUDE, MAX_LATITUDE) * RADIANS;
  return [x / 360 + 0.5, 0.5 - Math.asinh(Math.tan(latitude)) / (2 * Math.PI)];
}

export function toPlace([across, down]) {
  return { x: (across - 0.5) * 360, y: Math.atan(Math.sinh((0.5 - down) * 2 * Math.PI)) / RADIANS };
}
