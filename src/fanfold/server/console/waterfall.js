// A run's steps as bars on one time axis. Each row opens onto what its step sent and got.

import { asText, h, put, quiet, words } from "./dom.js";
import { dollars, duration } from "./format.js";

const MOST_ROWS = 500;
const TICK_MS = 100;
const TONES = { ok: "", running: "running", waiting: "waiting", escalating: "waiting", cancelled: "cancelled" };
const FINDINGS = new Map([
  ["pipeline_classify", ({ intents }) => intents.map((each) => `${each.category ?? "no intent"}, ${Math.round(each.confidence * 100)}%: ${each.text}`)],
  ["pipeline_classifier_unavailable", ({ reason }) => [`Nothing: the classifier was unavailable (${reason}).`]],
  ["message_read", ({ moves }) => moves.map(({ kind, words }) => `${kind}: ${words}`)],
]);

export class Waterfall {
  #rows = new Map();
  #list = h("div", { class: "waterfall" });
  #rest = quiet();
  #leftOut = 0;
  #now = 0;
  #heardAt = 0;
  #timer;
  #detector = null;
  node = h("div", {}, this.#list, this.#rest);

  hear({ type, path, at_ms: at, data }) {
    [this.#now, this.#heardAt] = [at, performance.now()];
    if (type === "step_start") this.#start(path, at, data);
    if (type === "question_asked") this.#asked(path, at, data);
    const row = this.#rows.get(path);
    if (row && type === "step_retry") row.retries.push(data.error);
    if (row && type === "step_end") Object.assign(row, { end: at, data });
    if (row) this.#draw(row, at);
    if (row && type === "step_end" && data.kind === "detect") this.#detector = row;
    if (FINDINGS.has(type)) this.#found(FINDINGS.get(type)(data));
    this.#list.style.setProperty("--total", Math.max(at, 1));
    this.#timer ??= setInterval(() => this.#tick(), TICK_MS);
    if (type === "run_end") this.stop();
  }

  stop() {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** A question is no step until it is answered. */
  #asked(path, at, { name, question }) {
    const data = { kind: "ask", name, question, status: "waiting" };
    this.#start(path, at, data);
    if (this.#rows.has(path)) Object.assign(this.#rows.get(path), { end: at, data });
  }

  /** What a `detect` step found is told by the event after it, and not by its own end. */
  #found(lines) {
    if (!this.#detector) return;
    this.#detector.found = lines.join("\n") || "No request.";
    this.#fill(this.#detector);
    this.#detector = null;
  }

  #tick() {
    if (!this.node.isConnected) return this.stop();
    const now = this.#now + performance.now() - this.#heardAt;
    this.#list.style.setProperty("--total", now);
    for (const row of this.#rows.values()) if (row.end === null) this.#draw(row, now);
  }

  #start(path, at, data) {
    if (this.#rows.has(path)) return Object.assign(this.#rows.get(path), { end: null });
    if (this.#rows.size >= MOST_ROWS) return put(this.#rest, `Steps not drawn: ${++this.#leftOut}`);
    const parent = this.#above(path);
    const row = { start: at, end: null, data, retries: [], depth: parent ? parent.depth + 1 : 0 };
    row.bar = h("span", { class: "bar" });
    row.time = h("span", { class: "time" });
    row.inner = h("div");
    row.body = h("div", { class: "body" });
    const item = path.match(/\/(\d+)$/); // the steps of a map differ only in this index
    const kind = data.kind !== data.name && h("small", {}, data.kind);
    const name = h("span", { class: "name", title: path }, data.name, item && `[${item[1]}]`, kind);
    name.style.setProperty("--depth", row.depth);
    const summary = h("summary", {}, name, h("span", { class: "track" }, row.bar), row.time);
    row.details = h("details", { ontoggle: () => this.#fill(row) }, summary, row.body);
    (parent?.inner ?? this.#list).append(row.details, row.inner);
    this.#rows.set(path, row);
  }

  #above(path) {
    const cut = path.lastIndexOf("/");
    return cut < 0 ? null : (this.#rows.get(path.slice(0, cut)) ?? this.#above(path.slice(0, cut)));
  }

  #draw(row, now) {
    const { status, outcome, kind } = row.data;
    const news = status === "ok" && ["failed", "refused", "waiting", "escalating"].includes(outcome);
    const state = row.end === null ? "running" : news ? outcome : status;
    const took = (row.end ?? now) - row.start;
    row.bar.className = `bar ${kind} ${TONES[state] ?? "failed"}`;
    row.bar.style.setProperty("--start", row.start);
    row.bar.style.setProperty("--length", took);
    put(row.time, !["ok", "running"].includes(state) && [h("b", {}, words(state)), " "], h("span", {}, duration(took)));
    if (row.end !== null) this.#fill(row);
  }

  #fill(row) {
    if (!row.details.open) return;
    const { error, request, arguments: given, result, prompt, reply, model, usage } = row.data;
    const parts = [
      ["Error", error],
      ...row.retries.map((text, index) => [`Attempt ${index + 1}`, text]),
      ["Request", request],
      ["Question", row.data.question],
      ["Found", row.found],
      ["Model", model && usage && `${model}: ${usage.input_tokens} tokens in, ${usage.output_tokens} out`],
      ["Cost", dollars(usage?.cost_usd)],
      ["System prompt", prompt?.system],
      ...(prompt?.messages ?? []).map((message) => [message.role, message.text || message.tool_calls]),
      ["Reply", reply?.text],
      ["Tool calls", reply?.tool_calls?.length ? reply.tool_calls : null],
      ["Arguments", given],
      ["Result", result],
    ].filter(([, value]) => value != null && value !== "");
    const shown = parts.map(([title, value]) => [
      h("h4", {}, title),
      h("pre", {}, asText(value, 2)),
    ]);
    const ended = row.data.kind === "detect" ? "It found no new request in the reply." : "It has no details.";
    put(row.body, shown.length ? shown : quiet(row.end === null ? "It is under way." : ended));
  }
}
