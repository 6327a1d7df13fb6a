// The person's side: conversations that wait for one, and answering them.

import { follow, get, id, post } from "./api.js";
import { $, badge, bubble, h, mark, put, quiet, tell, telling, when } from "./dom.js";

let stop, listed, current;

export async function listEscalations() {
  const { conversations } = await get("conversations?status=escalated");
  $("escalated").textContent = conversations.length;
  $("escalated").hidden = !conversations.length;
  if (listed === (listed = JSON.stringify(conversations))) return; // or the focus would be lost
  const items = conversations.map(({ id: name, user_id: user, updated, escalation }) => {
    const title = h("div", { class: "head" }, h("b", {}, escalation.reason), badge(escalation.priority));
    return h("li", {}, h("a", { href: `#/escalations/${id(name)}`, "data-id": name }, title, quiet(`${user ?? name} · ${when(updated)}`)));
  });
  put($("escalation-list"), items.length ? items : h("li", {}, quiet("Nobody is waiting.")));
  mark($("escalation-list"), current);
}

export async function showEscalations(chosen) {
  stop?.abort();
  const { signal } = (stop = new AbortController());
  mark($("escalation-list"), (current = chosen));
  await listEscalations();
  if (!chosen) return put($("escalation"), quiet("Choose a conversation to answer it."));
  const path = `conversations/${id(chosen)}`;
  const about = h("div");
  const messages = h("div", { class: "messages", role: "log", "aria-label": "Transcript", tabindex: 0 });
  const text = h("input", { "aria-label": "Your answer", placeholder: "Your answer", autocomplete: "off" });
  const act = (resolve) => telling(async () => {
    await post(`${path}/human`, { text: text.value.trim() || null, resolve });
    text.value = "";
    await Promise.all([refresh(), listEscalations()]);
  });
  const form = h(
    "form",
    { class: "compose", onsubmit: act(false) },
    text,
    h("button", { class: "primary" }, "Answer"),
    h("button", { type: "button", onclick: act(true) }, "Resolve"),
  );

  async function refresh() {
    const { status, escalation, messages: said } = await get(path);
    const facts = escalation && [
      ["From", escalation.agent],
      ...Object.entries(escalation.context),
      ...escalation.remaining.map((request) => ["Still to do", request]),
    ];
    const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    put(
      about,
      h("div", { class: "head" }, h("h2", {}, escalation?.reason ?? "Resolved"), badge(status)),
      facts && h("dl", {}, facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, shown(value))])),
    );
    put(messages, said.map((message) => bubble(message.role, message.text)));
    messages.scrollTop = messages.scrollHeight;
    form.hidden = !escalation;
  }

  const hear = (event) => event.type === "run_end" && refresh().catch(tell);
  await follow(`${path}/events?after=now`, hear, signal, { endless: true });
  put($("escalation"), about, messages, form);
  await refresh();
}
