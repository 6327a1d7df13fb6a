// The box to write in. Its draft belongs to one conversation, and is kept until the tab is closed.

import { $, h } from "./dom.js";

export class Composer {
  #key;

  /** Enter calls `send`, and Shift+Enter breaks the line. */
  constructor(name, { label, placeholder = label, send }, ...buttons) {
    this.#key = `draft/${$("project").textContent}/${name}`;
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.form.requestSubmit();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      const text = this.take();
      if (text) send(text);
    };
    this.box = h("textarea", { "aria-label": label, placeholder, rows: 1, dir: "auto", enterkeyhint: "send", onkeydown, oninput: () => this.#keep() });
    this.box.value = sessionStorage.getItem(this.#key) ?? "";
    this.form = h("form", { class: "compose", onsubmit }, this.box, buttons);
  }

  /** What was written. The box is emptied at once, so that a second click finds nothing to send. */
  take() {
    const text = this.box.value.trim();
    this.box.value = "";
    this.#keep();
    this.focus();
    return text;
  }

  focus() {
    this.box.focus({ preventScroll: true });
  }

  forget() {
    sessionStorage.removeItem(this.#key);
  }

  #keep() {
    if (this.box.value) sessionStorage.setItem(this.#key, this.box.value);
    else this.forget();
  }
}
