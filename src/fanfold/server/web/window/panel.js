// The launcher and the panel that it opens: their parts, focus and scrolling.

import { Choices } from "./choices.js";
import { Composer } from "./composer.js";
import { element, icon, iconButton, update } from "./dom.js";
import { Notice } from "./notice.js";
import { Transcript } from "./transcript.js";

// As in window.css. There the panel fills the screen, so it is modal.
const SMALL = matchMedia("(max-width: 520px), (max-height: 480px)");
const TOUCH = matchMedia("(pointer: coarse)");
const OPEN_KEY = "fanfold:window:open";
const NEAR_END_PX = 40;

export class Panel {
  #view;
  #session;
  #options;
  #transcript;
  #choices;
  #notice;
  #composer;
  #parts;
  #generation = 0;
  #drawDue = false;
  #atEnd = true;

  constructor(view, session, options) {
    this.#view = view;
    this.#session = session;
    this.#options = options;
    this.#transcript = new Transcript(session, options, (text) => this.#edit(text));
    this.#choices = new Choices(session, options.labels);
    this.#notice = new Notice(session, options);
    this.#composer = new Composer(options.labels, (text) => this.#say(text));
    this.#parts = this.#build(options.labels);
    this.#listen(view, this.#parts);
    session.onSignOut = () => this.close();
    this.#draw();
  }

  get nodes() {
    return [this.#parts.launcher, this.#parts.dialog];
  }

  /** As it was on this tab's last page. It takes no focus from the page, and does not cover a phone's. */
  restore() {
    const was = remembered();
    const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
    if (was ? was === "true" && (reloaded || !SMALL.matches) : this.#options.open && !SMALL.matches) this.#show();
    else this.#session.resume();
  }

  open() {
    this.#show();
    this.#focus();
  }

  close() {
    const { dialog, launcher } = this.#parts;
    const focused = dialog.matches(":focus-within");
    dialog.close();
    remember(false);
    this.#draw();
    if (focused) launcher.focus();
  }

  /** Draw before the next paint, once however often it is asked. */
  redraw() {
    if (this.#drawDue) return;
    this.#drawDue = true;
    requestAnimationFrame(() => {
      this.#drawDue = false;
      if (!this.#view.closed) this.#draw();
    });
  }

  #build(labels) {
    const badge = element("span", { class: "badge", "aria-hidden": "true" });
    const toggle = () => (dialog.open ? this.close() : this.open());
    const launcher = element("button", { type: "button", class: "launcher", "aria-haspopup": "dialog", onclick: toggle }, icon("chat"), icon("down"), badge);
    const subtitle = element("p", { class: "subtitle" });
    const restart = iconButton("restart", labels.restart, () => this.#notice.confirmRestart());
    const heading = element("div", { class: "heading" }, element("h2", {}, element("bdi", {}, labels.title)), subtitle);
    const header = element("div", { class: "header" }, element("span", { class: "avatar" }, icon("chat")), heading, restart, iconButton("close", labels.close, () => this.close()));
    const empty = element("p", { class: "empty", dir: "auto" }, labels.empty);
    const content = element("div", { class: "content" }, empty, this.#transcript.node, this.#choices.node);
    const scroller = element("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": labels.title }, content);
    const latest = iconButton("down", labels.latest, () => (this.#scrollToEnd(), this.#focus()), "latest");
    const activity = element("div", { class: "unseen", role: "status" });
    const body = element("div", { class: "body" }, scroller, latest);
    const dialog = element("dialog", { class: "panel", "aria-label": labels.title }, header, body, activity, this.#notice.node, this.#composer.node);
    return { launcher, badge, dialog, subtitle, restart, empty, content, scroller, latest, activity };
  }

  #listen(view, { dialog, scroller, content, latest }) {
    view.on(dialog, "keydown", (event) => event.key === "Escape" && !event.isComposing && (event.preventDefault(), this.close()));
    view.on(dialog, "cancel", () => this.close()); // a phone's Back button
    view.on(dialog, "click", ({ target }) => target.matches(".choice") && this.#scrollToEnd());
    view.on(SMALL, "change", () => dialog.open && (dialog.close(), this.#show()));
    let top = 0;
    view.on(scroller, "scroll", () => {
      // Only a move upwards leaves the end: the list may have grown since it was scrolled there.
      const near = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
      this.#atEnd = near || (this.#atEnd && scroller.scrollTop >= top);
      top = scroller.scrollTop;
      latest.hidden = this.#atEnd;
    });
    const sizes = new ResizeObserver(() => this.#atEnd && this.#scrollToEnd());
    [scroller, content].forEach((node) => sizes.observe(node));
    // A phone's keyboard covers the page, and only the visual viewport tells how much.
    for (const type of ["resize", "scroll"]) {
      view.on(visualViewport, type, () => {
        const { height, offsetTop, scale } = visualViewport;
        dialog.style.setProperty("--screen-height", scale === 1 ? `${height}px` : "");
        dialog.style.setProperty("--screen-top", scale === 1 ? `${offsetTop}px` : "");
      });
    }
  }

  #show() {
    const { dialog, scroller } = this.#parts;
    if (dialog.open) return;
    if (SMALL.matches) {
      dialog.showModal();
      scroller.focus();
    } else dialog.open = true;
    remember(true);
    this.#draw();
    this.#scrollToEnd();
  }

  /** On a phone the message box would bring up the keyboard, over what there is to read. */
  #focus() {
    if (TOUCH.matches) this.#parts.scroller.focus();
    else this.#composer.focus();
  }

  #say(text) {
    this.#session.say(text);
    this.#scrollToEnd();
  }

  #edit(text) {
    this.#composer.text = [text, this.#composer.text].filter(Boolean).join("\n");
    this.#composer.focus();
  }

  #scrollToEnd() {
    const { scroller, latest } = this.#parts;
    this.#atEnd = latest.hidden = true;
    scroller.scrollTop = scroller.scrollHeight;
  }

  #draw() {
    const { dialog } = this.#parts;
    const session = this.#session;
    const focused = dialog.querySelector(":focus");
    if (this.#generation !== session.generation) this.#composer.text = "";
    this.#generation = session.generation;
    if (dialog.open) {
      session.start();
      session.chat?.greet();
      if (session.chat && !document.hidden) session.marks.markRead(session.chat);
    }
    this.#composer.enabled = !session.stopped && !session.completed;
    for (const part of [this.#transcript, this.#choices, this.#notice]) part.draw();
    this.#drawFrame(session, this.#options.labels);
    if (focused && dialog.open && (!focused.checkVisibility() || focused.disabled)) this.#focus();
  }

  #drawFrame({ chat, marks, anonymous, stopped, trouble }, labels) {
    const { launcher, badge, dialog, subtitle, restart, empty, activity } = this.#parts;
    const unread = chat && !dialog.open ? marks.unread(chat) : 0;
    launcher.ariaExpanded = dialog.open;
    launcher.ariaLabel = dialog.open ? labels.title : unread ? `${labels.open}. ${labels.unread.replace("{count}", unread)}` : labels.open;
    badge.textContent = unread > 9 ? "9+" : unread || "";
    const status = chat?.state.status === "escalated" ? labels.escalated : labels.assistant;
    update(subtitle, status, () => element("bdi", {}, status));
    restart.hidden = !anonymous || !chat?.messages.some(({ role }) => role === "user");
    empty.hidden = !chat || Boolean(stopped) || this.#transcript.node.hasChildNodes();
    const answering = chat?.working && !trouble && labels.answering;
    update(activity, answering, () => answering);
  }
}

function remembered() {
  try {
    return sessionStorage.getItem(OPEN_KEY);
  } catch {
    return null;
  }
}

function remember(open) {
  try {
    sessionStorage.setItem(OPEN_KEY, open);
  } catch {
    // Where storage is forbidden, each page starts with the window closed.
  }
}
