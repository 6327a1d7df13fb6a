// The agents and their routes, as a picture and as a table.

import { $, counted, h, put, quiet, svg } from "./dom.js";

const [HEIGHT, DOWN] = [56, 72];
const narrow = matchMedia("(max-width: 36rem)");
let width, across, letters;

export function showAgents(project) {
  [width, across, letters] = narrow.matches ? [138, 172, 16] : [220, 340, 24];
  narrow.onchange = () => showAgents(project);
  const notes = [
    ...project.warnings,
    ...project.diagnostics.map((d) => `${d.file}:${d.line}: ${d.severity}[${d.code}]: ${d.message}`),
  ];
  put(
    $("agents"),
    card(
      "Agents",
      quiet("A solid line is a handoff, and a dashed one a delegate."),
      h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Picture" }, picture(project)),
    ),
    project.routes.length > 0 && card("Routes", h("div", { class: "scroll", tabindex: 0 }, table(project.routes))),
    notes.length > 0 && card("Diagnostics", h("pre", {}, notes.join("\n"))),
  );
}

const card = (title, ...body) => h("section", { class: "card" }, h("h2", {}, title), body);
const kindOf = (route) => (route.kind === "handoff" && route.returns ? "returning handoff" : route.kind);

/** Columns by distance from the entry agent. Those that it never reaches start in the first. */
function columns({ entry, agents, routes }) {
  const depths = new Map();
  for (const root of [entry, ...agents.map((agent) => agent.name)]) {
    const queue = depths.has(root) ? [] : [[root, 0]];
    for (const [name, depth] of queue) {
      if (depths.has(name)) continue;
      depths.set(name, depth);
      queue.push(...routes.filter((route) => route.from === name).map((route) => [route.to, depth + 1]));
    }
  }
  const result = [];
  for (const [name, depth] of depths) (result[depth] ??= []).push(name);
  return result;
}

function picture(project) {
  const all = columns(project);
  const tallest = Math.max(...all.map((names) => names.length));
  const places = new Map();
  all.forEach((names, column) => {
    const above = Math.min((tallest - names.length) / 2, 3);
    names.forEach((name, row) => places.set(name, [column * across + 2, (above + row) * DOWN + 2]));
  });
  const tip = svg(
    "marker",
    { id: "tip", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );
  const label = `${counted(places.size, "agent")} and ${counted(project.routes.length, "route")}, as the table lists them`;
  return svg(
    "svg",
    { width: (all.length - 1) * across + (across + width) / 2, height: tallest * DOWN, role: "img", "aria-label": label },
    tip,
    project.routes.map((route) => edge(route, places.get(route.from), places.get(route.to))),
    [...places].map(([name, place]) => box(project, name, place)),
  );
}

function edge(route, [fromX, fromY], [toX, toY]) {
  const forward = toX > fromX;
  const [x, y] = [fromX + width, fromY + HEIGHT / 2];
  const [endX, endY] = [forward ? toX : toX + width, toY + HEIGHT * (forward ? 0.5 : 0.8)];
  const bend = (across - width) / 2;
  const d = `M${x} ${y} C${x + bend} ${y} ${endX + (forward ? -bend : bend)} ${endY} ${endX} ${endY}`;
  return svg("path", { d, class: `edge ${route.kind}`, "marker-end": "url(#tip)" }, svg("title", {}, route.when));
}

function box({ entry, agents }, name, [x, y]) {
  const agent = agents.find((each) => each.name === name);
  const sort = !agent ? "remote" : agent.supervisor ? "supervisor" : agent.flow ? "flow" : "model";
  const tools = agent?.tools.length ? ` · ${counted(agent.tools.length, "tool")}` : "";
  return svg(
    "g",
    { class: name === entry ? "box entry" : "box", transform: `translate(${x} ${y})` },
    svg("title", {}, `${name}: ${agent?.goal ?? "a remote agent"}`),
    svg("rect", { width, height: HEIGHT, rx: 10 }),
    svg("text", { x: 10, y: 24 }, name.length > letters ? `${name.slice(0, letters - 1)}…` : name),
    svg("text", { x: 10, y: 43, class: "sort" }, sort + tools),
  );
}

function table(routes) {
  const heads = ["From", "To", "By", "When", "Purpose"].map((text) => h("th", { scope: "col" }, text));
  const rows = routes.map((route) => {
    const cells = [route.from, route.to, kindOf(route), route.when && h("code", {}, route.when), route.purpose];
    return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
  });
  return h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows));
}
