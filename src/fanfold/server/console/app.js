// The views, by the address's hash, and what is kept up to date beside them.

import { showAgents } from "./agents.js";
import { get } from "./api.js";
import { showChat } from "./chat.js";
import { $, telling } from "./dom.js";
import { listEscalations, showEscalations } from "./escalations.js";
import { showRuns } from "./runs.js";

const REFRESH_MS = 3000;
const VIEWS = new Map(Object.entries({ chat: showChat, runs: showRuns, agents: refresh, escalations: showEscalations }));
let current, drawn;

async function route() {
  const [, wanted, chosen] = location.hash.split("/");
  const name = VIEWS.has(wanted) ? wanted : "chat";
  const arriving = name !== current;
  current = name;
  for (const view of VIEWS.keys()) $(view).hidden = view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  await VIEWS.get(name)(chosen && decodeURIComponent(chosen), arriving);
}

async function refresh() {
  const [project] = await Promise.all([get("agents"), listEscalations()]);
  if (drawn === (drawn = JSON.stringify(project))) return;
  $("project").textContent = project.project;
  $("edit").textContent = `The latest edit is not being served.\n${project.error}`;
  $("edit").hidden = !project.error;
  showAgents(project);
}

window.onhashchange = telling(route);
await telling(() => Promise.all([route(), refresh()]))();
// A server that is restarting is no news: the next round finds it again.
setInterval(() => document.hidden || $("unlock").open || refresh().catch(() => {}), REFRESH_MS);
