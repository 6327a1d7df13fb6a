// The customer's side. All replies come by one stream, so a person's and a late one do too.
//
// This screen alone reads without `peek`: what it has shown, the customer has seen.

import { passing } from "../web/http.js";
import { newId } from "../web/sender.js";
import { get, id, listen, post, refresher, tell } from "./api.js";
import { Composer } from "./composer.js";
import { $, address, h, isolated, put, quiet, redraw, words } from "./dom.js";
import { watchOutbox } from "./outbox.js";
import { Panel } from "./panel.js";
import { Transcript } from "./transcript.js";

const RETRY_MS = 1000;
const HIDDEN = "[redacted]";
const lastKey = () => `conversation/${$("project").textContent}`;

export const chat = () => async (view, name) => {
  let beginning;
  view.on($("new"), "click", (event) => {
    if (event.detail > 1) return;
    tell(null);
    beginning ??= view.run(() => begin(view).then((begun) => (location.hash = address("chat", begun))), tell).finally(() => (beginning = null));
  });
  put($("chat-body"));
  put($("live"), quiet("Send a message to see its requests, its plan and its branches here."));
  drawHead("");
  if (name) return new Chat(view, name).follow();
  location.replace(address("chat", sessionStorage.getItem(lastKey()) ?? (await begin(view))));
};

/** The id is chosen here, so that asking again opens no second conversation. */
async function begin(view) {
  const name = `c_${newId().slice(0, 20)}`;
  const body = { id: name, user_id: $("user").value || null, channel: $("channel").value || null, variables: variables(), start: true };
  for (;;) {
    try {
      return (await view.wait(post("conversations", body, { signal: view.signal }))).id;
    } catch (error) {
      if (!passing(error)) throw error;
      await view.sleep(RETRY_MS);
    }
  }
}

function variables() {
  try {
    return JSON.parse($("variables").value || "null");
  } catch {
    throw new Error('Write the variables as a JSON object, such as {"order_id": "1042"}.');
  }
}

function drawHead(status, user) {
  redraw($("chat-title"), user ?? null, () => ["Chat as ", user ? isolated(user) : "the customer"]);
  $("chat-status").className = `badge ${status}`;
  $("chat-status").textContent = words(status);
}

class Chat {
  #stored = { status: "", messages: [], questions: [], actions: [], open_run: null };
  #live = { run: null, text: "", pending: false };
  #written = new Map();
  #choices = h("div", { class: "choices", role: "group", "aria-label": "Choices" });
  #cancel = h("button", { type: "button", hidden: "", onclick: () => this.#cancelTurn() }, "Cancel");
  #absent = quiet("Loading…");
  #opener = document.activeElement;
  #replyTo = null;
  #panel = null;
  #callOffRetry = () => {};

  constructor(view, name) {
    Object.assign(this, { view, path: `conversations/${id(name)}` });
    this.refresh = refresher(view, () => get(view, this.path), (stored) => this.#take(stored), (error) => this.#readFailed(error));
    this.sender = watchOutbox(view, "user", name, { onChange: () => this.#draw(), onTaken: this.refresh });
    this.transcript = new Transcript(view, "Messages", "user", this.sender);
    const send = (text) => this.#note(this.sender.add({ text, reply_to: this.#replyTo, shown: this.#shown(), instance: this.#stored.instance }), text);
    const box = { label: "Message", placeholder: "Ask for several things", send };
    this.composer = new Composer(`user/${name}`, box, h("button", { class: "primary" }, "Send"), this.#cancel);
    put($("chat-body"), this.transcript.log, this.transcript.newer, this.#choices, this.#absent, this.composer.form);
    sessionStorage.setItem(lastKey(), name);
    this.#draw();
  }

  follow() {
    const handlers = { onOpen: this.refresh, onEvent: ({ data }) => this.#hear(data) };
    return listen(this.view, `${this.path}/events`, { after: "now" }, handlers).catch((error) => this.#failed(error));
  }

  /** Nothing else need happen that would read it again. */
  #readFailed(error) {
    this.#callOffRetry();
    if (passing(error) || error.status >= 500) this.#callOffRetry = this.view.after(RETRY_MS, this.refresh);
    this.#failed(error);
  }

  #failed(error) {
    if (error.status !== 404) return tell(error);
    sessionStorage.removeItem(lastKey());
    this.composer.forget();
    this.#absent.remove();
    this.composer.form.replaceWith(quiet("There is no such conversation. It may have been erased. Press New to begin one."));
    this.#panel = null;
    put($("live"));
    this.#take({ status: "", messages: [], questions: [], actions: [], open_run: null });
  }

  #hear(event) {
    const { run, type, data } = event;
    if (this.#live.run !== run) this.#live = { run, text: "", pending: false };
    if (type === "text") this.#live.text += data.text;
    else this.#panelOf(run).hear(event);
    if (type === "run_end") Object.assign(this.#live, { text: data.turn?.reply ?? "", pending: data.turn?.status === "pending" });
    if (["run_start", "run_end"].includes(type)) this.refresh();
    if (["text", "run_end"].includes(type)) this.#draw();
  }

  #panelOf(run) {
    if (this.#panel?.run !== run) this.#panel = new Panel(this.view, $("live"), run);
    return this.#panel;
  }

  #take(stored) {
    const asked = ({ questions }) => questions.map((question) => question.id).join();
    if (asked(stored) !== asked(this.#stored)) this.#replyTo = null;
    this.#stored = stored;
    if (stored.instance) this.#offer(stored.instance);
    this.#draw();
    if (stored.open_run) return;
    this.sender.nudge();
    // The stream tells nothing of turns that ended before it first spoke.
    const last = stored.messages.findLast(({ role }) => role === "user");
    if (last && !this.#live.run) this.#panelOf(last.run).refresh();
  }

  /** Show the box. The focus comes to it, unless the operator has gone elsewhere meanwhile. */
  #offer(instance) {
    this.composer.belongTo(instance);
    if (!this.composer.form.hidden) return;
    this.#absent.remove();
    this.composer.form.hidden = false;
    const stayed = [this.#opener, document.body].includes(document.activeElement);
    if (stayed && !matchMedia("(pointer: coarse)").matches) this.composer.focus();
  }

  /** The questions on the screen. A message that waits in line must not answer a later one. */
  #shown() {
    return this.#stored.open_run ? [] : this.#stored.questions.map((question) => question.id);
  }

  #note(messageId, text) {
    if (!messageId) return;
    this.#written.set(messageId, text);
    this.transcript.toEnd();
  }

  #draw() {
    const { status, messages, user_id: user, open_run: running } = this.#stored;
    const { run, text, pending } = this.#live;
    // Until its turn has ended, the server may hide a message whole.
    const said = messages.map((each) => (each.pending && each.text === HIDDEN ? { ...each, text: this.#written.get(each.message_id) ?? HIDDEN } : each));
    const previewed = text && run === running && !messages.some((each) => each.run === run && each.role !== "user");
    drawHead(!running ? status : pending && run === running ? "pending" : "running", user);
    this.#cancel.hidden = !running;
    this.#drawChoices(running ? { questions: [], actions: [] } : this.#stored);
    this.transcript.draw(previewed ? [...said, { role: "assistant", text, run }] : said);
  }

  #drawChoices({ questions, actions }) {
    const several = questions.length > 1;
    const button = ({ id: action, label }) => {
      // Each confirmation has its own Yes and No, so they carry the number that the reply gave it.
      const index = several ? questions.findIndex((question) => action.startsWith(`${question.id}_`)) : -1;
      const onclick = (event) => {
        this.composer.focus();
        this.#note(this.sender.choose({ text: label, reply_to: action, instance: this.#stored.instance }, event), label);
      };
      return h("button", { type: "button", dir: "auto", title: questions[index]?.text, onclick }, index < 0 ? label : `${index + 1}. ${label}`);
    };
    const options = [{ id: "", text: "whichever question it fits" }, ...questions].map((each) => h("option", { value: each.id }, each.text));
    const which = () => h("label", {}, "Answering ", h("select", { onchange: (event) => (this.#replyTo = event.target.value || null) }, options));
    redraw(this.#choices, { questions, actions }, () => [actions.map(button), several && which()]);
    for (const each of this.#choices.querySelectorAll("button")) each.disabled = !this.sender.canChoose;
  }

  #cancelTurn() {
    this.composer.focus();
    this.view.run(() => post(`runs/${id(this.#stored.open_run)}/cancel`, {}), tell);
  }
}
