// Where the window's token comes from: the tag, the site's back end, or the server itself.
//
// Only a visitor's token is stored. A signed-in customer's lives as long as the page, so that the
// site alone decides who the next page is for.

import { checked, Problem, reaching } from "../http.js";
import { exclusively } from "../locks.js";
import * as storage from "../storage.js";

/** There is no token to be had. `reason` is the label that says why. */
export class NoToken extends Error {
  constructor(reason) {
    super(reason);
    this.reason = reason;
  }
}

export class Tokens {
  #api;
  #given;
  #hadGiven;
  #url;
  #ask;
  #restart;

  constructor(api, { token, tokenUrl }) {
    this.#api = api;
    this.#url = tokenUrl;
    this.visitorKey = `fanfold:window:${api.server}:visitor`;
    this.askWith(undefined);
    this.#given = token;
    this.#hadGiven = Boolean(token);
    if (token) this.forgetVisitor();
  }

  /** Whether the site can be asked who is signed in now. */
  get renewable() {
    return Boolean(this.#ask);
  }

  /** Whether there may be a conversation already. */
  get known() {
    return this.#hadGiven || this.renewable || Boolean(this.visitor);
  }

  get visitor() {
    return storage.load(this.visitorKey);
  }

  /** From now on ask `getToken`, or without one, `data-token-url` if the tag has it. */
  askWith(getToken) {
    this.#ask = getToken ? (restart) => getToken({ restart }) : this.#url && ((restart, signal) => askBackEnd(this.#url, restart, signal));
    this.#given = undefined;
    this.#hadGiven = this.#restart = false;
  }

  /** `{ token, anonymous, fresh }`, where `fresh` says that it has only just been issued. */
  async next(signal) {
    const given = this.#given;
    this.#given = undefined;
    if (given) return { token: usable(given), anonymous: false, fresh: false };
    if (this.#hadGiven && !this.#ask) throw new NoToken("expired");
    const answer = this.#ask ? await this.#ask(this.#restart, signal) : null;
    this.#restart = false;
    if (answer === null) return exclusively(this.visitorKey, signal, () => this.#forVisitor(signal));
    signal.throwIfAborted();
    // Or it would be there for whoever comes after this customer has signed out.
    this.forgetVisitor();
    return { token: usable(answer?.token ?? answer), anonymous: false, fresh: true };
  }

  /** Ask the site for another conversation than the last. */
  restart() {
    this.#restart = true;
  }

  /** The tag's token is for whoever was signed in when the page was made. */
  forgetGiven() {
    this.#given = undefined;
  }

  forgetVisitor() {
    storage.remove(this.visitorKey);
  }

  async #forVisitor(signal) {
    if (this.visitor) return { token: this.visitor, anonymous: true, fresh: false };
    const response = await this.#api.request("sessions", { body: {}, signal });
    const { token } = await reaching(response.json());
    storage.save(this.visitorKey, token);
    return { token, anonymous: true, fresh: true };
  }
}

/** The server's key, given by mistake, is not sent on. */
function usable(token) {
  if (typeof token === "string" && /^fct_[\w-]+$/.test(token)) return token;
  throw new Error("that is no customer's token; give the `token` from POST /v1/sessions, and never the server's key");
}

async function askBackEnd(route, restart, signal) {
  const url = new URL(route, document.baseURI);
  if (restart) url.searchParams.set("restart", "true");
  try {
    const response = await checked(fetch(url, { method: "POST", headers: { Accept: "application/json" }, cache: "no-store", signal }));
    if (response.status === 204) return null;
    // Many sites send one who is signed out to a page to sign in on.
    if (response.redirected && !response.headers.get("Content-Type")?.includes("json")) throw new NoToken("signIn");
    return (await reaching(response.json())) ?? {};
  } catch (error) {
    if ([401, 403].includes(error.status)) throw new NoToken("signIn");
    // A back end that cannot reach the desk most often says just this.
    throw error.status === 500 ? new Problem() : error;
  }
}
