// The buttons on offer. When two questions are open, each has its own under its words.

import { button, element, update } from "./dom.js";
import { actionOf, buttonIds } from "./rich.js";

export class Choices {
  node;
  #session;

  constructor(session, labels) {
    this.#session = session;
    this.node = element("div", { class: "choices", role: "group", "aria-label": labels.choices });
  }

  draw() {
    const { chat } = this.#session;
    const groups = chat && !chat.closed && !chat.working ? grouped(chat.state.questions, besideCards(chat)) : [];
    update(this.node, groups, () => groups.map((group) => this.#group(group, chat.state.questions.length > 1)));
    this.node.hidden = !groups.length;
    for (const node of this.node.querySelectorAll("button")) node.disabled = !chat.canChoose;
  }

  #group({ text, actions }, captioned) {
    const buttons = actions.map((action) => button(action.label, (event) => this.#session.chat.choose(action, event), "choice"));
    if (!captioned || !text) return element("div", { class: "options" }, ...buttons);
    const caption = element("p", { class: "caption", dir: "auto", "aria-hidden": "true" }, text);
    return element("div", { class: "options", role: "group", "aria-label": text }, caption, ...buttons);
  }
}

/** A card has its own buttons. */
function besideCards({ state, messages }) {
  const onCards = buttonIds(messages.at(-1)?.rich_content).map((id) => actionOf(id, state.actions));
  return state.actions.filter((action) => !onCards.includes(action));
}

/** A question's buttons have ids that start with its own. */
function grouped(questions, actions) {
  const owner = (action) => questions.find(({ id }) => `${action.id}_`.startsWith(`${id}_`));
  return [...questions, undefined]
    .map((question) => ({ text: question?.text, actions: actions.filter((action) => owner(action) === question) }))
    .filter((group) => group.actions.length);
}
