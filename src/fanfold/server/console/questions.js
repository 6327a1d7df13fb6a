// The questions of a pipeline's run that waits, each with a form for its answer.

import { answerFields } from "./answer-fields.js";
import { id, post } from "./api.js";
import { asText, folded, h, put, quiet, reconcile } from "./dom.js";
import { counted } from "./format.js";

const SHOWN = 20;
const UNDER_WAY = ["queued", "running"];

export class Questions {
  #heading = h("h3", { tabindex: -1 }, "Questions");
  #count = h("p", { class: "quiet", role: "status" });
  #forms = h("div", { class: "questions" });
  node = h("div", { hidden: "" }, this.#heading, this.#count, this.#forms);

  /** `refresh` reads the run again, and has it drawn. */
  constructor(run, refresh) {
    Object.assign(this, { run, refresh });
  }

  draw({ status, questions }) {
    // A run lists none while it acts on one answer, and what is typed in the other forms must stay.
    if (UNDER_WAY.includes(status)) return;
    const hadFocus = this.#forms.contains(document.activeElement);
    const items = questions.slice(0, SHOWN).map((question) => ({ key: question.id, question }));
    reconcile(this.#forms, items, { create: ({ question }) => this.#form(question), update: () => {} });
    if (items.length) this.node.hidden = false;
    const more = questions.length > SHOWN ? ` The first ${SHOWN} are shown.` : "";
    put(this.#count, items.length ? `It waits for ${counted(questions.length, "answer")}.${more}` : "No question is open.");
    // Not to the next form, where a key that is still held down would send it.
    if (hadFocus && !this.#forms.contains(document.activeElement)) this.#heading.focus();
  }

  #form({ id: question, name, step, input, schema, error: refusal }) {
    const { nodes, read } = answerFields(schema);
    const fault = h("p", { class: "fault", role: "alert" }, refusal && `The last answer was refused: ${refusal}`);
    const button = h("button", { class: "primary" }, "Send answer");
    const onsubmit = async (event) => {
      event.preventDefault();
      if (button.ariaDisabled) return;
      [button.ariaDisabled, fault.textContent] = [true, ""];
      let failure = "";
      try {
        await post(`runs/${id(this.run)}/answers`, { answers: { [question]: read() } });
      } catch (error) {
        failure = error.status === 0 ? "The server did not answer. It is safe to send this again." : error.message;
      }
      await this.refresh();
      [button.ariaDisabled, fault.textContent] = [null, failure];
      if (failure && form.contains(document.activeElement)) button.scrollIntoView({ block: "nearest" });
    };
    const onkeydown = ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && form.requestSubmit();
    const needsJson = nodes.some((node) => node.querySelector(".json"));
    const form = h(
      "form",
      { "aria-label": `${name}, at ${step}`, onsubmit, onkeydown },
      h("div", { class: "title" }, h("b", {}, name), quiet(step)),
      input !== null && folded(asText(input, 2), "pre"),
      nodes,
      needsJson && h("details", {}, h("summary", { class: "quiet" }, "The answer's JSON Schema"), h("pre", {}, asText(schema, 2))),
      fault,
      button,
    );
    return form;
  }
}
