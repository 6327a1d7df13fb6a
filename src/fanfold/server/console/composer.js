// The box to write in. Its draft belongs to one conversation, and is kept until the tab is closed.
// The form begins hidden, since nothing may be written until it is known which conversation that is.

import { $, h } from "./dom.js";

export class Composer {
  #key;
  #instance;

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
    this.form = h("form", { class: "compose", hidden: "", onsubmit }, this.box, buttons);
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

  /** Name the conversation's `instance`. A draft for an erased one of the same id is dropped. */
  belongTo(instance) {
    if (instance === this.#instance) return;
    const kept = JSON.parse(sessionStorage.getItem(this.#key));
    if (this.#instance) this.box.value = "";
    else if (kept?.instance === instance) this.box.value = kept.text;
    this.#instance = instance;
    this.#keep();
  }

  forget() {
    this.box.value = "";
    this.#keep();
  }

  #keep() {
    if (this.box.value) sessionStorage.setItem(this.#key, JSON.stringify({ instance: this.#instance, text: this.box.value }));
    else sessionStorage.removeItem(this.#key);
  }
}
