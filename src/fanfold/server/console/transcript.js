// A conversation's messages as bubbles, with those that are yet to be sent after them.

import { markdown } from "../web/markdown.js";
import { h, isolated, link, reconcile, redraw } from "./dom.js";
import { when } from "./format.js";

const NAMES = { user: "Customer", assistant: "Agent", human: "Person" };
const NEAR_THE_END = 40;
// Another try would be refused too.
const REFUSALS = {
  not_escalated: "that escalation has ended.",
  not_found: "the conversation was erased.",
};

export class Transcript {
  #role;
  #sender;
  #following = true;
  #count = 0;
  #written = [];

  /** `role` is the one that the operator writes in, through `sender`. */
  constructor(view, label, role, sender) {
    [this.#role, this.#sender] = [role, sender];
    const onscroll = () => {
      this.#following = this.log.scrollHeight - this.log.scrollTop - this.log.clientHeight < NEAR_THE_END;
      if (this.#following) this.newer.hidden = true;
    };
    const onclick = () => {
      this.log.focus();
      this.toEnd();
    };
    this.log = h("div", { class: "messages", role: "log", "aria-label": label, tabindex: 0, onscroll });
    this.newer = h("button", { type: "button", class: "newer", hidden: "", onclick }, "New messages ↓");
    const resized = new ResizeObserver(() => this.#following && this.toEnd());
    resized.observe(this.log);
    view.signal.addEventListener("abort", () => resized.disconnect());
  }

  toEnd() {
    [this.#following, this.newer.hidden, this.log.scrollTop] = [true, true, this.log.scrollHeight];
  }

  /** It scrolls only for a reader who was at the end. */
  draw(messages) {
    this.#written = messages.filter(({ role }) => role === "user").map(({ text }) => text);
    const listed = new Set(messages.filter(({ role }) => role === this.#role).map((message) => message.message_id));
    const outgoing = this.#sender.messages.filter((message) => !listed.has(message.id));
    const items = [...keyed(messages), ...outgoing.map((message) => this.#unsent(message))];
    reconcile(this.log, items, { create: () => h("div"), update: (node, item) => this.#fill(node, item) });
    if (this.#following) this.toEnd();
    else if (items.length > this.#count) this.newer.hidden = false;
    this.#count = items.length;
  }

  #unsent({ id, body, state, error }) {
    const { text, author, resolve } = body;
    return { key: `unsent ${id}`, role: this.#role, text: text ?? "", author, unsent: { id, state, error, resolve } };
  }

  #fill(node, item) {
    const { role, text, author, run, at, besides, unsent } = item;
    const own = (role === "user") === (this.#role === "user");
    node.className = ["bubble", role, own && "own", unsent && "unsent", unsent?.state === "unsent" && "failed"].filter(Boolean).join(" ");
    const time = at && [" · ", when(at)];
    redraw(node, item, () => [
      h("span", { class: "who" }, isolated(author || NAMES[role]), time, run && [" · ", link(["runs", run], "run")]),
      text && (role === "assistant" ? h("div", { class: "text" }, markdown(text, this.#written)) : h("p", { class: "text said", dir: "auto" }, text)),
      besides && h("span", { class: "note" }, besides),
      unsent && h("span", { class: "note" }, this.#note(unsent)),
    ]);
  }

  #note({ id, state, error, resolve }) {
    const doing = resolve ? "Resolving" : "Sending";
    if (state === "waiting" || error?.code === "conversation_busy") return "Waiting its turn…";
    if (state === "sending") return error ? `${doing} again…` : `${doing}…`;
    const act = (label, work) => {
      const onclick = () => {
        this.log.focus();
        work();
      };
      return h("button", { type: "button", class: "link", onclick }, label);
    };
    return [
      `Not ${resolve ? "resolved" : "sent"}: ${REFUSALS[error.code] ?? error.detail}`,
      !REFUSALS[error.code] && act("Try again", () => this.#sender.retry(id)),
      act("Discard", () => this.#sender.discard(id)),
    ];
  }
}

function keyed(messages) {
  const seen = new Map();
  return messages.map(({ role, text, author, run, at, ...content }) => {
    const key = `${role} ${run}`;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return { key: `${key} ${seen.get(key)}`, role, text, author, run, at, besides: besidesText(content) };
  });
}

function besidesText({ attachments = [], rich_content = [] }) {
  const files = attachments.map(({ id, mime_type }) => `file ${id} (${mime_type})`);
  const parts = [...files, ...new Set(rich_content.flatMap(({ formats }) => Object.keys(formats)))];
  return parts.length ? `With: ${parts.join(", ")}` : "";
}
