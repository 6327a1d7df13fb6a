// Messages written before the window knows whose conversation it is. They outlast a reload, in this tab only.

export class EarlyMessages {
  /** `{ text, at, unsure }`. One is `unsure` once somebody else may have signed in since it was written. */
  list = [];
  #key;

  constructor(server) {
    this.#key = `fanfold:window:${server}:early`;
    try {
      this.list = JSON.parse(sessionStorage.getItem(this.#key)) ?? [];
    } catch {
      // With no storage they last as long as the page.
    }
  }

  add(text) {
    this.#set([...this.list, { text, at: Date.now(), unsure: false }]);
  }

  doubt() {
    this.#set(this.list.map((message) => ({ ...message, unsure: true })));
  }

  /** Remove them all, and give them. */
  take() {
    const { list } = this;
    this.#set([]);
    return list;
  }

  #set(list) {
    this.list = list;
    try {
      if (list.length) sessionStorage.setItem(this.#key, JSON.stringify(list));
      else sessionStorage.removeItem(this.#key);
    } catch {
      // As above.
    }
  }
}
