// A sender that is safe to repeat: the queue of one conversation's outgoing messages.
//
//   const sender = new Sender(view, `chat:${conversation}`, {
//     // One attempt. Give `id` as the `message_id`. Throw a Problem (http.js), or any error with its
//     // `status` and `code`.
//     send: ({ id, body }, signal) => post(path, { ...body, message_id: id }, signal),
//     onSent: (message, result) => {},       // it has left the queue; `result` is what `send` gave
//     onChange: () => draw(sender.messages, sender.canChoose),    // first called just after this
//   });
//   sender.add({ text });
//   button.onclick = (event) => sender.choose({ text: label, reply_to: id }, event);
//
// Messages go in order, one at a time, and each keeps its id, so the server runs it once however
// often it is sent. A lost response, a busy conversation, 429, 503 and a server that is down are
// tried again until they pass. The queue is kept in localStorage: it outlives a reload, and tabs
// share it. A closed view sends nothing; the next Sender of that name goes on.
//
// Each of `messages` is `{ id, body, at, state, error }`, and `error` is null or `{ status, code, detail, retryAt }`:
//   "waiting"   behind another
//   "sending"   first in line; with an `error`, the last attempt failed and another will follow
//   "unsent"    refused, for its `error`. It stays until `retry(id)` or `discard(id)`, and later ones pass it
// The server may list a message that is still here: show it once, by its `message_id`.

import { backOff, passing, Problem } from "./http.js";
import { exclusively } from "./locks.js";
import * as storage from "./storage.js";
import { View } from "./view.js";

const PREFIX = "fanfold:outbox:";
const DOUBLE_CLICK_MS = 500;
// A connection can die in silence. The next attempt joins a turn that is merely slow.
const ATTEMPT_MS = 90_000;
// Nobody expects what they wrote yesterday to be acted on when they next open the page.
const STALE_MS = 3_600_000;
const STALE = { status: 0, code: "stale", detail: "It could not be sent for an hour." };
const HELD = { status: 0, code: "held", detail: "It waits to be sent by hand." };

// `crypto.randomUUID` is missing on plain HTTP.
export const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
const prefixOf = (name) => `${PREFIX}${encodeURIComponent(name)}:`;

export class Sender {
  #view;
  #prefix;
  #handlers;
  #draining = false;
  #justChose = false;
  #wake = () => {};

  /** The names of the queues that hold a message. */
  static names() {
    return [...new Set(storage.keys(PREFIX).map((key) => decodeURIComponent(key.split(":")[2])))];
  }

  /** Drop a queue, as when its conversation is erased or its user has left. */
  static forget(name) {
    storage.keys(prefixOf(name)).forEach(storage.remove);
  }

  /** Drop what is too old to be sent unasked, from each queue whose name starts with `prefix` but `kept`. */
  static sweep(prefix, kept) {
    const others = storage.keys(PREFIX + encodeURIComponent(prefix)).filter((key) => !key.startsWith(prefixOf(kept)));
    others.filter((key) => Date.now() - storage.load(key)?.at > STALE_MS).forEach(storage.remove);
  }

  constructor(view, name, { send, onSent = () => {}, onChange = () => {} }) {
    this.#view = view;
    this.#prefix = prefixOf(name);
    this.#handlers = { send, onSent, onChange };
    view.on(window, "storage", ({ key }) => (key === null || key.startsWith(this.#prefix)) && this.#changed());
    view.on(window, "online", () => this.nudge());
    queueMicrotask(() => this.#changed());
  }

  get messages() {
    const stored = storage.keys(this.#prefix).map(storage.load).filter((message) => message?.id);
    stored.sort((a, b) => a.at - b.at || a.id.localeCompare(b.id));
    const first = stored.find(({ refused }) => !refused);
    return stored.map(({ refused, ...message }) => ({
      ...message,
      state: refused ? "unsent" : message.id === first.id ? "sending" : "waiting",
    }));
  }

  /** Whether a message is on its way. */
  get busy() {
    return this.#next() !== undefined;
  }

  /** Disable the buttons while this is false: their question is being answered, or has only just come. */
  get canChoose() {
    return !this.#justChose && !this.busy;
  }

  /** Queue a message. Returns its id, or null if the view is closed. */
  add(body) {
    return this.#enqueue(newId(), body);
  }

  /** As `add`, but a closed view leaves it for the next Sender of this name. One that is `held` waits for `retry`. */
  keep(body, { held = false, written = Date.now() } = {}) {
    this.#store(newId(), body, held ? HELD : Date.now() - written > STALE_MS ? STALE : null);
  }

  /** Queue the press of a button, unless it is the second half of a double click. Returns as `add` does. */
  choose(body, event) {
    if (event?.detail > 1 || !this.canChoose) return null;
    this.#justChose = true;
    this.#view.after(DOUBLE_CLICK_MS, () => {
      this.#justChose = false;
      this.#changed();
    });
    return this.add(body);
  }

  /** Put an unsent message at the end of the queue, under the same id. */
  retry(id) {
    const message = storage.load(this.#prefix + id);
    if (message?.refused) this.#enqueue(id, message.body);
  }

  discard(id) {
    storage.remove(this.#prefix + id);
    this.#changed();
  }

  /** Cut a back-off short, when there is reason to think that the server is back. */
  nudge() {
    if (this.#next()?.error?.status !== 429) this.#wake();
  }

  #enqueue(id, body) {
    return this.#view.closed ? null : this.#store(id, body, null);
  }

  #store(id, body, error) {
    const at = Math.max(Date.now(), ...this.messages.map((message) => message.at + 1));
    // A key for each message, so that two tabs never write over each other's.
    storage.save(this.#prefix + id, { id, body, at, error, refused: Boolean(error) });
    this.#changed();
    return id;
  }

  #next() {
    return this.messages.find(({ state }) => state === "sending");
  }

  #changed() {
    if (this.#view.closed) return;
    if (!this.#draining && this.busy) this.#view.run(() => this.#drain());
    this.#handlers.onChange();
  }

  async #drain() {
    this.#draining = true;
    try {
      await exclusively(this.#prefix, this.#view.signal, () => this.#sendAll());
    } finally {
      this.#draining = false;
    }
    this.#changed();
  }

  async #sendAll() {
    let failures = 0;
    for (let message = this.#next(); message; message = this.#next()) {
      const error = Date.now() - message.at > STALE_MS ? this.#note(message, STALE, true) : await this.#attempt(message);
      failures = error ? failures + 1 : 0;
      if (error) await this.#pause(backOff(failures, error));
    }
  }

  /** Returns the error, if it is one to try again after. */
  async #attempt(message) {
    this.#view.signal.throwIfAborted();
    const attempt = new View(this.#view);
    attempt.after(ATTEMPT_MS, () => attempt.close());
    let result;
    try {
      result = await attempt.wait(this.#handlers.send(message, attempt.signal));
    } catch (thrown) {
      this.#view.signal.throwIfAborted();
      const error = attempt.closed || thrown instanceof TypeError ? new Problem() : thrown;
      const { status = 0, code = "failed", message: detail, retryAt } = error;
      this.#note(message, { status, code, detail, retryAt }, !passing(error));
      return passing(error) ? error : undefined;
    } finally {
      attempt.close();
    }
    storage.remove(this.#prefix + message.id);
    await this.#view.run(() => this.#handlers.onSent(message, result));
    this.#changed();
  }

  #note({ id }, error, refused) {
    const kept = storage.load(this.#prefix + id);
    if (kept) storage.save(this.#prefix + id, { ...kept, error, refused });
    this.#changed();
  }

  #pause(ms) {
    return this.#view.wait(new Promise((resolve) => this.#view.after(ms, (this.#wake = resolve))));
  }
}
