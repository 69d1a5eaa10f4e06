// Moving the map with a mouse, fingers or the keyboard.

const KEY_STEP = 80; // pixels
const DRAG_FROM = 5; // pixels that a pointer must move before it is no longer a click
const PINCH_STEP = 1.5; // how much the gap between two fingers must change, for one zoom
const WHEEL_PAUSE_MS = 250; // between zooms, as a touchpad sends many events

export function listenForGestures(node, map) {
  const pointers = new Map(); // the last event of each that is down
  let pinchGap = 0;
  let lastWheel = -Infinity;

  function zoomAt(steps, x, y) {
    const { left, top, width, height } = node.getBoundingClientRect();
    map.zoomBy(steps, x - left - width / 2, y - top - height / 2);
  }

  function pinch(one, other) {
    const now = gap(one, other);
    pinchGap ||= now;
    if (now < pinchGap * PINCH_STEP && now > pinchGap / PINCH_STEP) return;
    zoomAt(now > pinchGap ? 1 : -1, (one.x + other.x) / 2, (one.y + other.y) / 2);
    pinchGap = now;
  }

  node.onpointerdown = (event) => event.button === 0 && pointers.set(event.pointerId, event);

  node.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last || (last.type === "pointerdown" && gap(last, event) < DRAG_FROM)) return;
    node.setPointerCapture(event.pointerId); // so a drag that began on a marker is no click on it
    pointers.set(event.pointerId, event);
    if (pointers.size === 1) map.panBy(last.x - event.x, last.y - event.y);
    else pinch(...pointers.values());
  };

  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => {
      pointers.delete(event.pointerId);
      pinchGap = 0;
    });
  }

  node.ondblclick = (event) => event.target.closest("button") || zoomAt(1, event.x, event.y);

  node.onwheel = (event) => {
    event.preventDefault();
    if (event.timeStamp - lastWheel < WHEEL_PAUSE_MS) return;
    lastWheel = event.timeStamp;
    zoomAt(-Math.sign(event.deltaY), event.x, event.y);
  };

  const keys = {
    ArrowLeft: () => map.panBy(-KEY_STEP, 0),
    ArrowRight: () => map.panBy(KEY_STEP, 0),
    ArrowUp: () => map.panBy(0, -KEY_STEP),
    ArrowDown: () => map.panBy(0, KEY_STEP),
    "+": () => map.zoomBy(1),
    "=": () => map.zoomBy(1),
    "-": () => map.zoomBy(-1),
  };
  node.onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
}

const gap = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
