// The operator's key: asked for when the server wants it, and kept until the tab is closed.

import { $ } from "./dom.js";

let asking = null;

export const storedKey = () => sessionStorage.getItem("key");

/** A header holds bytes, one a character. These are the key's UTF-8, which is what curl sends. */
export function authorization(key) {
  return key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
}

/** Kept once the server has accepted a key. The prompt cannot be put away, since nothing works without one. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const dialog = $("unlock");
    $("key-fault").textContent = storedKey() ? "The server no longer accepts the key that you gave." : "";
    dialog.onclose = () => asking && dialog.showModal();
    $("unlock-form").onsubmit = async (event) => {
      event.preventDefault();
      const key = $("key").value.trim();
      $("key-fault").textContent = "";
      const fault = await tryKey(key);
      $("key-fault").textContent = fault;
      if (fault) return $("key").select();
      sessionStorage.setItem("key", key);
      [$("key").value, asking] = ["", null];
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

async function tryKey(key) {
  try {
    const { status } = await fetch("v1/runs?limit=1", { headers: authorization(key) });
    return [400, 401].includes(status) ? "That is not this server's key." : "";
  } catch {
    return "The server cannot be reached. Try again.";
  }
}
