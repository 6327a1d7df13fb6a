// Elements and icons, made with no markup, so that a page's Trusted Types have nothing to refuse.

const SVG = "http://www.w3.org/2000/svg";
const ICONS = {
  chat: "M7 4h10a4 4 0 0 1 4 4v5a4 4 0 0 1-4 4h-5l-5 4v-4a4 4 0 0 1-4-4V8a4 4 0 0 1 4-4zM8 9h8M8 12.5h5",
  down: "M6 9.5l6 6 6-6",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  restart: "M4.5 13a7.6 7.6 0 1 0 1.7-5.8L4 9.5M4 4.5v5h5",
  thumb: "M7 11v9H4v-9zM7 11l4-7.5c1.7 0 2.7 1.3 2.4 3L13 9.5h5a2 2 0 0 1 2 2.4l-1.3 6.5a2 2 0 0 1-2 1.6H7",
};

/** An attribute that is false or undefined is left out, and one that is a function is a listener. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false && value !== undefined) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add(`icon-${name}`);
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function button(text, onclick, kind = "link") {
  return element("button", { type: "button", class: kind, dir: "auto", onclick }, text);
}

export function iconButton(name, label, onclick, kind = "") {
  return element("button", { type: "button", class: `icon ${kind}`, "aria-label": label, title: label, onclick }, icon(name));
}

/** Fill `node` afresh only if `content` has changed, so that focus and selection stay, and nothing is read out twice. */
export function update(node, content, make) {
  const signature = JSON.stringify(content);
  if (signatures.get(node) === signature) return;
  signatures.set(node, signature);
  node.replaceChildren(...[make()].flat().filter(Boolean));
}

const signatures = new WeakMap();
