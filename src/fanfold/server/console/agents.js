// The agents and their routes, as a picture and as tables.

import { $, h, put, quiet } from "./dom.js";
import { drawGraph, kindOfAgent } from "./graph.js";

const narrow = matchMedia("(max-width: 36rem)");

export function drawAgents(project) {
  narrow.onchange = () => drawAgents(project);
  const notes = [
    ...project.warnings,
    ...project.diagnostics.map((d) => `${d.file}:${d.line}: ${d.severity}[${d.code}]: ${d.message}`),
  ];
  put(
    $("agents"),
    project.agents.length > 0 ? agentCards(project) : card("Agents", quiet("This project has only pipelines, so it holds no conversations.")),
    project.routes.length > 0 &&
      card("Routes", table("Routes", ["From", "To", "By", "When", "Enabled when", "Purpose"], project.routes.map(routeRow))),
    project.pipelines.length > 0 && card("Pipelines", table("Pipelines", ["Pipeline", "Started by"], project.pipelines.map(pipelineRow))),
    notes.length > 0 && card("Diagnostics", h("pre", {}, notes.join("\n"))),
  );
}

const card = (title, ...body) => h("section", { class: "card" }, h("h2", {}, title), body);
const scrolling = (label, body) => h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, body);
const code = (text) => text && h("code", {}, text);
const breakable = (name) => name.split(/(?<=_)/).map((word) => [word, h("wbr")]);

const pipelineRow = (name) => [h("b", {}, breakable(name)), code(`POST /v1/pipelines/${name}/runs`)];

function agentCards(project) {
  return [
    card(
      "Picture",
      quiet("A solid line is a handoff, and a dashed one a delegate. Point at an agent to pick out its lines."),
      scrolling("Picture", drawGraph(project, narrow.matches)),
    ),
    card("Agents", table("Agents", ["Agent", "Kind", "Goal", "Tools", "Reached from"], agentRows(project))),
  ];
}

function agentRows({ agents, routes, entry }) {
  return agents.map((agent) => {
    const callers = new Set(routes.filter((route) => route.to === agent.name).map((route) => route.from));
    const from = [...(agent.name === entry ? ["the customer"] : []), ...callers].join(", ");
    return [h("b", {}, breakable(agent.name)), kindOfAgent(agent), agent.goal, code(agent.tools.join(", ")), breakable(from || "no route")];
  });
}

function routeRow(route) {
  const kind = route.kind === "handoff" && route.returns ? "returning handoff" : route.kind;
  return [breakable(route.from), breakable(route.to), kind, code(route.when), code(route.enabled_when), route.purpose];
}

function table(label, heads, rows) {
  const head = h("tr", {}, heads.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", { dir: "auto" }, cell))));
  return scrolling(label, h("table", { "aria-label": label }, h("thead", {}, head), h("tbody", {}, body)));
}
