export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, so a shop's text is never read as HTML. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Replaces an element's children. The keyboard's focus stays on the child that has the same id. */
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...children.filter(Boolean));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

/** "1 shop", "2,000 shops". */
export const shopCount = (count) => `${count.toLocaleString()} ${count === 1 ? "shop" : "shops"}`;
