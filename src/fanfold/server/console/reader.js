// One customer's conversation as the operator reads it, with a box to answer in while it is escalated.
//
// It reads with `peek`, so that nothing counts as seen by the customer. It polls, and so holds none
// of the six connections that a browser has for all its tabs.

import * as storage from "../web/storage.js";
import { get, id, poll, refresher, tell } from "./api.js";
import { Composer } from "./composer.js";
import { backTo, badge, definitions, facts, h, isolated, link, put, quiet, redraw } from "./dom.js";
import { counted, elapsed } from "./format.js";
import { watchOutbox } from "./outbox.js";
import { Transcript } from "./transcript.js";

const REFRESH_MS = 1000;
export const AUTHOR = "fanfold:console:author";

export const customerOf = ({ id: name, user_id: user }) => user ?? name;

/** Where an escalation stands. */
export function marks({ priority, answered, awaiting, undelivered }) {
  return h("span", { class: "marks" }, undelivered > 0 && badge("late"), answered && badge(awaiting ? "wrote_again" : "answered"), badge(priority));
}

export class Reader {
  #head = h("div");
  #about = h("div", { class: "about", tabindex: 0, role: "group", "aria-label": "About the escalation", hidden: "" });
  #late = h("p", { class: "fault", role: "status", hidden: "" });
  #foot = h("div");
  #messages = [];
  #stored = {};
  #opener = document.activeElement;
  #arrived = false;

  /** `list` is the one that it was chosen from, on `screen`. */
  constructor(view, node, name, { screen, list }) {
    Object.assign(this, { view, node, name, list });
    const load = () => get(view, `conversations/${id(name)}`, { peek: true });
    const refresh = refresher(view, load, (stored) => this.#draw(stored), (error) => this.#failed(error));
    const onTaken = ({ body }) => Promise.all([refresh(), list.refresh()]).then(() => body.resolve && this.#moveOn());
    this.sender = watchOutbox(view, "human", name, { onChange: () => this.transcript.draw(this.#messages), onTaken });
    this.transcript = new Transcript(view, "Transcript", "human", this.sender);
    const resolve = h("button", { type: "button", onclick: (event) => this.#resolve(event) }, "Resolve");
    const box = { label: "Your answer", send: (text) => this.#send({ text }) };
    this.composer = new Composer(`human/${name}`, box, h("button", { class: "primary" }, "Answer"), resolve);
    put(this.#head, h("h2", {}, isolated(name)), quiet("Loading…"));
    const { log, newer } = this.transcript;
    put(node, backTo(screen), this.#head, this.#about, log, newer, this.#late, this.composer.form, this.#foot);
    view.on(node, "keydown", (event) => event.key === "Escape" && list.focus());
    // Choosing its row again changes no address.
    view.on(node.parentNode, "click", ({ target }) => target.closest(".rows a")?.hash === location.hash && this.#focus());
    poll(view, REFRESH_MS, refresh);
  }

  #send(body) {
    const { instance, escalation } = this.#stored;
    this.sender.add({ ...body, instance, since: escalation?.since, author: storage.load(AUTHOR)?.trim() || null });
    this.transcript.toEnd();
  }

  #resolve(event) {
    const resolving = this.sender.messages.some(({ body, state }) => body.resolve && state !== "unsent");
    if (event.detail <= 1 && !resolving) this.#send({ text: this.composer.take() || null, resolve: true });
  }

  /** To the next customer who waits, unless the operator has gone elsewhere already. */
  #moveOn() {
    if (!this.view.closed && document.activeElement === this.node) this.list.focus();
  }

  #draw(stored) {
    const { status, escalation, user_id: user, channel } = (this.#stored = stored);
    this.composer.belongTo(stored.instance);
    const waited = escalation?.since && `escalated ${elapsed(escalation.since)} ago`;
    redraw(this.#head, [status, escalation, waited], () => [
      h("div", { class: "title named" }, h("h2", {}, isolated(customerOf(stored))), escalation ? marks(escalation) : badge(status)),
      facts(user && isolated(this.name), channel && isolated(channel), waited),
    ]);
    this.#about.hidden = !escalation;
    redraw(this.#about, escalation && about(escalation), (pairs) => pairs && definitions(pairs));
    const late = stored.undelivered;
    this.#late.hidden = !late;
    redraw(this.#late, late, () => late && `The helpdesk has yet to take ${counted(late, "message")}. Delivery is tried until it does.`);
    this.composer.box.placeholder = `Answer ${customerOf(stored)}`;
    this.#offer(Boolean(escalation), () => quiet("It is not waiting for a person. ", link(["chat", this.name], "Write as this customer")));
    this.transcript.draw((this.#messages = stored.messages));
  }

  #failed(error) {
    if (error.status !== 404) return tell(error);
    redraw(this.#head, null, () => [h("h2", {}, isolated(this.name)), quiet("There is no such conversation. It may have been erased.")]);
    this.#about.hidden = this.#late.hidden = true;
    this.composer.forget();
    this.#offer(false, null);
    this.transcript.draw((this.#messages = []));
  }

  /** Show the answer box, or else `instead`. The focus comes to it on arrival, and stays near when it goes. */
  #offer(answerable, instead) {
    const { form } = this.composer;
    if (!answerable && form.contains(document.activeElement)) this.node.focus();
    form.hidden = !answerable;
    this.#foot.hidden = answerable;
    redraw(this.#foot, Boolean(instead), () => instead?.());
    if (this.#arrived) return;
    this.#arrived = true;
    if ([this.#opener, document.body].includes(document.activeElement)) this.#focus();
  }

  #focus() {
    // On a phone, the keyboard would cover what is to be read first.
    if (!this.composer.form.hidden && !matchMedia("(pointer: coarse)").matches) this.composer.focus();
    else this.node.focus();
  }
}

function about({ reason, agent, tags, context, remaining }) {
  return [
    ["Reason", reason],
    ["From", agent],
    ...(tags.length ? [["Tags", tags.join(", ")]] : []),
    ...remaining.map((request) => ["Still to do", request]),
    ...Object.entries(context),
  ];
}
