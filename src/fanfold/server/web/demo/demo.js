// The sample page. Where the server needs its key, this stands in for a site's back end.

import { checked } from "../http.js";
import { mount } from "../window/main.js";

const TOKEN = "fanfold:demo:token";
const form = document.querySelector("form");
const server = new URL(".", location.href).href;

document.querySelector("#tag").textContent = `<script src="${server}widget.js" defer></script>`;

const addWindow = (attributes) => mount(server, { open: "", lang: navigator.language, ...attributes });

function request(path, method, secret) {
  // A header holds bytes, so a letter beyond ASCII goes as its UTF-8, as curl sends it.
  const bytes = String.fromCharCode(...new TextEncoder().encode(secret));
  return checked(fetch(path, { method, headers: { Authorization: `Bearer ${bytes}` } }));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { key } = form.elements;
  try {
    const { token } = await (await request("v1/sessions", "POST", key.value.trim())).json();
    sessionStorage.setItem(TOKEN, token);
    key.value = "";
    form.hidden = true;
    (await addWindow({ token })).open();
  } catch (error) {
    document.querySelector("#fault").textContent = error.status === 401 ? "That is not this server’s key." : error.message;
  }
});

const token = sessionStorage.getItem(TOKEN);
if (document.body.dataset.access === "open") addWindow({});
else if (token && (await request("v1/session", "GET", token).catch(() => false))) addWindow({ token });
else form.hidden = false;
