// The customers' routes.

import { backOff, checked, passing, Problem } from "../http.js";
import { View } from "../view.js";

const ATTEMPT_MS = 30_000;

export class Api {
  #language;

  constructor(server, language) {
    this.server = server;
    this.#language = language;
  }

  /** A POST if there is a `body`. Throws a Problem unless the answer is 2xx. */
  request(path, { token, body, stream, signal }) {
    const headers = new Headers({ Accept: stream ? "text/event-stream" : "application/json" });
    if (token) headers.set("Authorization", `Bearer ${token}`);
    if (body) headers.set("Content-Type", "application/json");
    if (this.#language) headers.set("Accept-Language", this.#language);
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), credentials: "omit", cache: "no-store" };
    return checked(fetch(`${this.server}v1/${path}`, { ...options, headers, signal }));
  }
}

/** Await `work(signal)` until it succeeds, or fails for good. `onTrouble` hears of each failure between. */
export async function persist(view, work, onTrouble = () => {}) {
  for (let failures = 1; ; failures++) {
    const attempt = new View(view);
    attempt.after(ATTEMPT_MS, () => attempt.close());
    try {
      return await attempt.wait(work(attempt.signal));
    } catch (thrown) {
      view.signal.throwIfAborted();
      const error = attempt.closed ? new Problem() : thrown;
      if (!passing(error)) throw error;
      onTrouble(error);
      await view.sleep(backOff(failures, error));
    } finally {
      attempt.close();
    }
  }
}
