// What this browser remembers of its latest conversation: how far it was read, and what was rated.
// It holds no text.

import * as storage from "../storage.js";

const RECENT_MS = 86_400_000;

export class Marks {
  #name;

  constructor(server) {
    this.#name = `fanfold:window:${server}:marks`;
  }

  /** Whether the window was used lately, so that an answer may be waiting. */
  get recent() {
    return Date.now() - storage.load(this.#name)?.at < RECENT_MS;
  }

  unread(chat) {
    return chat.messages.slice(this.#of(chat).read).filter(({ role }) => role !== "user").length;
  }

  markRead(chat) {
    const marks = this.#of(chat);
    if (!marks.at || !this.recent || marks.read < chat.messages.length) this.#save({ ...marks, read: chat.messages.length });
  }

  rating(chat, message) {
    return this.#of(chat).ratings[message];
  }

  rate(chat, message, helpful) {
    this.#save({ ...this.#of(chat), ratings: { [message]: helpful } });
  }

  forget() {
    storage.remove(this.#name);
  }

  #of({ key, messages }) {
    const marks = storage.load(this.#name);
    return marks?.key === key ? marks : { key, read: messages.length, ratings: {} };
  }

  #save(marks) {
    storage.save(this.#name, { ...marks, at: Date.now() });
  }
}
