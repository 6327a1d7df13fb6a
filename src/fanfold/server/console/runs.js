// Past runs, and one of them opened.

import { follow, get, id } from "./api.js";
import { $, dollars, h, mark, put, quiet, runBadge, telling, when } from "./dom.js";
import { Panel } from "./panel.js";

let next, stop;

export async function showRuns(chosen, arriving) {
  if (arriving) await list();
  mark($("run-list"), chosen);
  stop?.abort();
  const { signal } = (stop = new AbortController());
  if (!chosen) return put($("run"), quiet("Choose a run to see what happened in it."));
  const run = await get(`runs/${id(chosen)}`);
  if (signal.aborted) return;
  const panel = new Panel($("run"), chosen, { whole: true });
  panel.replay(run);
  if (!run.ended) {
    const hear = (event) => event.type !== "text" && panel.hear(event);
    await follow(`runs/${id(chosen)}/events?after=${run.events.at(-1)?.id ?? 0}`, hear, signal);
  }
}

async function list(before) {
  const page = await get(`runs?failed=${$("failed").checked}${before ? `&before=${id(before)}` : ""}`);
  const earlier = before ? [...$("run-list").children] : [];
  put($("run-list"), earlier, page.runs.map(item));
  if (!$("run-list").children.length) put($("run-list"), h("li", {}, quiet("There are no such runs.")));
  next = page.next;
  $("older").hidden = !next;
}

function item({ run, kind, name, status, failed, started, cost_usd: cost }) {
  const title = h("div", { class: "head" }, h("b", {}, name), runBadge({ status, failed }));
  return h("li", {}, h("a", { href: `#/runs/${id(run)}`, "data-id": run }, title, quiet([kind, when(started), dollars(cost)].filter(Boolean).join(" · "))));
}

$("failed").onchange = telling(() => list());
$("older").onclick = telling(() => list(next));
