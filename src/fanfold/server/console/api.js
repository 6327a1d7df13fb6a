// The server's API, and the notices of what goes wrong with it.

import { checked, Problem, reaching } from "../web/http.js";
import { follow } from "../web/stream.js";
import { $ } from "./dom.js";
import { askForKey, authorization, storedKey } from "./key.js";

const DOWN = new Set([0, 502, 503, 504]);
const READ_MS = 30_000;

export const id = encodeURIComponent;

function notice(name, text) {
  if ($(name).textContent !== text) $(name).textContent = text;
  $(name).hidden = !text;
}

/** Show an error, or with none clear the last. A server that is down has a notice of its own. */
export function tell(error) {
  if (!DOWN.has(error?.status)) notice("trouble", error?.message ?? "");
}

async function request(path, { body, method = body ? "POST" : "GET", headers = {}, signal }) {
  const key = storedKey();
  try {
    const options = { method, body: body && JSON.stringify(body) };
    const response = await checked(fetch(`v1/${path}`, { ...options, headers: { ...headers, ...authorization(key) }, signal }));
    notice("offline", "");
    return response;
  } catch (thrown) {
    const error = thrown.name === "TimeoutError" ? new Problem() : thrown;
    if (DOWN.has(error.status)) notice("offline", `${error.message.replace(/\.?$/, ".")} What is shown may be out of date. Trying again…`);
    if (error.status !== 401) throw error;
  }
  if (key === storedKey()) await askForKey();
  return request(path, { body, method, headers, signal });
}

function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** It is never kept for a view that has closed. */
export async function get(view, path, query = {}) {
  const signal = AbortSignal.any([view.signal, AbortSignal.timeout(READ_MS)]);
  return view.wait(reaching((await request(withQuery(path, query), { signal })).json()));
}

export async function post(path, body, { headers, signal } = {}) {
  return reaching((await request(path, { body, headers, signal })).json());
}

export async function remove(path, { signal } = {}) {
  await request(path, { method: "DELETE", signal });
}

/** Follow a stream of events, as `follow` does. */
export function listen(view, path, query, handlers) {
  const open = (last, signal) => request(withQuery(path, { ...query, ...(last && { after: last }) }), { signal });
  return follow(view, { open, ...handlers });
}

/** A function that loads and draws. Of two calls that overlap, the earlier never draws over the later. */
export function refresher(view, load, draw, failed = tell) {
  let [begun, drawn] = [0, 0];
  let told = false;
  const work = async () => {
    const number = ++begun;
    const data = await view.wait(load());
    if (told) tell(null);
    told = false;
    if (number < drawn) return;
    drawn = number;
    draw(data);
  };
  return () =>
    view.run(work, (error) => {
      told = true;
      failed(error);
    });
}

/** Refresh now, and every so often while the tab is on show. */
export function poll(view, ms, refresh) {
  const round = () => document.hidden || refresh();
  view.every(ms, round);
  view.on(document, "visibilitychange", round);
  return refresh();
}
