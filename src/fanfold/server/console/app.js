// The screens, by the address's hash, and what is kept up to date beside them.

import { View } from "../web/view.js";
import { drawAgents } from "./agents.js";
import { get, poll, refresher, tell } from "./api.js";
import { chat } from "./chat.js";
import { conversations } from "./conversations.js";
import { $, address } from "./dom.js";
import { escalations, watchWaiting } from "./escalations.js";
import { resumeOutboxes } from "./outbox.js";
import { overview } from "./overview.js";
import { review } from "./review.js";
import { runs } from "./runs.js";

const REFRESH_MS = 3000;

/**
 * A screen is opened with a view that lasts until it is left. It may give a function that shows what
 * the rest of the address names, in a view that lasts until the address changes.
 */
const SCREENS = new Map(Object.entries({ chat, escalations, review, conversations, runs, overview, agents: () => {} }));
// Escalations is not among them, since it also has the calls in doubt.
const FOR_AGENTS = ["chat", "review", "conversations", "overview"];
const page = new View();
const lastAddresses = new Map();
let screen, chosen, served;

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const offered = (name) => SCREENS.has(name) && (served.agents.length > 0 || !FOR_AGENTS.includes(name));

function route() {
  const [wanted, ...rest] = location.hash.split("/").slice(1).filter(Boolean).map(decoded);
  const name = [wanted, "chat", "runs"].find(offered);
  tell(null);
  chosen?.close();
  if (screen?.name !== name) enter(name);
  lastAddresses.set(name, name === wanted ? address(name, ...rest) : address(name));
  chosen = new View(screen.view);
  $(name).classList.toggle("open", rest.length > 0);
  chosen.run(() => screen.show?.(chosen, ...(name === wanted ? rest : [])), tell);
}

function enter(name) {
  screen?.view.close();
  for (const each of SCREENS.keys()) $(each).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    const target = link.hash.split("/")[1];
    link.ariaCurrent = target === name ? "page" : null;
    // Another screen opens where it was left, and this one's link leads to its list.
    link.href = (target !== name && lastAddresses.get(target)) || address(target);
  }
  const view = new View(page);
  screen = { name, view, show: SCREENS.get(name)(view) };
}

function start(name) {
  $("project").textContent = name;
  resumeOutboxes(page, name);
  watchWaiting(page, (count) => (document.title = `${count ? `(${count}) ` : ""}${name} · fanfold`));
  page.on(window, "hashchange", route);
  route();
}

function drawProject(project) {
  const before = served;
  served = project;
  if (!before) start(project.project);
  // Another project at this address has other conversations, perhaps of the same ids.
  else if (before.project !== project.project) return location.reload();
  if (JSON.stringify(before) === JSON.stringify(project)) return;
  for (const link of document.querySelectorAll("nav a")) link.hidden = !offered(link.hash.split("/")[1]);
  if (!offered(screen.name)) route();
  $("edit").textContent = `The latest edit is not being served.\n${project.error}`;
  $("edit").hidden = !project.error;
  drawAgents(project);
}

poll(page, REFRESH_MS, refresher(page, () => get(page, "agents"), drawProject));
