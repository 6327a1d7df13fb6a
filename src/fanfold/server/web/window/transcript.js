// The list of messages. A row keeps its node from first to last, so a screen reader hears it once.

import { markdown, plain } from "../markdown.js";
import { button, element, iconButton, update } from "./dom.js";
import { actionOf, withContent } from "./rich.js";

export class Transcript {
  node;
  #session;
  #labels;
  #onEdit;
  #time;
  #rows = new Map();
  #historyDrawn = false;
  /** A yes is to the values as they are, so Markdown must not take a `*` out of one. */
  #confirmations = new Set();
  #written = [];

  constructor(session, { labels, language }, onEdit) {
    this.#session = session;
    this.#labels = labels;
    this.#onEdit = onEdit;
    this.#time = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });
    this.node = element("div", { class: "log", role: "log", "aria-label": labels.conversation });
  }

  draw() {
    const { chat } = this.#session;
    // What was said before this page loaded is there to be read, and is not read out.
    this.node.ariaLive = this.#historyDrawn && chat ? "polite" : "off";
    this.#historyDrawn = Boolean(chat);
    for (const { kind, text } of chat?.state.questions ?? []) if (kind === "confirmation" && text) this.#confirmations.add(text);
    this.#written = [...(chat?.messages.filter(({ role }) => role === "user") ?? []), ...(chat?.outgoing ?? [])].map(({ text }) => text);
    const rows = new Map(this.#wanted().map((row) => [row.key, this.#drawRow(row)]));
    for (const [key, node] of this.#rows) if (!rows.has(key)) node.remove();
    [...rows.values()].forEach((node, index) => {
      if (this.node.children[index] !== node) this.node.insertBefore(node, this.node.children[index] ?? null);
    });
    this.#rows = rows;
  }

  #wanted() {
    const { chat, early, stopped, trouble } = this.#session;
    const own = ({ id, text, state, error }) => ({ key: `own:${id}`, role: "user", id, text, note: this.#noteOf(state, error) });
    const withPreview = (message) => [own(message), message.reply ? { key: `preview:${message.id}`, role: "assistant", text: message.reply, preview: true } : []];
    const outgoing = chat?.outgoing ?? [];
    const ahead = outgoing.filter(({ state }) => state === "taken" || state === "sending");
    const typing = !stopped && !trouble && (!chat || (chat.working && chat.state.status !== "escalated"));
    return [
      (chat?.messages ?? []).map((message, index) => this.#stored(chat, message, index)),
      ahead.map(withPreview),
      typing ? { key: "typing" } : [],
      outgoing.filter((message) => !ahead.includes(message)).map(own),
      early.list.map(({ text }, index) => ({ key: `early:${index}`, role: "user", text, note: stopped ? "stopped" : "held" })),
    ].flat(3).filter(({ key, text, content }) => text || content || key === "typing");
  }

  #stored(chat, { id, role, text, at, author, message_id, rich_content: content }, index) {
    const before = chat.messages[index - 1];
    const follows = before?.role === role && before.author === author;
    // A welcome, a question and a hand-over answer nothing yet.
    const answers = role === "human" || (role === "assistant" && index > 0 && !chat.state.questions.length && chat.state.status !== "escalated");
    const rated = answers && index === chat.messages.length - 1 && !chat.outgoing.length && !this.#session.stopped;
    const rating = rated ? (this.#session.marks.rating(chat, id) ?? null) : undefined;
    return { key: message_id ? `own:${message_id}` : id, id, role, text, content, at, author, follows, rating };
  }

  #noteOf(state, error) {
    if (state === "taken") return undefined;
    if (state === "unsent") return error.status === 413 ? "tooLong" : error.status === 500 || error.code === "cancelled" ? "failed" : "unsent";
    if (this.#session.stopped) return "stopped";
    // One that may have arrived cannot be taken back.
    return state === "waiting" || error?.status === 429 ? "waiting" : (error || this.#session.chat.closed) && this.#session.trouble ? "held" : undefined;
  }

  #drawRow(row) {
    if (row.key === "typing") return this.#rows.get(row.key) ?? element("div", { class: "typing", "aria-hidden": "true" }, ...[0, 1, 2].map(() => element("span")));
    const node = this.#rows.get(row.key) ?? this.#newRow(row);
    const [, bubble, foot] = node.children;
    node.className = ["row", row.role, row.follows && "follows", row.content && "wide", row.preview && "preview", row.note && "undelivered"].filter(Boolean).join(" ");
    if (row.at) bubble.title ||= this.#time.format(new Date(row.at));
    const literal = row.role === "user" ? [row.text] : [...this.#confirmations].filter((text) => row.text.includes(text));
    // A stored message's content never changes, so it need not be compared.
    update(bubble, [row.text, literal, Boolean(row.content)], () => this.#content(row, literal));
    if (row.content) for (const each of bubble.querySelectorAll("button")) each.disabled = !this.#actionFor(row, each.dataset.id);
    const asks = row.rating !== undefined;
    update(foot, [row.note, asks], () => (row.note ? this.#note(row) : asks && this.#thumbs(row.id)));
    foot.ariaLive = asks ? "off" : null;
    if (asks) this.#drawRating(foot, row.rating);
    return node;
  }

  #content(row, literal) {
    const quotable = row.role === "assistant" ? this.#written : [];
    const press = (id, event) => {
      const action = this.#actionFor(row, id);
      if (action) this.#session.chat.choose(action, event);
    };
    return withContent(row.text, row.content ?? [], { write: (text) => formatted(text, literal, quotable), quotable, press });
  }

  /** A card's button works for as long as its reply is the latest, and its action on offer. */
  #actionFor(row, id) {
    const { chat } = this.#session;
    return chat?.canChoose && chat.messages.at(-1)?.id === row.id ? actionOf(id, chat.state.actions) : undefined;
  }

  #newRow({ role, author, preview }) {
    const { you, assistant, person } = this.#labels;
    const name = { user: you, assistant, human: author || person }[role];
    const speaker = element("div", { class: role === "human" ? "author" : "unseen" }, element("bdi", {}, name));
    // A preview changes with every word. The stored reply that replaces it is the one to read out.
    return element("div", { "aria-hidden": preview && "true" }, speaker, element("div", { class: "bubble" }), element("div", { class: "foot" }));
  }

  #note({ id, text, note }) {
    const labels = this.#labels;
    const words = (label, kind) => element("span", { class: kind, dir: "auto" }, labels[label]);
    const discard = () => this.#session.chat.discard(id);
    const remove = button(labels.remove, discard);
    const edit = button(labels.edit, () => (discard(), this.#onEdit(text)));
    switch (note) {
      case "held":
        return words("waiting");
      case "waiting":
        return [words("waiting"), remove];
      case "stopped":
        return words("unsent", "fault");
      case "tooLong":
        return [words(note, "fault"), edit, remove];
      default:
        // The same id is safe to send again, but replays a turn that is stored as failed. An edit is a new message.
        return [words(note, "fault"), button(labels.retry, () => this.#session.chat.retry(id)), edit, remove];
    }
  }

  #thumbs(id) {
    const rate = (helpful) => () => {
      const { chat, marks } = this.#session;
      if (chat.closed || marks.rating(chat, id) === helpful) return;
      marks.rate(chat, id, helpful);
      chat.rate(id, helpful);
      this.draw();
    };
    const { helpful, unhelpful } = this.#labels;
    return [iconButton("thumb", helpful, rate(true), "thumb"), iconButton("thumb", unhelpful, rate(false), "thumb against"), element("span", { dir: "auto" })];
  }

  #drawRating({ children: [helpful, unhelpful, thanks] }, rating) {
    helpful.ariaPressed = rating === true;
    unhelpful.ariaPressed = rating === false;
    update(thanks, rating === null, () => rating !== null && this.#labels.thanks);
  }
}

/** `text` as Markdown, but for its `literal` parts. */
function formatted(text, [first, ...literal], quotable) {
  if (first === undefined) return [markdown(text, quotable)];
  return text.split(first).flatMap((part, index) => [index ? plain(first) : [], formatted(part, literal, quotable)].flat());
}
