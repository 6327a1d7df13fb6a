// The server's API. The key goes in a header, so streams are read with fetch and not EventSource.

import { $, tell } from "./dom.js";

const RETRY_MS = 1000;
let unlocking = null;

export const id = encodeURIComponent;

function askForKey() {
  unlocking ??= new Promise((resolve) => {
    $("unlock").oncancel = (event) => event.preventDefault();
    $("unlock-form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("key", $("key").value.replace(/[^ -~]/g, "").trim());
      $("key").value = "";
      $("unlock").close();
      unlocking = null;
      resolve();
    };
    $("unlock").showModal();
  });
  return unlocking;
}

async function send(path, { body, headers = {}, signal } = {}) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    const response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: {
        ...headers,
        ...(body && { "Content-Type": "application/json" }),
        ...(key && { Authorization: `Bearer ${key}` }),
      },
      signal,
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      throw Object.assign(new Error(problem.detail ?? response.statusText), { status: response.status });
    }
    if (key === sessionStorage.getItem("key")) await askForKey();
  }
}

export const get = async (path) => (await send(path)).json();
export const post = async (path, body = {}, headers = {}) => (await send(path, { body, headers })).json();

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let fields = {};
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((each) => each.trimEnd())) {
      const colon = line.indexOf(":");
      if (line) fields[line.slice(0, colon)] = line.slice(colon + 2);
      else {
        if (fields.data && fields.event !== "error") yield [fields.id, JSON.parse(fields.data)];
        fields = {};
      }
    }
  }
}

/**
 * Tell `hear` of each event until `signal` aborts. A stream that breaks, or that ends though it is
 * `endless`, goes on from the last id. The promise is kept once the stream is open.
 */
export async function follow(path, hear, signal, { endless = false } = {}) {
  let last;
  const open = () => send(path, { headers: last ? { "Last-Event-ID": last } : {}, signal });
  const read = async (response) => {
    while (!signal.aborted) {
      try {
        for await (const [eventId, event] of eventsOf(response ?? (await open()))) {
          last = eventId ?? last;
          hear(event);
        }
        if (!endless) return;
      } catch (error) {
        if (error.status === 404) return tell(error);
      }
      response = null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  };
  read(await open());
}
