// All conversations, latest first, and one of them opened.

import { $, address, badge, facts, h, isolated, put, quiet } from "./dom.js";
import { when } from "./format.js";
import { List } from "./list.js";
import { customerOf, Reader } from "./reader.js";

export function conversations(view) {
  const list = new List(view, $("conversation-list"), {
    path: "conversations",
    query: () => ({ q: $("conversation-search").value.trim() }),
    address: ({ id }) => address("conversations", id),
    row,
    more: "Older conversations",
    empty: "There are no such conversations.",
  });
  list.filterBy($("conversation-search"));
  return (chosen, name) => {
    if (name) new Reader(chosen, $("conversation"), name, { screen: "conversations", list });
    else put($("conversation"), quiet("Choose a conversation to read it."));
  };
}

function row(conversation) {
  const { id, status, user_id: user, channel, updated, undelivered } = conversation;
  return [
    h("div", { class: "title named" }, h("b", { class: "clipped" }, isolated(customerOf(conversation))), undelivered > 0 && badge("late"), badge(status)),
    facts(user && isolated(id), channel && isolated(channel), when(updated)),
  ];
}
