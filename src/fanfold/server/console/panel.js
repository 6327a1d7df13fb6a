// One run, live or past: its requests and their fates, why that plan, and its waterfall.

import { get, id, refresher } from "./api.js";
import { asText, badge, facts, folded, h, isolated, link, put, quiet, redraw } from "./dom.js";
import { counted, dollars, duration, when } from "./format.js";
import { Questions } from "./questions.js";
import { Waterfall } from "./waterfall.js";

const EXPLAIN_AFTER = ["multi_intent_plan_built", "pipeline_tiered_action", "run_end"];
const HIDDEN = "[redacted]";

export function runBadge({ status, failed, all_failed: wholly }) {
  return badge(wholly ? "failed" : failed && status === "completed" ? "partly_failed" : status);
}

export class Panel {
  #head = h("div", { class: "head" });
  #message = h("div");
  #requests = h("div");
  #why = h("div");
  #outcome = h("div");
  #waterfall = new Waterfall();
  #found = new Map();
  #heard = 0;

  /** With `whole`, it also shows the message and the reply, as no chat stands beside it. */
  constructor(view, node, run, { whole = false } = {}) {
    Object.assign(this, { run, whole });
    this.refresh = refresher(view, () => get(view, `runs/${id(run)}`, { peek: true }), (stored) => this.replay(stored));
    this.questions = new Questions(run, this.refresh);
    put(this.#head, h("h2", {}, "Turn"), badge("running"));
    const steps = [h("h3", {}, "Steps"), this.#waterfall.node];
    put(node, this.#head, this.#message, this.questions.node, this.#requests, this.#why, steps, this.#outcome);
  }

  hear(event) {
    this.#add(event);
    if (EXPLAIN_AFTER.includes(event.type)) this.refresh();
  }

  /** Draw a run as it was read from the server. */
  replay(run) {
    for (const event of run.events) this.#add(event);
    this.#show(run);
  }

  /** An event may come both ways, and counts once. */
  #add(event) {
    if (event.id <= this.#heard) return;
    this.#heard = event.id;
    this.#waterfall.hear(event);
    this.#note(event);
  }

  #show(run) {
    const { kind, name, status, turn, result, explanation } = run;
    if (!["running", "queued"].includes(status)) this.#waterfall.stop();
    const { duration_ms: took, usage } = turn ?? result ?? {};
    const used = usage && [
      duration(took),
      counted(usage.model_calls, "model call"),
      usage.model_calls && counted(usage.input_tokens + usage.output_tokens, "token"),
      dollars(usage.cost_usd),
    ];
    const title = h("h2", {}, kind === "turn" ? "Turn" : name);
    put(this.#head, title, runBadge(run), used && facts(...used));
    if (turn?.requests) this.#list(turn.requests, explanation.requests);
    const reasons = explanation.decisions;
    put(this.#why, reasons.length > 0 && [h("h3", {}, "Why this plan"), h("p", {}, prose(reasons))]);
    if (!this.whole) return;
    redraw(this.#message, run.message, () => origin(run));
    this.questions.draw(run);
    const [heading, output] = outcome(turn ?? result ?? {});
    put(this.#outcome, output && [h("h3", {}, heading), h("pre", {}, output)]);
  }

  /** Until the turn ends there is no ledger, so the requests are read from its events. */
  #note({ type, data }) {
    const update = (text, facts) =>
      text !== HIDDEN && this.#found.set(text, { text, status: "running", ...this.#found.get(text), ...facts });
    if (type === "pipeline_classify") {
      for (const { text, category, confidence } of data.intents) update(text, { intent: category, confidence });
    } else if (type === "multi_intent_target_resolved") update(data.request, { target: data.target });
    else if (type === "multi_intent_queued") update(data.request, { status: "queued" });
    else if (type === "intent_dropped") update(data.request, { status: "dropped" });
    else if (type === "fan_out_task_complete") {
      const status = data.status === "completed" ? "answered" : data.status;
      for (const each of this.#found.values()) if (each.target === data.target) each.status = status;
    } else return;
    this.#list([...this.#found.values()], {});
  }

  #list(requests, stories) {
    const items = requests.map((request) => requestItem(request, stories[request.id]));
    put(this.#requests, items.length > 0 && [h("h3", {}, "Requests"), h("ul", { class: "requests" }, items)]);
  }
}

function origin({ message, conversation, user_id: user, started }) {
  return [
    facts(user && isolated(user), conversation && link(["conversations", conversation], isolated(conversation)), when(started)),
    message && [h("h3", {}, "Message"), folded(message)],
  ];
}

function outcome({ error, reply, output }) {
  if (error) return ["Error", error.message];
  if (reply !== undefined) return ["Reply", reply];
  return ["Result", asText(output, 2)];
}

/** Sentences, with what stands between backticks as code. */
const prose = (sentences) =>
  sentences.join(" ").split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

function requestItem({ text, intent, confidence, target, status, values = {} }, story = []) {
  const sure = confidence != null && [
    h("meter", { value: confidence, "aria-label": "Confidence" }),
    `${Math.round(confidence * 100)}%`,
  ];
  const served = Object.entries(values).map(([name, value]) => folded(`${name} = ${asText(value)}`, "code"));
  return h(
    "li",
    {},
    h("div", { class: "title" }, folded(text), badge(status)),
    h("div", { class: "route" }, intent && h("code", {}, intent), sure, target && h("span", {}, "→ ", h("b", {}, target))),
    served.length > 0 && h("div", { class: "values" }, served),
    story.length > 0 && quiet(prose(story)),
  );
}
