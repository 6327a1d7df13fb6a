// Puts the chat window on a page, in a shadow root of its own.

import { checked } from "../http.js";
import { View } from "../view.js";
import { Api } from "./api.js";
import { palette } from "./colors.js";
import { element } from "./dom.js";
import { readOptions } from "./options.js";
import { Panel } from "./panel.js";
import { Session } from "./session.js";

/** Returns what `fanfoldChat` can do. `attributes` are the tag's `data-` ones. */
export async function mount(server, attributes) {
  const [sheet] = await Promise.all([styles(), parsed()]);
  const options = readOptions(attributes);
  const view = new View();
  const session = new Session(view, new Api(server, options.language), options, () => panel.redraw());
  const panel = new Panel(view, session, options);

  // As a popover it is in the top layer, where no transform or clipping of the page's can reach it.
  const root = element("div", { class: `root ${options.theme} ${options.position}`, popover: "manual", lang: options.labelLanguage, dir: options.direction }, ...panel.nodes);
  for (const [name, value] of Object.entries(palette(options.color))) root.style.setProperty(name, value);
  // Seen from the page, keys are pressed in no text box, so its shortcuts would take them.
  for (const type of ["keydown", "keypress", "keyup"]) view.on(root, type, (event) => event.stopPropagation());

  const host = element("fanfold-chat");
  host.attachShadow({ mode: "open" }).append(root);
  host.shadowRoot.adoptedStyleSheets = [sheet];
  document.body.append(host);
  root.showPopover();
  // A moment later, so that a `signIn` that the page has already asked for comes first.
  view.after(0, () => panel.restore());

  return {
    open: () => panel.open(),
    close: () => panel.close(),
    signIn: (getToken) => session.signIn(getToken),
    signOut: () => session.signOut(),
    remove() {
      view.close();
      host.remove();
    },
  };
}

/** A constructed sheet needs nothing of the page's `style-src`. */
async function styles() {
  const response = await checked(fetch(new URL("window.css", import.meta.url)));
  return new CSSStyleSheet().replace(await response.text());
}

function parsed() {
  return document.readyState === "loading" && new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
}
