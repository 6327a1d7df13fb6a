// The report on the traffic of a period, as figures and charts.

import { get } from "./api.js";
import { table, timeChart } from "./charts.js";
import { $, address, h, isolated, link, put, quiet, words } from "./dom.js";
import { dollars, duration } from "./format.js";

const USUAL_PERIOD = "7d";
const MISSES_SHOWN = 10;
const STATUSES = ["answered", "waiting", "queued", "escalated", "cancelled", "refused", "dropped", "timed_out", "failed"];

const number = (value) => value.toLocaleString();
const time = (ms) => (ms === null ? "–" : duration(ms));
const cost = (usd) => (usd === null ? "unknown" : dollars(usd) || "$0");
const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

export function overview(view) {
  view.on($("period"), "change", () => (location.hash = address("overview", $("period").value)));
  return async (chosen, wanted) => {
    const period = [...$("period").options].some(({ value }) => value === wanted) ? wanted : USUAL_PERIOD;
    $("period").value = period;
    put($("report"), quiet("Loading…"));
    try {
      const reading = get(chosen, "report", { since: period === "all" ? null : period });
      const [report, { default: uPlot }] = await chosen.wait(Promise.all([reading, import("../web/vendor/uplot.js")]));
      put($("report"), report.turns ? describe(chosen, uPlot, report) : h("section", { class: "card wide" }, quiet("No turns in this period.")));
    } catch (error) {
      if (!chosen.closed) put($("report"), h("p", { class: "fault" }, `The report could not be loaded. ${error.message}`));
    }
  };
}

function describe(view, uPlot, report) {
  const chart = (title, options, ...lines) =>
    timeChart(view, uPlot, { title, periods: report.series, ...options, lines: lines.map(([label, tone, value]) => ({ label, tone, value })) });
  const unpriced = report.cost_usd === null && quiet("A period in which a model had no price has no bar. Give the model a price under [models.NAME] in fanfold.toml.");
  return [
    figures(report),
    chart("Turns", { format: number, whole: true }, ["turns", "accent", (each) => each.turns]),
    chart("Escalations", { format: number, whole: true }, ["escalations", "amber", (each) => each.escalations]),
    chart("Latency", { format: time, joined: true }, ["median", "accent", (each) => each.latency_ms.p50], ["95th percentile", "amber", (each) => each.latency_ms.p95]),
    chart("Cost", { format: cost, note: unpriced }, ["cost", "good", (each) => each.cost_usd]),
    ...(total(report.tool_failures) ? [chart("Failed tool calls", { format: number, whole: true, note: byTool(report) }, ["failed calls", "amber", (each) => each.tool_failures])] : []),
    intents(report),
    misses(report),
  ];
}

function byTool(report) {
  return quiet(Object.entries(report.tool_failures).map(([tool, count]) => `${tool}: ${number(count)}`).join(", "));
}

function figures({ turns, conversations, requests, escalations, latency_ms: latency, cost_usd: usd }) {
  const asked = total(requests);
  const pairs = [
    ["Turns", number(turns)],
    ["Conversations", number(conversations)],
    ["Requests answered", asked ? `${Math.round((100 * (requests.answered ?? 0)) / asked)}%` : "–"],
    ["Escalations", number(escalations)],
    ["Median latency", time(latency.p50)],
    ["Cost", cost(usd)],
  ];
  return h("dl", { class: "figures wide" }, pairs.map(([name, value]) => h("div", { class: "card" }, h("dt", {}, name), h("dd", {}, value))));
}

function intents({ requests, intents: named }) {
  const statuses = STATUSES.filter((status) => requests[status]);
  const rows = Object.entries(named);
  const rest = Object.fromEntries(statuses.map((status) => [status, rows.reduce((left, [, counts]) => left - (counts[status] ?? 0), requests[status])]));
  rows.sort(([, a], [, b]) => total(b) - total(a));
  if (total(rest)) rows.push(["(no intent)", rest]);
  const most = Math.max(...rows.map(([, counts]) => total(counts)));
  const part = (status, count) => {
    const node = h("span", { class: status, title: `${number(count)} ${words(status)}` });
    node.style.width = `${(100 * count) / most}%`;
    return node;
  };
  const bars = rows.map(([name, counts]) => [
    h("span", { class: "intent", title: name }, name),
    h("span", { class: "stack" }, statuses.map((status) => counts[status] > 0 && part(status, counts[status]))),
    h("b", {}, number(total(counts))),
  ]);
  const numbers = rows.map(([name, counts]) => [name, number(total(counts)), ...statuses.map((status) => number(counts[status] ?? 0))]);
  const title = "Requests by intent";
  return h("section", { class: "card fates", "aria-label": title }, h("h2", {}, title), rows.length === 0 ? quiet("No requests were made.") : [
    h("p", { class: "legend quiet", "aria-hidden": "true" }, statuses.map((status) => h("span", { class: `key ${status}` }, words(status)))),
    h("div", { class: "stacks", role: "img", "aria-label": `${title}, as a chart. Its numbers follow.` }, bars),
    h("details", {}, h("summary", { class: "quiet" }, "Numbers"), table(title, ["Intent", "requests", ...statuses.map(words)], numbers)),
  ]);
}

function misses(report) {
  const title = "Missed most often";
  const item = ({ text, count }) => h("li", {}, h("span", { class: "clipped" }, isolated(text)), h("b", {}, number(count)));
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("div", { class: "head" }, h("h2", {}, title), report.misses.length > 0 && link(["review"], "Label them")),
    report.misses.length ? h("ul", { class: "misses" }, report.misses.slice(0, MISSES_SHOWN).map(item)) : quiet("Nothing was missed."),
  );
}
