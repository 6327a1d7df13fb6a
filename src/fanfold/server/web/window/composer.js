// The message box. Enter sends, and Shift+Enter breaks the line.

import { element, iconButton } from "./dom.js";

const COMPOSING = 229; // Safari's only sign of the Enter that ends a composition

export class Composer {
  node;
  #box;
  #send;
  #onSend;
  #enabled = true;

  constructor(labels, onSend) {
    this.#onSend = onSend;
    this.#box = element("textarea", {
      rows: 1,
      enterkeyhint: "send",
      "aria-label": labels.message,
      placeholder: labels.placeholder,
      oninput: () => this.#fit(),
      onkeydown: (event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === COMPOSING) return;
        event.preventDefault();
        this.#submit();
      },
    });
    this.#send = iconButton("send", labels.send, () => (this.#submit(), this.focus()), "send");
    this.node = element("div", { class: "composer" }, element("div", { class: "field" }, this.#box, this.#send));
    this.#fit();
  }

  get text() {
    return this.#box.value;
  }

  set text(text) {
    this.#box.value = text;
    this.#fit();
  }

  /** While it is off, what is typed stays in the box. */
  set enabled(enabled) {
    this.#enabled = enabled;
    this.#send.disabled = !enabled || !this.text.trim();
  }

  focus() {
    this.#box.focus({ preventScroll: true });
  }

  #submit() {
    const text = this.text.trim();
    if (!text || !this.#enabled) return;
    this.text = "";
    this.#onSend(text);
  }

  #fit() {
    const box = this.#box;
    this.enabled = this.#enabled;
    // An empty box with dir="auto" is left to right, whatever the window is.
    box.dir = box.value ? "auto" : "";
    box.style.height = "";
    if (box.value) box.style.height = `${box.scrollHeight}px`;
  }
}
