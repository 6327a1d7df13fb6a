// The line above the message box that says what is wrong, and what the customer can do.

import { button, element, update } from "./dom.js";

export class Notice {
  node = element("div", { class: "notice", role: "status" });
  #session;
  #labels;
  #time;
  #confirming = false;

  constructor(session, { labels, language }) {
    this.#session = session;
    this.#labels = labels;
    this.#time = new Intl.DateTimeFormat(language, { timeStyle: "short" });
  }

  confirmRestart() {
    this.#confirm(true);
    this.node.querySelector("button:last-child").focus();
  }

  draw() {
    const [text, actions = {}] = this.#content();
    const buttons = Object.entries(actions).map(([label, act]) => button(this.#labels[label], act));
    update(this.node, text, () => text && [element("p", { dir: "auto" }, text), ...buttons]);
  }

  #content() {
    const session = this.#session;
    const labels = this.#labels;
    const { stopped, trouble } = session;
    this.#confirming &&= session.anonymous;
    if (this.#confirming) return [labels.confirmRestart, { confirm: () => session.restart(), cancel: () => this.#confirm(false) }];
    if (stopped === "ended" || session.completed) return [labels.ended, session.canRestart ? { restart: () => session.restart() } : {}];
    if (stopped === "expired") return [labels.expired, { reload: () => location.reload() }];
    if (stopped) return [labels[stopped], { retry: () => session.connect() }];
    if (trouble?.status === 429) {
      const own = trouble.code === "rate_limited" && session.chat;
      return [labels[own ? "limited" : "busy"].replace("{time}", this.#time.format(trouble.retryAt))];
    }
    return [trouble ? labels.offline : session.dropped ? labels.dropped : null];
  }

  #confirm(confirming) {
    this.#confirming = confirming;
    this.draw();
  }
}
