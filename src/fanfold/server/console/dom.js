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
export const runBadge = ({ status, failed }) => badge(failed && status === "completed" ? "partly_failed" : status);
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const when = (time) => new Date(time).toLocaleString();
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(2)} s`);
export const dollars = (cost) => (cost > 0 ? `$${cost < 0.1 ? cost.toFixed(1 - Math.floor(Math.log10(cost))) : cost.toFixed(2)}` : "");
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Mark the link to the chosen item of a list. */
export function mark(list, chosen) {
  for (const link of list.querySelectorAll("a")) link.ariaCurrent = link.dataset.id === chosen ? "true" : null;
}

export function bubble(role, text) {
  const who = { user: "Customer", assistant: "Agent", human: "Person" }[role];
  return h("div", { class: `bubble ${role}` }, h("span", { class: "who" }, who), h("p", {}, text));
}

export function tell(error) {
  $("trouble").textContent = error?.message ?? "";
  $("trouble").hidden = !error;
}

/** Wrap a handler so that its error is shown, and the last one is cleared. */
export const telling = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  tell(null);
  try {
    await work(event);
  } catch (error) {
    if (error.name !== "AbortError") tell(error);
  }
};
