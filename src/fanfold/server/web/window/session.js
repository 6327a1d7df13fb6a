// Whose conversation the window shows: it gets a token, renews it, and clears all when the customer changes.

import { Sender } from "../sender.js";
import * as storage from "../storage.js";
import { View } from "../view.js";
import { persist } from "./api.js";
import { Chat, queuePrefix } from "./chat.js";
import { EarlyMessages } from "./early.js";
import { Marks } from "./marks.js";
import { NoToken, Tokens } from "./tokens.js";

export class Session {
  /** The Chat on show. While a token is renewed it is the last one, closed. */
  chat = null;
  /** Why it has stopped, as a label: "unavailable", "signIn", "expired" or "ended". */
  stopped = null;
  /** Whether a message was lost to a change of conversation, since the customer last wrote. */
  dropped = false;
  /** Counts the times that all on show had to go. */
  generation = 0;
  early;
  marks;

  #view;
  #api;
  #tokens;
  #onChange;
  #connection = null;
  #connecting = null;
  #grant = null;
  #trouble = null;
  #signOutKey;
  #lastSignOut;

  constructor(view, api, options, onChange) {
    this.#view = view;
    this.#api = api;
    this.#onChange = onChange;
    this.#tokens = new Tokens(api, options);
    this.marks = new Marks(api.server);
    this.early = new EarlyMessages(api.server);
    if (options.token || options.tokenUrl) this.early.doubt();
    this.#signOutKey = `fanfold:window:${api.server}:signed-out`;
    this.#lastSignOut = storage.load(this.#signOutKey);
    view.on(window, "storage", () => this.#followOtherTabs());
    view.on(document, "visibilitychange", () => document.hidden || this.#cameBack());
  }

  get anonymous() {
    return Boolean(this.#grant?.anonymous);
  }

  /** Whether the desk has ended the conversation, which is for good. */
  get completed() {
    return this.chat?.state.status === "completed";
  }

  get canRestart() {
    return this.anonymous || this.#tokens.renewable;
  }

  get trouble() {
    return this.#trouble ?? (this.#connecting ?? this.chat)?.trouble ?? null;
  }

  /** Connect, unless that is done. It may open a conversation. */
  start() {
    if (!this.#connection) this.connect();
  }

  /** Connect behind a closed window only if an answer may be waiting: most visitors never open it. */
  resume() {
    if (this.early.list.length || (this.marks.recent && this.#tokens.known)) this.start();
  }

  connect() {
    this.#disconnect();
    this.#connection = new View(this.#view);
    this.#connection.run(async (view) => {
      const grant = await persist(view, (signal) => this.#tokens.next(signal), (error) => this.#troubled(error));
      const chat = new Chat(view, this.#api, grant.token, {
        onChange: () => this.#chatChanged(chat),
        onRefused: (error) => this.#refused(chat, error),
      });
      this.#grant = grant;
      this.#connecting = chat;
      this.#troubled(null);
    }, (error) => this.#failed(error));
    this.#onChange();
  }

  say(text) {
    this.dropped = false;
    if (this.chat) this.chat.say(text);
    else this.early.add(text);
    this.#onChange();
  }

  /** Leave the conversation for a new one. A visitor's other tabs follow. */
  restart() {
    if (this.chat) Sender.forget(queuePrefix(this.#api) + this.chat.key);
    if (this.anonymous) this.#forgetVisitor();
    else this.#tokens.restart();
    this.#reset();
  }

  signIn(getToken) {
    if (typeof getToken !== "function") throw new TypeError("fanfoldChat.signIn takes a function that gives a token");
    this.#tokens.askWith(getToken);
    this.early.doubt();
    this.#reset({ keepEarly: true });
    this.resume();
  }

  signOut() {
    storage.save(this.#signOutKey, `${Date.now()}-${Math.random()}`);
    this.#tokens.forgetVisitor();
    this.marks.forget();
    Sender.names().filter((name) => name.startsWith(queuePrefix(this.#api))).forEach(Sender.forget);
    this.#followOtherTabs();
  }

  #followOtherTabs() {
    const signOut = storage.load(this.#signOutKey);
    if (signOut !== null && signOut !== this.#lastSignOut) {
      this.#lastSignOut = signOut;
      this.#tokens.askWith(undefined);
      this.#reset();
      this.onSignOut();
    } else if (this.anonymous && this.#tokens.visitor !== this.#grant.token) this.#reset();
    this.#onChange();
  }

  /** Replace it to hear of a sign-out, in this tab or another. */
  onSignOut() {}

  /** Somebody else may have signed in meanwhile, in another tab or before the Back button. */
  #cameBack() {
    this.#followOtherTabs();
    if (!this.#tokens.renewable) return;
    this.#tokens.forgetGiven();
    this.early.doubt();
    if (this.#connection) this.connect();
  }

  #chatChanged(chat) {
    if (chat.loaded && chat !== this.chat) {
      if (this.chat && this.chat.key !== chat.key) this.#clear();
      this.chat = chat;
      this.#connecting = null;
      for (const message of this.early.take()) chat.sayEarly(message);
    }
    this.#onChange();
  }

  #refused(chat, error) {
    if (error.status !== 401 || (this.#grant.fresh && !chat.loaded)) return this.#failed(error);
    if (this.anonymous && chat.loaded) return this.#stop("ended");
    if (this.anonymous) this.#forgetVisitor();
    this.connect();
  }

  #failed(error) {
    if (!(error instanceof NoToken)) console.error(`fanfold: the chat window cannot connect: ${error.message}`);
    if (error.reason === "signIn") this.#clear();
    this.#stop(error.reason ?? "unavailable");
  }

  #forgetVisitor() {
    if (this.#tokens.visitor === this.#grant?.token) this.#tokens.forgetVisitor();
    this.#grant = null;
  }

  #troubled(error) {
    this.#trouble = error;
    this.#onChange();
  }

  #stop(reason) {
    this.stopped = reason;
    this.#connecting = null;
    this.#troubled(null);
  }

  #disconnect() {
    this.#connection?.close();
    this.#connection = this.#connecting = this.#trouble = this.stopped = null;
  }

  /** Back to how the page began. An open window then starts it again. */
  #reset(options) {
    this.#disconnect();
    this.#clear(options);
    this.#grant = null;
    this.dropped = false;
    this.#onChange();
  }

  #clear({ keepEarly = false } = {}) {
    const lost = keepEarly ? [] : this.early.take();
    this.dropped = lost.length > 0 || this.chat?.outgoing.some(({ state }) => state !== "taken");
    this.chat = null;
    this.generation++;
  }
}
