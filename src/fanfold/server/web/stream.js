// Server-sent events, read with fetch so that a key or a token can go in a header.
//
//   follow(view, {
//     // One attempt. `last` is the id of the last event heard, if any. Throw a Problem (http.js).
//     open: (last, signal) => checked(fetch(url, { headers: last ? { "Last-Event-ID": last } : {}, signal })),
//     onEvent: ({ type, id, data }) => {},   // `data` is parsed JSON. Return false to stop following
//     onOpen: () => {},                      // at each connection: catch up here
//     onTrouble: (error) => {},              // it will try again; called with null once it is back
//   }).catch(refused);                       // 401, 404 and their like; a closed view just ends it
//
//   for await (const { type, id, data } of events(response)) …    // one response, with no reconnecting
//
// A browser has six connections to a host for all its tabs, and a request waits for a free one. So a
// hidden tab lets go until it is shown again, and only three streams stay open. Any other connects for
// a moment every few seconds. A stream must therefore go on from `last`, or catch up in `onOpen`.

import { backOff, passing, Problem, reaching } from "./http.js";
import { tryLock } from "./locks.js";
import { createParser } from "./vendor/eventsource-parser.js";
import { View } from "./view.js";

const SLOTS = 3;
const VISIT_MS = 700;
const BETWEEN_VISITS_MS = 2000;
// The server sends a comment every 15 seconds.
const SILENCE_MS = 45_000;
const HOST = new URL(import.meta.url).host;

/** The events of a response. An `error` event, a broken connection and a long silence throw a Problem. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const parsed = [];
  const parser = createParser({ onEvent: (event) => parsed.push(event) });
  try {
    for (let piece = await read(reader); !piece.done; piece = await read(reader)) {
      parser.feed(piece.value);
      for (const { event: type = "message", id, data } of parsed.splice(0)) {
        if (type === "error") throw new Problem(JSON.parse(data));
        yield { type, id, data: JSON.parse(data) };
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

function read(reader) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Problem()), SILENCE_MS);
    reaching(reader.read()).then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

export async function follow(view, { open, onEvent, onOpen = () => {}, onTrouble = () => {} }) {
  let last;
  let failures = 0;

  /** Returns whether `onEvent` has had enough. */
  async function listen(connection) {
    const stays = await connection.wait(takeSlot(connection));
    const response = await connection.wait(open(last, connection.signal));
    onOpen(); // not awaited: its requests may be waiting for this very connection
    if (failures) onTrouble(null);
    failures = 0;
    if (!stays) connection.after(VISIT_MS, () => connection.close());
    for await (const event of events(response)) {
      connection.signal.throwIfAborted();
      last = event.id ?? last;
      if (onEvent(event) === false) return true;
    }
  }

  async function connect() {
    const connection = new View(view);
    connection.on(document, "visibilitychange", () => document.hidden && connection.close());
    try {
      return (await connection.wait(listen(connection))) ? null : backOff(1);
    } catch (error) {
      if (connection.closed) return document.hidden ? 0 : BETWEEN_VISITS_MS;
      if (!passing(error)) throw error;
      onTrouble(error);
      return backOff(++failures, error);
    } finally {
      connection.close();
    }
  }

  try {
    for (let delay = 0; delay !== null; delay = await connect()) {
      if (delay) await view.sleep(delay);
      await shown(view);
    }
  } catch (error) {
    if (!view.closed) throw error;
  }
}

async function takeSlot(connection) {
  for (let slot = 0; slot < SLOTS; slot++) {
    if (await tryLock(`fanfold:stream:${HOST}:${slot}`, connection.signal)) return true;
  }
  return false;
}

function shown(view) {
  return view.wait(document.hidden && new Promise((resolve) => view.on(document, "visibilitychange", resolve, { once: true })));
}
