// What waits for a person: customers, most urgent first, and calls in doubt.

import * as storage from "../web/storage.js";
import { get, refresher } from "./api.js";
import { $, address, facts, h, isolated, put, quiet } from "./dom.js";
import { listDoubts, showDoubt } from "./doubts.js";
import { counted, elapsed } from "./format.js";
import { List } from "./list.js";
import { AUTHOR, customerOf, marks, Reader } from "./reader.js";

const REFRESH_MS = 3000;

/** Keep the count beside the screen's name. A hidden tab goes on, since its title shows it too. */
export function watchWaiting(page, onCount) {
  const load = () => Promise.all([get(page, "conversations", { status: "escalated", limit: 1 }), get(page, "doubts")]);
  const refresh = refresher(page, load, ([{ total }, { doubts }]) => {
    const count = total + doubts.length;
    const title = `${counted(total, "conversation")}, and ${counted(doubts.length, "call")} in doubt`;
    Object.assign($("escalated"), { textContent: count, hidden: !count, title });
    onCount(count);
  });
  refresh();
  page.every(REFRESH_MS, refresh);
}

export function escalations(view) {
  $("author").value = storage.load(AUTHOR) ?? "";
  view.on($("author"), "input", () => storage.save(AUTHOR, $("author").value));
  const list = new List(view, $("escalation-list"), {
    path: "conversations",
    query: () => ({ status: "escalated", order: "urgent" }),
    address: ({ id }) => address("escalations", id),
    row,
    more: "Show more",
    empty: "Nobody is waiting.",
  });
  const doubts = listDoubts(view);
  return (chosen, name, key) => {
    if (key) showDoubt(chosen, $("escalation"), key, doubts);
    else if (name) new Reader(chosen, $("escalation"), name, { screen: "escalations", list });
    else put($("escalation"), quiet("Choose a conversation to answer it."));
  };
}

function row(conversation) {
  const { escalation } = conversation;
  return [
    h("div", { class: "title named" }, h("b", { class: "clipped" }, isolated(customerOf(conversation))), escalation && marks(escalation)),
    escalation && h("div", { class: "clipped" }, facts(escalation.since && elapsed(escalation.since), isolated(escalation.reason))),
  ];
}
