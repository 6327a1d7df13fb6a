// A reply's rich content. Every value is set as text, and nothing is loaded: media and files are links.

import { linked, markdown } from "../markdown.js";
import { button, element } from "./dom.js";

const TRENDS = { up: "↑", down: "↓", flat: "→" };
const ALIGNMENTS = ["left", "center", "right"];

/** `text` with each block of `content` in its place. `write` makes the nodes for a part of the text. */
export function withContent(text, content, { write, quotable, press }) {
  const nodes = [];
  const drawn = (formats) => Object.entries(formats).map(([name, data]) => FORMATS[name]?.(data, { quotable, press }));
  let rest = text;
  for (const block of content) {
    const line = block.text || block.after;
    // Only whole paragraphs, or a variant could take the place of words inside another.
    const start = line ? `\n\n${rest}\n\n`.indexOf(`\n\n${line}\n\n`) : 0;
    const end = start < 0 ? rest.length : start + line.length;
    const { markdown: variant, ...data } = block.formats;
    const replaces = variant?.trim() && block.text && start >= 0;
    nodes.push(write(rest.slice(0, replaces ? start : end)), (replaces || (variant && !block.text)) && markdown(variant, quotable), drawn(data));
    rest = rest.slice(end);
  }
  return [nodes, write(rest)].flat(3);
}

/** The action on offer that a card's button stands for. Its id is the button's, after that of a question or reply. */
export const actionOf = (id, actions) => actions.find((action) => action.id.split("_").slice(2).join("_") === id);

export const buttonIds = (content = []) => content.flatMap(({ formats }) => formats.carousel?.cards ?? []).flatMap(({ buttons = [] }) => buttons.map(idOf));

const idOf = ({ id, label }) => words(id) || words(label);
const words = (value) => (value === undefined || value === null ? "" : String(value));
const line = (kind, value) => words(value) && element("p", { class: kind, dir: "auto" }, words(value));
const link = (href, label, quotable) => words(href) && element("p", { class: "address", dir: "auto" }, linked(words(href), words(label), quotable));
/** It scrolls sideways, so a keyboard must be able to reach it. */
const scrolling = (kind, label, ...children) => element("div", { class: `rich ${kind}`, role: "group", "aria-label": label || undefined, tabindex: 0 }, ...children);

function item({ title, subtitle, defaultActionUrl }, { quotable }) {
  return [line("title", title), line("detail", subtitle), link(defaultActionUrl, "", quotable)];
}

function card(data, tools) {
  const buttons = (data.buttons ?? []).map((each) => {
    if (each.url) return link(each.url, each.label, tools.quotable);
    const node = button(words(each.label) || idOf(each), (event) => tools.press(idOf(each), event), "choice");
    node.dataset.id = idOf(each);
    if (words(data.title)) node.ariaLabel = `${node.textContent}: ${data.title}`;
    return node;
  });
  return element("li", { class: "card" }, ...item(data, tools), buttons.length && element("div", { class: "buttons" }, ...buttons));
}

function table({ title, columns = [], rows = [] }) {
  const cell = (tag, { align }, value) => {
    const node = element(tag, { scope: tag === "th" && "col" }, element("bdi", {}, words(value)));
    if (ALIGNMENTS.includes(align)) node.style.textAlign = align;
    return node;
  };
  const headers = columns.map(({ key, header }) => words(header ?? key));
  const head = element("thead", {}, element("tr", {}, ...columns.map((column, index) => cell("th", column, headers[index]))));
  const body = element("tbody", {}, ...rows.map((row) => element("tr", {}, ...columns.map((column) => cell("td", column, row[column.key])))));
  return rows.length && scrolling("sheet", words(title) || headers.join(", "), line("title", title), element("table", {}, head, body));
}

function list(title, entries) {
  return entries.length && element("div", { class: "rich" }, line("title", title), element("ul", { class: "items", role: "list" }, ...entries.map((parts) => element("li", {}, ...parts))));
}

function kpi({ label, value, unit, trend }) {
  const beside = [words(unit), Object.hasOwn(TRENDS, trend) && TRENDS[trend]].filter(Boolean).join(" ");
  return element("div", { class: "rich" }, line("detail", label), element("p", { class: "figure", dir: "auto" }, words(value), beside && element("small", {}, ` ${beside}`)));
}

function progress({ label, value, max }) {
  const [done, whole] = [Number(value ?? NaN), Number(max ?? 100)];
  const measured = Number.isFinite(done) && Number.isFinite(whole) && whole > 0;
  const amount = max === undefined ? words(value) + (measured ? "%" : "") : `${words(value)} / ${max}`;
  const bar = measured && element("progress", { value: done, max: whole, "aria-label": words(label) || amount });
  return element("div", { class: "rich gauge" }, line("title", label), element("p", { class: "detail", dir: "ltr" }, amount), bar);
}

function media({ url, alt, caption, filename }, { quotable }) {
  const [name, detail] = [...new Set([filename, caption, alt].map(words).filter(Boolean))];
  return element("div", { class: "rich" }, line("title", name), line("detail", detail), link(url, "", quotable));
}

const FORMATS = {
  carousel: ({ cards = [] }, tools) =>
    cards.length && scrolling("cards", words(cards[0].title), element("ul", { role: "list" }, ...cards.map((each) => card(each, tools)))),
  list: ({ title, items = [] }, tools) => list(title, items.map((each) => item(each, tools))),
  table,
  kpi,
  progress,
  image: media,
  video: media,
  audio: media,
  file: media,
  // These have no drawing or controls here. They are read, and answered in words.
  chart: ({ title, data = [] }) => list(title, data.map(({ label, value }) => [line("", `${words(label)}: ${words(value)}`)])),
  form: ({ title, fields = [] }) => list(title, fields.map(({ label, options = [] }) => [line("", label), line("detail", options.map((each) => words(each.label)).join(", "))])),
  feedback: ({ prompt }) => line("", prompt),
};
