// The group in hand: its wordings, the intents to choose from, and their keys.

import { facts, folded, h, link, put, quiet } from "./dom.js";
import { counted } from "./format.js";

const MOST_FOUND = 9;
const LETTERS = "abcdefghijkl";
const REASONS = { unplaced: "not placed", unsure: "unsure", picked: "a visitor's pick", unhelpful: "marked unhelpful" };

export const requestsIn = (wordings) => wordings.reduce((sum, { count }) => sum + count, 0);

const keyed = (key, onclick, ...text) =>
  h("button", { type: "button", "aria-keyshortcuts": key, onclick }, h("kbd", { "aria-hidden": "true" }, key), h("span", {}, text));

export class LabelCard {
  #notice = h("p", { class: "notice", role: "note", hidden: "" });
  #body = h("div", {}, quiet("Loading…"));
  #status = h("p", { class: "quiet", role: "status" });
  #choices = h("div", { class: "intents", role: "group", "aria-label": "Intents" });
  #search = h("input", { type: "search", "aria-label": "Search intents", "aria-keyshortcuts": "/", placeholder: "Find another intent  ( / )", autocomplete: "off" });
  #none = keyed("0", () => this.#label([]), "No intent");
  #skip;
  #undo;
  #node;
  #actions;
  #intents = [];
  #group;
  #boxes = [];

  /** `actions` has `label(intents, wordings)`, `skip()` and `undo()`. */
  constructor(view, node, actions) {
    [this.#node, this.#actions] = [node, actions];
    this.#skip = keyed("s", actions.skip, "Skip");
    this.#undo = keyed("u", actions.undo, "Undo");
    this.#none.hidden = this.#skip.hidden = this.#undo.hidden = true;
    put(node, this.#notice, this.#body, h("div", { class: "choices" }, this.#none, this.#skip, this.#undo), this.#status);
    view.on(this.#search, "input", () => this.#drawChoices());
    view.on(document, "keydown", (event) => this.#press(event));
  }

  say(text, { fault = false } = {}) {
    [this.#status.textContent, this.#status.className] = [text, fault ? "fault" : "quiet"];
  }

  show({ page, group, skipped, undoable }) {
    this.#none.hidden = this.#skip.hidden = !group;
    this.#undo.hidden = !undoable;
    if (!page) return put(this.#body, quiet("The list could not be loaded. Press Refresh to try again."));
    this.#intents = page.intents;
    this.#notice.hidden = page.uses_detector;
    put(this.#notice, page.intents.length ? byModelAlone() : "No agent of this project routes by intent, so a label changes nothing.");
    // A group that stays, as after a fault, keeps the wordings that were left out of it.
    if (group && group === this.#group) return;
    [this.#group, this.#search.value] = [group, ""];
    this.#boxes = group?.wordings.map(() => h("input", { type: "checkbox", checked: "" })) ?? [];
    put(this.#body, group ? this.#describe(group) : finished(skipped));
    if (group) this.#drawChoices();
    this.#node.focus();
  }

  #describe({ wordings }) {
    const item = ({ text, count, conversation, reasons, taken_for: taken }, index) => {
      const box = this.#boxes[index];
      [box.ariaLabel, box.ariaKeyShortcuts] = [text.slice(0, 300), LETTERS[index]];
      const about = facts(
        count > 1 && `${count.toLocaleString()} times`,
        ...reasons.map((reason) => REASONS[reason]),
        taken.length > 0 && `taken for ${taken.join(", ")}`,
        link(["conversations", conversation], "conversation"),
      );
      return h("li", {}, h("label", {}, h("kbd", { "aria-hidden": "true" }, LETTERS[index]), box), h("div", {}, folded(text), about));
    };
    return [
      h("h2", {}, requestsIn(wordings) > 1 ? `What do these ${counted(requestsIn(wordings), "request")} ask for?` : "What does this request ask for?"),
      wordings.length > 1 && quiet("The label covers each wording that is ticked."),
      h("ul", { class: "wordings" }, wordings.map(item)),
      this.#choices,
      this.#intents.length > 0 && this.#search,
    ];
  }

  #drawChoices() {
    const wanted = this.#search.value.toLowerCase().split(/[\s_]+/).filter(Boolean);
    const has = (text) => wanted.every((word) => text.toLowerCase().includes(word));
    const found = wanted.length
      ? this.#intents.filter(({ name, description }) => has(`${name} ${description}`)).sort((a, b) => has(b.name) - has(a.name))
      : this.#group.likely.map((name) => this.#intents.find((intent) => intent.name === name)).filter(Boolean);
    const choice = ({ name, description }, index) =>
      keyed(`${index + 1}`, () => this.#label([name]), h("b", {}, name), " ", h("small", {}, description));
    put(this.#choices, found.slice(0, MOST_FOUND).map(choice), wanted.length > 0 && !found.length && quiet("No intent has those words."));
  }

  #label(intents) {
    const wordings = this.#group.wordings.filter((_, index) => this.#boxes[index].checked);
    if (wordings.length) this.#actions.label(intents, wordings);
    else this.say("Tick a wording to label, or skip the group.", { fault: true });
  }

  #press(event) {
    const { key, target } = event;
    // A key that is held down would label groups that nobody has read.
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.closest("dialog")) return;
    if (target === this.#search) {
      if (key === "Enter" && target.value.trim()) this.#choices.querySelector("button")?.click();
      if (key === "Escape" || key === "ArrowDown") {
        event.preventDefault();
        if (key === "Escape") target.value = "";
        this.#drawChoices();
        (this.#choices.querySelector("button") ?? this.#node).focus();
      }
      return;
    }
    const control = [...this.#node.querySelectorAll("[aria-keyshortcuts]")].find((each) => !each.hidden && each.ariaKeyShortcuts === key.toLowerCase());
    if (!control) return;
    event.preventDefault();
    if (control === this.#search) control.focus();
    else control.click();
  }
}

const byModelAlone = () => [
  "This project routes by a model alone, so a label changes no reply. To have labels count, set ",
  h("code", {}, 'detector = "cascade"'),
  " in fanfold.toml. Those that you give now are kept for then.",
];

const finished = (skipped) => [
  h("h2", {}, skipped ? "That was the last group" : "Nothing to review"),
  quiet(skipped ? "What you skipped is still in the list." : "Requests that were not placed, were unsure or were marked unhelpful appear here."),
];
