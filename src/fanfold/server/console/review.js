// Requests that want a label: the groups that are left, and what is done to the one in hand.

import { get, id, post, remove, tell } from "./api.js";
import { $, facts, h, isolated, put, quiet } from "./dom.js";
import { counted } from "./format.js";
import { LabelCard, requestsIn } from "./label-card.js";

const WRITE_MS = 30_000;

export function review(view) {
  new Review(view);
}

/** Nothing is reloaded unasked, so that a key always labels what the operator has seen. */
class Review {
  #view;
  #card;
  #groups = [];
  /** The index of the group in hand, which is past the last once all are labelled or skipped. */
  #at = 0;
  #page = null;
  #left = 0;
  /** What `undo` takes back, the latest last: the labels' ids, and the list as it was. */
  #done = [];
  #busy = false;

  constructor(view) {
    this.#view = view;
    this.#card = new LabelCard(view, $("labelling"), {
      label: (intents, wordings) => this.#do(() => this.#label(intents, wordings)),
      skip: () => this.#do(() => this.#skip()),
      undo: () => this.#do(() => this.#undo()),
    });
    put($("review-list"));
    put($("review-count"));
    view.on($("review-again"), "click", () => this.#do(() => this.#load()));
    this.#do(() => this.#load());
  }

  /** One thing at a time: a key that is pressed meanwhile was not meant for the next group. */
  async #do(work) {
    if (this.#busy) return;
    [this.#busy, $("labelling").ariaBusy] = [true, "true"];
    tell(null);
    await this.#view.run(work, (error) => this.#card.say(error.message, { fault: true }));
    this.#busy = false;
    if (this.#view.closed) return;
    $("labelling").ariaBusy = null;
    this.#draw();
  }

  async #load() {
    const page = await get(this.#view, "review");
    [this.#page, this.#groups, this.#at, this.#left] = [page, page.groups, 0, page.requests];
    for (const step of this.#done) step.before = null;
    this.#done = this.#done.filter((step) => step.labels.length > 0);
    this.#card.say("");
  }

  /** At the end of the list, get what the server has beyond the groups that were skipped. */
  async #fill() {
    if (this.#at < this.#groups.length || (this.#page.next === null && !this.#page.limited)) return;
    const page = await get(this.#view, "review", { offset: this.#groups.length });
    const shown = new Set(this.#groups.flatMap(({ wordings }) => wordings.map(({ text }) => text)));
    const fresh = page.groups.map((group) => ({ ...group, wordings: group.wordings.filter(({ text }) => !shown.has(text)) }));
    [this.#page, this.#left] = [page, page.requests];
    this.#groups = [...this.#groups, ...fresh.filter(({ wordings }) => wordings.length > 0)];
  }

  #remember() {
    const step = { labels: [], before: [this.#groups, this.#at, this.#left, this.#page] };
    this.#done.push(step);
    return step;
  }

  async #label(intents, wordings) {
    const step = this.#remember();
    const gone = [];
    try {
      for (const wording of wordings) {
        const { conversation, run, text } = wording;
        const sending = post("labels", { conversation, run, text, intents }, { signal: AbortSignal.timeout(WRITE_MS) });
        // It goes on if the screen is left, so that a group is not labelled by half.
        step.labels.push((await sending.catch(ifGone))?.id);
        gone.push(wording);
      }
    } finally {
      if (!gone.length) this.#done.pop();
      else this.#take(gone, gone.length === wordings.length);
    }
    const labelled = gone.filter((_, index) => step.labels[index]);
    const erased = gone.length > labelled.length ? " A conversation had been erased, so its words got no label." : "";
    this.#card.say(`Labelled ${counted(requestsIn(labelled), "request")} as ${intents[0] ?? "no intent"}.${erased}`);
    await this.#fill();
  }

  /** What is left of the group goes behind the commoner groups once it was left out on purpose. */
  #take(gone, whole) {
    const [groups, at] = [this.#groups, this.#at];
    const wordings = groups[at].wordings.filter((each) => !gone.includes(each));
    const rest = wordings.length ? [{ ...groups[at], wordings }] : [];
    const later = groups.slice(at + 1);
    const ordered = whole ? [...later, ...rest].sort((a, b) => requestsIn(b.wordings) - requestsIn(a.wordings)) : [...rest, ...later];
    this.#groups = [...groups.slice(0, at), ...ordered];
    this.#left -= requestsIn(gone);
  }

  async #skip() {
    this.#remember();
    this.#at += 1;
    this.#card.say("Skipped.");
    await this.#fill();
  }

  async #undo() {
    const step = this.#done.at(-1);
    if (!step) return;
    for (const label of step.labels.filter(Boolean)) {
      await remove(`labels/${id(label)}`, { signal: AbortSignal.timeout(WRITE_MS) }).catch(ifGone);
    }
    this.#done.pop();
    if (step.before) [this.#groups, this.#at, this.#left, this.#page] = step.before;
    else await this.#load();
    this.#card.say("Undone.");
  }

  #draw() {
    const page = this.#page;
    this.#card.show({ page, group: this.#groups[this.#at], skipped: this.#groups.length, undoable: this.#done.length > 0 });
    if (!page) return;
    const more = page.limited ? " There are many, so only the commonest wordings of the latest ones are listed." : "";
    put($("review-count"), `${counted(this.#left, "request")} with no label.${more}`);
    put($("review-list"), this.#groups.map((group, index) => h("li", {}, this.#row(group, index))), page.next !== null && h("li", {}, quiet("More follow.")));
    const [list, row] = [$("review-list").parentNode, $("review-list").children[this.#at]];
    if (row && list.scrollHeight > list.clientHeight) row.scrollIntoView({ block: "nearest" });
  }

  #row({ wordings }, index) {
    const choose = () => this.#do(() => (this.#at = index));
    return h(
      "button",
      { type: "button", "aria-current": index === this.#at ? "true" : null, onclick: choose },
      h("div", { class: "clipped" }, isolated(wordings[0].text.slice(0, 300))),
      facts(counted(requestsIn(wordings), "request"), wordings.length > 1 && counted(wordings.length, "wording")),
    );
  }
}

function ifGone(error) {
  if (error.status !== 404) throw error;
}
