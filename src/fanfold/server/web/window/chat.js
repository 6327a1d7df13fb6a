// One conversation, through one token. A new token gets a new Chat, which learns from the server
// whose conversation it is before it sends anything: so no message can go to another customer's.

import { Problem } from "../http.js";
import { Sender } from "../sender.js";
import { events, follow } from "../stream.js";
import { View } from "../view.js";
import { persist } from "./api.js";

export const queuePrefix = (api) => `window:${api.server}:`;

export class Chat {
  /** What stands for the conversation, whatever the token. */
  key;
  loaded = false;
  /** The stored messages, oldest first. */
  messages = [];
  state = { status: "active", questions: [], actions: [], busy: false };

  #view;
  #request;
  #handlers;
  #queues;
  #sender;
  #ratings;
  #streamTrouble = null;
  #greeting;
  #greetingDue = false;
  /** By `message_id`, `{ text, reply }` of each message that the server has and has not yet listed as stored. */
  #underWay = new Map();

  /** `onRefused` is called once, with the error that has closed it. */
  constructor(parent, api, token, handlers) {
    this.#view = new View(parent);
    this.#handlers = handlers;
    this.#queues = queuePrefix(api);
    this.#request = (path, options) => api.request(path, { token, ...options }).catch((error) => this.#rethrow(error));
    follow(this.#view, {
      open: (last, signal) => this.#openStream(last, signal),
      onEvent: ({ type, data }) => (type === "message" ? this.#heard(data) : type === "state" ? this.#settled(data) : undefined),
      onTrouble: (error) => this.#troubled(error),
    }).catch((error) => this.#refuse(error));
  }

  get closed() {
    return this.#view.closed;
  }

  /** The error that is being waited out, if any. A turn that another tab has under way is none. */
  get trouble() {
    const error = this.#sender?.messages.find(({ state }) => state === "sending")?.error;
    return error && error.status !== 409 && (error.status === 429 || !this.#underWay.size) ? error : this.#streamTrouble;
  }

  /** Whether a reply is to come. */
  get working() {
    return !this.closed && (this.state.busy || this.#greetingDue || Boolean(this.#sender?.busy));
  }

  get canChoose() {
    return this.loaded && !this.closed && !this.working && this.#sender.canChoose;
  }

  /** The customer's messages that are not yet stored, in order: `{ id, text, state, error, reply }`. */
  get outgoing() {
    const queued = new Map(this.#sender?.messages.map(({ id, body, state, error }) => [id, { id, text: body.text, state, error }]));
    const taken = [...this.#underWay].map(([id, { text, reply }]) => {
      const local = queued.get(id);
      return local?.state === "unsent" ? local : { id, text: local?.text ?? text, state: "taken", reply };
    });
    const rest = [...queued.values()].filter(({ id }) => !this.#underWay.has(id));
    return [...taken, ...rest].filter(({ id }) => !this.#isStored(id));
  }

  close() {
    this.#view.close();
  }

  /** It goes with how many messages are on show, so a "yes" that waits approves nothing newer. A closed Chat keeps it for the next. */
  say(text) {
    this.#sender.keep({ text, seen: this.messages.length });
  }

  /** One that was written with nothing on show. */
  sayEarly({ text, at, unsure }) {
    this.#sender.keep({ text, seen: 0 }, { held: unsure, written: at });
  }

  /** Returns whether it counted. */
  choose({ id, label }, event) {
    return this.canChoose && this.#sender.choose({ text: label, reply_to: id }, event) !== null;
  }

  retry(id) {
    this.#sender.retry(id);
  }

  discard(id) {
    this.#sender.discard(id);
  }

  rate(message, helpful) {
    this.#ratings.add({ message, helpful });
  }

  /** Ask for the welcome, if nothing has been said. A desk that has none, or fails at it, can still be written to. */
  greet() {
    if (this.#greeting || this.closed || this.messages.length || this.outgoing.length) return;
    this.#greetingDue = true;
    const start = (signal) => this.#request("session/start", { body: {}, signal });
    this.#greeting = this.#view.run((view) => persist(view, start)).then(() => {
      this.#greetingDue = false;
      this.#changed();
    });
  }

  async #openStream(last, signal) {
    const response = await this.#request(`session/events?after=${last ?? 0}`, { stream: true, signal });
    this.key = response.headers.get("Fanfold-Conversation");
    if (!this.key) throw new Error("the server's Fanfold-Conversation header did not arrive; does a proxy remove it?");
    return response;
  }

  #heard(message) {
    const { message_id: id, role, text, pending } = message;
    if (pending) {
      if (role === "user" && !this.#underWay.has(id)) this.#underWay.set(id, { text });
      return;
    }
    this.messages.push(message);
    if (role === "user") this.#underWay.delete(id);
  }

  /** The server ends each batch of messages with this, so they are drawn together with their buttons. */
  #settled(state) {
    this.state = state;
    if (!state.busy) this.#underWay.clear();
    if (!this.loaded) this.#startQueues();
    this.loaded = true;
    const arrived = this.#sender.messages.filter(({ id }) => this.#isStored(id));
    arrived.forEach(({ id }) => this.#sender.discard(id));
    if (arrived.length) this.#sender.nudge();
    this.#changed();
  }

  #troubled(error) {
    this.#streamTrouble = error;
    if (!error) this.#sender?.nudge();
    this.#changed();
  }

  #startQueues() {
    const name = this.#queues + this.key;
    this.#sender = new Sender(this.#view, name, { send: (message, signal) => this.#send(message, signal), onChange: () => this.#changed() });
    this.#ratings = new Sender(this.#view, `${name}:ratings`, { send: ({ body }, signal) => this.#request("session/feedback", { body, signal }) });
    Sender.sweep(this.#queues, name);
  }

  async #send({ id, body }, signal) {
    await this.#greeting;
    const response = await this.#request("session/messages", { body: { ...body, message_id: id }, stream: true, signal });
    let reply = "";
    try {
      for await (const { type, data } of events(response)) {
        if (this.#isStored(id)) return;
        if (type === "text") reply += data.text;
        if (type === "reply") ({ reply, ...this.state } = data);
        this.#underWay.set(id, { text: body.text, reply });
        this.#changed();
        if (type === "reply") return;
      }
    } catch (error) {
      this.#rethrow(error);
    }
    throw new Problem();
  }

  #isStored(id) {
    return id !== null && this.messages.some(({ message_id }) => message_id === id);
  }

  /** A 401 closes the view first, so the message stays in its queue for the next token. */
  #rethrow(error) {
    if (error.status === 401) this.#refuse(error);
    throw error;
  }

  #refuse(error) {
    if (this.closed) return;
    this.close();
    this.#handlers.onRefused(error);
  }

  #changed() {
    if (!this.closed) this.#handlers.onChange();
  }
}
