// A list of links that keeps itself up to date, and grows a page at a time.

import { get, poll, refresher } from "./api.js";
import { h, put, quiet, reconcile, redraw } from "./dom.js";

const REFRESH_MS = 2000;
const TYPING_MS = 250;
const [PAGE, LARGEST_PAGE] = [50, 1000];

export class List {
  #list = h("ul");
  #wanted = PAGE;
  #options;
  #node;
  #view;

  /**
   * `path` answers with its rows under that name, and `next`. `query` gives the filters as they
   * stand. `address` gives a row's, and `row` its content. `more` and `empty` are texts.
   */
  constructor(view, node, options) {
    [this.#view, this.#node, this.#options] = [view, node, options];
    const empty = quiet("Loading…");
    const more = h("button", { type: "button", hidden: "", onclick: (event) => this.#more(event) }, options.more);
    put(node, this.#list, empty, more);
    this.refresh = refresher(view, () => this.#load(), ({ rows, next }) => {
      const last = this.#list.childElementCount - 1;
      this.#draw(rows);
      put(empty, !rows.length && options.empty);
      if (!next && document.activeElement === more) this.#links()[last + 1]?.focus();
      more.hidden = !next;
      options.onDrawn?.(rows);
    });
    view.on(window, "hashchange", () => this.#mark());
    poll(view, REFRESH_MS, this.refresh);
  }

  /** Start again from the top whenever one of these fields changes. */
  filterBy(...fields) {
    let cancel;
    const apply = () => {
      [this.#wanted, this.#node.scrollTop] = [PAGE, 0];
      this.refresh();
    };
    for (const field of fields) {
      this.#view.on(field, "input", () => {
        cancel?.();
        cancel = this.#view.after(field.type === "checkbox" ? 0 : TYPING_MS, apply);
      });
    }
  }

  /** Put the focus on the row of this address, or else on the first. Says whether that could be done. */
  focus(address = location.hash) {
    const links = this.#links();
    const link = links.find((each) => each.hash === address) ?? links[0];
    link?.focus();
    return document.activeElement === link;
  }

  #links() {
    return [...this.#list.querySelectorAll("a")];
  }

  #more(event) {
    if (event.detail > 1) return;
    this.#wanted = this.#list.childElementCount + PAGE;
    this.refresh();
  }

  /** All that is on show is read again, so that no row is stale or there twice. */
  async #load() {
    const { path, query } = this.#options;
    const [rows, filters] = [[], query?.()];
    let next = null;
    do {
      const limit = Math.min(this.#wanted - rows.length, LARGEST_PAGE);
      const page = await get(this.#view, path, { ...filters, ...(this.#options.more && { limit, before: next }) });
      rows.push(...page[path]);
      next = page.next;
    } while (next && rows.length < this.#wanted);
    return { rows, next };
  }

  #draw(rows) {
    const { address, row } = this.#options;
    // Its text changes as the minutes pass, though its data does not.
    const minute = Math.floor(Date.now() / 60_000);
    const items = new Map(rows.map((data) => [address(data), { key: address(data), data, minute }]));
    reconcile(this.#list, [...items.values()], {
      create: ({ key }) => h("li", {}, h("a", { href: key, onkeydown: step })),
      update: (node, item) => redraw(node.firstChild, item, () => row(item.data)),
    });
    this.#mark();
  }

  #mark() {
    for (const link of this.#links()) link.ariaCurrent = link.hash === location.hash ? "true" : null;
  }
}

function step(event) {
  const item = event.currentTarget.parentNode;
  const other = { ArrowDown: item.nextSibling, ArrowUp: item.previousSibling }[event.key];
  if (!other) return;
  event.preventDefault();
  other.firstChild.focus();
}
