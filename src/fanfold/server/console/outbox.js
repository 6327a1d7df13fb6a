// What is on its way to each conversation. It belongs to the page, and so goes on when a view closes.

import { Sender } from "../web/sender.js";
import { id, post } from "./api.js";
import { $, h, isolated, link, redraw } from "./dom.js";

const ROLES = {
  // The reply comes by the conversation's stream, and counts as seen when that has shown it.
  user: { route: "messages", headers: { Prefer: "respond-async" }, screen: "chat", what: "A message in" },
  human: { route: "human", headers: {}, screen: "escalations", what: "An answer in" },
};
const outboxes = new Map();
let page, prefix;

/** Go on with what an earlier page left to send. */
export function resumeOutboxes(view, project) {
  [page, prefix] = [view, `console/${id(project)}/`];
  for (const name of Sender.names().filter((each) => each.startsWith(prefix))) {
    const [role, conversation] = name.slice(prefix.length).split("/");
    outboxOf(role, decodeURIComponent(conversation));
  }
}

/** The sender of what is written to a conversation in this role. While `view` is open, `watcher` shows it. */
export function watchOutbox(view, role, conversation, watcher) {
  const outbox = outboxOf(role, conversation);
  outbox.watcher = watcher;
  view.signal.addEventListener("abort", () => {
    outbox.watcher = null;
    drawUnsent();
  });
  drawUnsent();
  return outbox.sender;
}

function outboxOf(role, conversation) {
  const name = `${prefix}${role}/${id(conversation)}`;
  if (outboxes.has(name)) return outboxes.get(name);
  const { route, headers } = ROLES[role];
  const outbox = { role, conversation, watcher: null };
  outbox.sender = new Sender(page, name, {
    send: async (message, signal) => {
      await post(`conversations/${id(conversation)}/${route}`, { ...message.body, message_id: message.id }, { headers, signal });
      await outbox.watcher?.onTaken(message); // before it leaves the queue, so that it is never off the screen
    },
    onChange: () => {
      outbox.watcher?.onChange();
      drawUnsent();
    },
  });
  outboxes.set(name, outbox);
  return outbox;
}

/** A refusal must not go unseen because the operator has moved on. */
function drawUnsent() {
  const refused = [...outboxes.values()]
    .filter(({ watcher, sender }) => !watcher && sender.messages.some(({ state }) => state === "unsent"))
    .map(({ role, conversation }) => ({ ...ROLES[role], conversation }));
  $("unsent").hidden = !refused.length;
  redraw($("unsent"), refused, () =>
    refused.map(({ what, screen, conversation }) => h("p", {}, `${what} `, link([screen, conversation], isolated(conversation)), " was not sent.")),
  );
}
