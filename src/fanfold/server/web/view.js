// A view owns the requests, streams, timers and listeners of one thing on show, such as a
// conversation. Once it is closed, none of them draws or sends anything more.
//
//   view?.close();
//   view = new View();                       // new View(parent) also closes with its parent
//   view.run(async (view) => {
//     const data = await view.wait(getJson(url, { signal: view.signal }));
//     draw(data);                            // not reached if the view was closed meanwhile
//     view.every(3000, refresh);
//     view.on(form, "submit", submit);
//   }, showError);

export class View {
  #stop = new AbortController();

  constructor(parent) {
    if (parent?.closed) this.close();
    else parent?.signal.addEventListener("abort", () => this.close(), { signal: this.signal });
  }

  /** For `fetch`, and for all else that takes an AbortSignal. */
  get signal() {
    return this.#stop.signal;
  }

  get closed() {
    return this.signal.aborted;
  }

  close() {
    this.#stop.abort();
  }

  /** Do `work(view)`. Its error goes to `failed`, unless the view is closed by then. */
  async run(work, failed = (error) => console.error(error)) {
    try {
      if (!this.closed) return await work(this);
    } catch (error) {
      if (!this.closed) failed(error);
    }
  }

  /** The promise's outcome, or an AbortError as soon as the view is closed. */
  async wait(promise) {
    const waiting = new View(this);
    const closing = new Promise((resolve) => (waiting.closed ? resolve() : (waiting.signal.onabort = resolve)));
    try {
      return await Promise.race([promise, closing]);
    } finally {
      waiting.close();
      this.signal.throwIfAborted();
    }
  }

  sleep(ms) {
    return this.wait(new Promise((resolve) => this.after(ms, resolve)));
  }

  /** Call `work` once, after `ms`. Returns a function that calls it off. */
  after(ms, work) {
    const timing = new View(this);
    const timer = setTimeout(() => {
      if (timing.closed) return;
      timing.close();
      work();
    }, ms);
    timing.signal.onabort = () => clearTimeout(timer);
    return () => timing.close();
  }

  /** Await `work`, `ms` after each time that it ended, so that two rounds never overlap. */
  every(ms, work, failed) {
    this.after(ms, async () => {
      await this.run(work, failed);
      if (!this.closed) this.every(ms, work, failed);
    });
  }

  on(target, type, listener, options = {}) {
    target.addEventListener(type, listener, { ...options, signal: this.signal });
  }
}
