// The customer's side. All replies come by one stream, so a person's and a late one do too.

import { follow, get, id, post } from "./api.js";
import { $, bubble, h, put, quiet, tell, telling, words } from "./dom.js";
import { Panel } from "./panel.js";

let path, stop, panel, running, replyTo, opened;
const replies = new Map();

export async function showChat() {
  opened ??= open(sessionStorage.getItem("conversation")).catch((error) => {
    if (error.status === 404) return begin();
    opened = undefined;
    throw error;
  });
  await opened;
}

async function begin() {
  let variables;
  try {
    variables = JSON.parse($("variables").value || "null");
  } catch {
    throw new Error('Write the variables as a JSON object, such as {"order_id": "1042"}.');
  }
  const host = { user_id: $("user").value || null, channel: $("channel").value || null, variables };
  await open((await post("conversations", { ...host, start: true })).id);
}

async function open(conversation) {
  if (!conversation) return begin();
  stop?.abort();
  [stop, path, panel] = [new AbortController(), `conversations/${id(conversation)}`, null];
  const early = [];
  let listener = (event) => early.push(event);
  await follow(`${path}/events?after=now`, (event) => listener(event), stop.signal, { endless: true });
  const transcript = await get(path);
  sessionStorage.setItem("conversation", conversation);
  replies.clear();
  put($("messages"));
  put($("live"), quiet("Send a message to see its requests, its plan and its branches here."));
  for (const { role, text, run } of transcript.messages) {
    if (role === "user") add(bubble(role, text));
    else reply(run, role).textContent = text;
  }
  settle(transcript, transcript.open_run);
  listener = hear;
  early.forEach(hear);
  const last = transcript.messages.findLast(({ role }) => role === "user");
  if (last && !transcript.open_run) recall(last.run, stop.signal).catch(tell);
}

/** Show the last turn of a conversation that is opened again, unless a newer one has begun. */
async function recall(run, signal) {
  const stored = await get(`runs/${id(run)}`);
  if (!panel && !signal.aborted) new Panel($("live"), run).replay(stored);
}

function hear(event) {
  const { run, type, data } = event;
  if (type === "text") {
    reply(run).textContent += data.text;
    return scroll();
  }
  if (panel?.run !== run) panel = new Panel($("live"), run);
  panel.hear(event);
  if (type === "run_start") settle({ status: "running" }, run);
  if (type === "human_message") reply(run).parentNode.replaceWith(remember(run, bubble("human", data.text)));
  if (type === "run_end" && data.turn) {
    if (data.turn.reply) reply(run).textContent = data.turn.reply;
    settle(data.turn, data.turn.status === "pending" ? run : null);
  }
}

function reply(run, role = "assistant") {
  if (!replies.has(run)) add(remember(run, bubble(role, "")));
  return replies.get(run);
}

function remember(run, node) {
  replies.set(run, node.querySelector("p"));
  return node;
}

function add(node) {
  $("messages").append(node);
  scroll();
}

function scroll() {
  $("messages").scrollTop = $("messages").scrollHeight;
}

function settle({ status, questions = [], actions = [] }, run) {
  [running, replyTo] = [run, null];
  $("cancel").hidden = !run;
  $("chat-status").className = `badge ${status}`;
  $("chat-status").textContent = words(status);
  const which = questions.length > 1 && h(
    "label",
    {},
    "Answering ",
    h(
      "select",
      { onchange: (event) => (replyTo = event.target.value || null) },
      h("option", { value: "" }, "whichever question it fits"),
      questions.map((question) => h("option", { value: question.id }, question.text)),
    ),
  );
  const buttons = actions.map(({ id: action, label }) => {
    // Each confirmation has its own Yes and No, so they carry the number that the reply gave it.
    const index = which ? questions.findIndex((question) => action.startsWith(`${question.id}_`)) : -1;
    const shown = index < 0 ? label : `${index + 1}. ${label}`;
    return h("button", { type: "button", title: questions[index]?.text, onclick: telling(() => say(label, action)) }, shown);
  });
  put($("choices"), buttons, which);
  scroll();
}

async function say(text, action) {
  await opened;
  const sent = bubble("user", text);
  add(sent);
  $("message").focus();
  try {
    await post(`${path}/messages`, { text, reply_to: action }, { Prefer: "respond-async" });
  } catch (error) {
    sent.remove();
    $("message").value ||= text;
    throw error;
  }
}

$("compose").onsubmit = telling(async () => {
  const text = $("message").value.trim();
  $("message").value = "";
  if (text) await say(text, replyTo);
});
$("cancel").onclick = telling(async () => {
  $("message").focus();
  await post(`runs/${id(running)}/cancel`);
});
$("new").onclick = telling(async () => {
  await begin();
  $("message").focus();
});
