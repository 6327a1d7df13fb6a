// Runs, newest first, and one of them opened.

import { View } from "../web/view.js";
import { get, id, listen, poll, refresher, tell } from "./api.js";
import { $, address, backTo, facts, h, isolated, put, quiet } from "./dom.js";
import { dollars, when } from "./format.js";
import { List } from "./list.js";
import { Panel, runBadge } from "./panel.js";

const RETRY_MS = 2000;
const ENDED = ["completed", "failed", "cancelled"];

export function runs(view) {
  const query = () => ({ q: $("run-search").value.trim(), failed: $("failed").checked });
  const texts = { more: "Older runs", empty: "There are no such runs." };
  const list = new List(view, $("run-list"), { path: "runs", query, address: ({ run }) => address("runs", run), row, ...texts });
  list.filterBy($("run-search"), $("failed"));
  return (chosen, run) => (run ? show(chosen, run, list) : put($("run"), quiet("Choose a run to see what happened in it.")));
}

function row(run) {
  const { kind, name, message, conversation, user_id: user, started, cost_usd: cost } = run;
  const title = kind === "turn" ? message : name;
  return [
    h("div", { class: "title" }, title ? h("b", { class: "clipped", dir: "auto" }, title) : quiet("No message"), runBadge(run)),
    facts(kind !== "turn" && kind, user && isolated(user), conversation && isolated(conversation), when(started), dollars(cost)),
  ];
}

function show(view, name, list) {
  const [body, loading] = [h("div", {}, quiet("Loading…")), new View(view)];
  put($("run"), backTo("runs"), body).scrollTop = 0;
  if (!$("run-list").checkVisibility()) $("run").focus();
  const failed = (error) => (error.status === 404 ? put(body, quiet("There is no such run. It may have been pruned or erased.")) : tell(error));
  const draw = (run) => {
    const panel = new Panel(view, body, name, { whole: true });
    panel.replay(run);
    if (run.status === "interrupted") return; // it has no stream until it is resumed
    loading.close();
    if (!run.ended) follow(view, panel, run, list).catch(failed);
  };
  let last;
  const drawChanged = (run) => last !== (last = `${run.status} ${run.events.length}`) && draw(run);
  poll(loading, RETRY_MS, refresher(loading, () => get(loading, `runs/${id(name)}`, { peek: true }), drawChanged, failed));
}

function follow(view, panel, { run, events }, list) {
  const onEvent = ({ type, data: event }) => {
    if (type !== "text") panel.hear(event);
    if (type === "run_end") list.refresh();
    return !(type === "run_end" && ENDED.includes(event.data.status));
  };
  return listen(view, `runs/${id(run)}/events`, { after: events.at(-1)?.id ?? 0, peek: true }, { onEvent });
}
