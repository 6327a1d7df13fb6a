// The picture of the agents. Dagre places the boxes, and gives each line a lane between them.

import { Graph, layout } from "../web/vendor/dagre.js";
import { svg } from "./dom.js";
import { counted } from "./format.js";

const WIDE = { width: 216, gap: 90, font: 14, smallest: 0.8 };
const NARROW = { width: 132, gap: 44, font: 12, smallest: 1 };
const [PADDING, LINE_HEIGHT, PORT_GAP, LOOP] = [10, 18, 5, 24];
const ruler = document.createElement("canvas").getContext("2d");

export function drawGraph(project, narrow) {
  const size = narrow ? NARROW : WIDE;
  const graph = arrange(project, size);
  const lines = graph.edges().map((edge) => trace(graph, edge, size.width));
  spreadPorts(lines);
  const tip = svg(
    "marker",
    { id: "tip", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );
  const paths = lines.map(drawLine);
  const highlight = (name) =>
    lines.forEach(({ route }, index) => paths[index].classList.toggle("lit", [route.from, route.to].includes(name)));
  const boxes = graph.nodes().map((name) => drawBox(project, name, graph.node(name), highlight));
  // Dagre measures the boxes alone, and a lane may lie above or below them all.
  const levels = lines.flatMap(({ points }) => points.flatMap(({ y }) => [y - PADDING, y + PADDING]));
  const [top, bottom] = [Math.min(0, ...levels), Math.max(graph.graph().height, ...levels)];
  const width = graph.graph().width + (lines.some(({ route }) => route.from === route.to) ? LOOP : 0);
  const label = `${counted(boxes.length, "agent")} and ${counted(project.routes.length, "route")}, as the tables list them`;
  const picture = svg("svg", { width, viewBox: `0 ${top} ${width} ${bottom - top}`, "font-size": size.font, role: "img", "aria-label": label }, tip, paths, boxes);
  // It shrinks to fit for as long as its names can be read, and then scrolls.
  Object.assign(picture.style, { maxWidth: "100%", minWidth: `${width * size.smallest}px` });
  return picture;
}

function arrange({ agents, routes, entry }, { width, gap, font }) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", align: "UL", ranksep: gap, nodesep: 12, edgesep: 10, marginx: 4, marginy: 4 });
  ruler.font = `600 ${font}px ${getComputedStyle(document.body).fontFamily}`;
  for (const name of new Set([entry, ...agents.map((agent) => agent.name), ...routes.map((route) => route.to)])) {
    const lines = wrap(name, width - 2 * PADDING);
    const ports = routes.filter((route) => route.from === name || route.to === name).length;
    const height = Math.max((lines.length + 1) * LINE_HEIGHT + 1.4 * PADDING, (ports + 1) * PORT_GAP);
    graph.setNode(name, { width, height, lines });
  }
  // Where no crossing is at stake, dagre puts the last line on top.
  routes.toReversed().forEach((route, index) => graph.setEdge(route.from, route.to, { route }, `route ${index}`));
  layout(graph);
  return graph;
}

/** A name in lines that fit, broken between its words where it has any. */
function wrap(name, width) {
  const fits = (text) => ruler.measureText(text).width <= width;
  const pieces = name.split(/(?<=[_.-])|(?<=\p{Ll})(?=\p{Lu})/u).flatMap((word) => (fits(word) ? [word] : [...word]));
  const lines = [""];
  for (const piece of pieces) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines;
}

/** A line's points. It crosses each column level, in its own lane, and bends only between columns. */
function trace(graph, edge, width) {
  const { route, points } = graph.edge(edge);
  const [from, to] = [graph.node(edge.v), graph.node(edge.w)];
  const way = to.x < from.x ? -1 : 1;
  // Dagre's points are the two ends and, between them, a gap and a column by turns.
  const lanes = from === to ? [] : points.slice(1, -1).filter((_, index) => index % 2);
  const reach = (way * width) / 2;
  const start = { x: from.x + reach, y: from.y, box: from };
  const end = { x: from === to ? start.x : to.x - reach, y: to.y, box: to };
  return { route, points: [start, ...lanes.flatMap(({ x, y }) => [{ x: x - reach, y }, { x: x + reach, y }]), end] };
}

/** Lines that meet one side of a box each get a place of their own, in the order that they leave it. */
function spreadPorts(lines) {
  const ends = lines.flatMap(({ points }) => [
    { port: points[0], toward: points[1].y },
    { port: points.at(-1), toward: points.at(-2).y },
  ]);
  for (const side of Map.groupBy(ends, ({ port }) => `${port.x} ${port.y}`).values()) {
    side.sort((one, other) => one.toward - other.toward);
    side.forEach(({ port }, index) => (port.y += port.box.height * ((index + 1) / (side.length + 1) - 0.5)));
  }
}

function drawLine({ route, points }) {
  const curves = points.slice(1).map(({ x, y }, index) => {
    const last = points[index];
    const middle = last.x === x ? x + LOOP : (last.x + x) / 2;
    return `C${middle} ${last.y} ${middle} ${y} ${x} ${y}`;
  });
  const d = `M${points[0].x} ${points[0].y} ${curves.join(" ")}`;
  const title = `${route.from} → ${route.to}${route.when ? `, when ${route.when}` : ""}`;
  return svg("path", { d, class: `edge ${route.kind}`, "marker-end": "url(#tip)" }, svg("title", {}, title));
}

export const kindOfAgent = (agent) => (!agent ? "remote" : agent.supervisor ? "supervisor" : agent.flow ? "flow" : "model");

function drawBox({ entry, agents }, name, { x, y, width, height, lines }, highlight) {
  const agent = agents.find((each) => each.name === name);
  const tools = agent?.tools.length ? ` · ${counted(agent.tools.length, "tool")}` : "";
  const top = (height - (lines.length + 1) * LINE_HEIGHT) / 2 - 5;
  const row = (index) => ({ x: PADDING, y: top + (index + 1) * LINE_HEIGHT });
  return svg(
    "g",
    {
      class: name === entry ? "box entry" : "box",
      transform: `translate(${x - width / 2} ${y - height / 2})`,
      onpointerenter: () => highlight(name),
      onpointerleave: () => highlight(null),
    },
    svg("title", {}, `${name}: ${agent?.goal ?? "a remote agent"}`),
    svg("rect", { width, height, rx: 10 }),
    svg("text", { class: "agent" }, lines.map((line, index) => svg("tspan", row(index), line))),
    svg("text", { ...row(lines.length), class: "kind" }, kindOfAgent(agent) + tools),
  );
}
