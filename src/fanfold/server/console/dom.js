// Elements are built from nodes and never from markup, so that anybody's text stays text.

export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  return put(node, ...children);
}

/** Replace a node's children. Lists are flattened, and `false`, `""` and nulls are left out. */
export function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const words = (name) => name.replaceAll("_", " ");
export const badge = (status) => h("span", { class: `badge ${status}` }, words(status));
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const asText = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));

/** Somebody's words or name, in their own direction, so that they cannot reorder what stands beside them. */
export const isolated = (text) => h("bdi", {}, text);

/** A line of small facts, with dots between those that there are. */
export const facts = (...parts) => quiet(parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]));

export const definitions = (pairs) =>
  h("dl", {}, pairs.map(([name, value]) => [h("dt", {}, name), h("dd", { dir: "auto" }, asText(value))]));

/** The address of a view, or of something in it. */
export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
export const link = (parts, ...text) => h("a", { href: address(...parts) }, text);

/** The way back to a list, where there is no room for it beside what was chosen. */
export const backTo = (screen) => h("a", { class: "back", href: address(screen) }, `← All ${screen}`);

const LONG = 240;

/** Text of any length: a long one shows its start until it is asked for. */
export function folded(text, tag = "p") {
  const node = h(tag, { class: "said", dir: "auto" }, text);
  if (text.length <= LONG && text.split("\n").length <= 4) return node;
  const toggle = () => {
    const shut = node.classList.toggle("folded");
    [button.textContent, button.ariaExpanded] = [shut ? "Show all" : "Show less", !shut];
  };
  const button = h("button", { type: "button", class: "link", onclick: toggle });
  toggle();
  return h("div", {}, node, button);
}

const drawnFrom = new WeakMap();

/** Fill a node with what `draw` gives, unless it shows this `data` already, so that focus and selection stay. */
export function redraw(node, data, draw) {
  const json = JSON.stringify(data);
  if (drawnFrom.get(node) !== json) put(node, draw(data));
  drawnFrom.set(node, json);
  return node;
}

const keys = new WeakMap();

/**
 * Make a node's children show `items`, each with a `key`. An item keeps its element, which `create`
 * makes and `update` fills, from one call to the next.
 */
export function reconcile(parent, items, { create, update }) {
  const focused = document.activeElement;
  const old = new Map([...parent.children].map((child) => [keys.get(child), child]));
  const wanted = new Set(items.map((item) => item.key));
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = old.get(item.key) ?? create(item);
    keys.set(child, item.key);
    update(child, item);
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}
