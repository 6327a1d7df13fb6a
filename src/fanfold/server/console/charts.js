// A chart over time, with the same numbers as a table under it.

import { h, put } from "./dom.js";

const HEIGHT = 190;
const DAY = 86_400;

const seconds = (time) => new Date(time) / 1000;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Days begin at midnight in UTC, and are named as there. Shorter periods are in local time. */
function namer(width, { full }) {
  const day = { month: "short", day: "numeric" };
  const options = width >= DAY ? { ...day, timeZone: "UTC", ...(full && { year: "numeric" }) } : { ...(full && day), hour: "numeric", minute: "2-digit" };
  const format = new Intl.DateTimeFormat(undefined, options);
  return (at) => format.format(at * 1000);
}

export function table(label, heads, rows) {
  const head = h("tr", {}, heads.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map(([name, ...cells]) => h("tr", {}, h("th", { scope: "row" }, name), cells.map((cell) => h("td", {}, cell))));
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, h("table", { class: "numbers" }, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Each of the `lines` has a `label`, a `tone` and a `value(period)`, which may be null. They are
 * drawn as bars, one over the other, unless they are `joined`. `whole` values have no fractions.
 */
export function timeChart(view, uPlot, { title, periods, lines, format, joined = false, whole = false, note }) {
  const starts = periods.map(({ start }) => seconds(start));
  const width = seconds(periods[0].end) - starts[0];
  const [brief, full] = [namer(width, { full: false }), namer(width, { full: true })];
  const columns = lines.map(({ value }) => periods.map(value));
  const canvas = h("div", { class: "chart", role: "img", "aria-label": `${title}, as a chart. Its numbers follow.` });
  const reading = h("p", { class: "legend quiet", "aria-hidden": "true" });
  const read = (at) =>
    put(reading, lines.map(({ label, tone }, index) => h("span", { class: `key ${tone}` }, label, at != null && [" ", h("b", {}, format(columns[index][at]))])), at != null && h("span", {}, full(starts[at])));
  const axis = { stroke: () => colour("soft"), font: "12px system-ui, sans-serif", ticks: { show: false } };
  const options = {
    legend: { show: false },
    padding: [10, 12, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [(plot) => read(plot.cursor.idx)] },
    scales: {
      x: { time: false, range: [starts[0] - width / 2, starts.at(-1) + width / 2] },
      y: { range: (_, __, most) => [0, most * 1.1 || 1] },
    },
    axes: [
      { ...axis, size: 28, grid: { show: false }, splits: (plot) => spaced(starts, plot.width / 90), values: (_, ticks) => ticks.map(brief) },
      { ...axis, size: 62, space: 36, grid: { stroke: () => colour("line"), width: 1 }, values: (_, ticks) => ticks.map(format), ...(whole && { incrs: WHOLE }) },
    ],
    series: [{}, ...lines.map(({ tone }) => {
      const ink = () => colour(tone);
      return joined
        ? { stroke: ink, width: 2, points: { show: true, size: 5, fill: ink } }
        : { fill: ink, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.75, 48] }) };
    })],
  };
  let plot;
  const sizing = new ResizeObserver(() => {
    const size = { width: canvas.clientWidth, height: HEIGHT };
    if (plot) plot.setSize(size);
    else plot = new uPlot({ ...options, ...size }, [starts, ...columns], canvas);
  });
  sizing.observe(canvas);
  view.on(matchMedia("(prefers-color-scheme: dark)"), "change", () => plot?.redraw());
  view.signal.addEventListener("abort", () => {
    sizing.disconnect();
    plot?.destroy();
  });
  read(null);
  const rows = starts.map((at, row) => [full(at), ...columns.map((column) => format(column[row]))]);
  const numbers = table(title, [width >= DAY ? "From (UTC)" : "From", ...lines.map(({ label }) => label)], rows);
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), reading, canvas, note, h("details", {}, h("summary", { class: "quiet" }, "Numbers"), numbers));
}

const WHOLE = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

function spaced(values, most) {
  const step = Math.ceil(values.length / Math.max(most, 1));
  return values.filter((_, index) => index % step === Math.floor(step / 2));
}
