// Calls that may or may not have acted, and settling one.

import { get, id, poll, post, refresher } from "./api.js";
import { $, address, asText, backTo, definitions, facts, h, isolated, link, put, quiet, redraw } from "./dom.js";
import { when } from "./format.js";
import { List } from "./list.js";

const REFRESH_MS = 2000;

export function listDoubts(view) {
  return new List(view, $("doubt-list"), {
    path: "doubts",
    address: ({ key }) => address("escalations", "doubt", key),
    row: ({ tool, arguments: given, conversation, run, started }) => [
      h("div", { class: "clipped" }, h("b", {}, tool), " ", Object.keys(given).length > 0 && h("code", {}, asText(given))),
      facts(isolated(conversation ?? run), when(started)),
    ],
    onDrawn: (rows) => ($("doubts").hidden = !rows.length),
  });
}

export function showDoubt(view, node, key, list) {
  const about = h("div", {}, quiet("Loading…"));
  const outcome = h("p", { role: "status" });
  let settled = false;
  const form = settling(async (body) => {
    await view.wait(post(`doubts/${id(key)}/settle`, body));
    settled = true;
    outcome.textContent = `Settled as ${body.done ? "done" : "not done"}.`;
  }, () => Promise.all([refresh(), list.refresh()]));
  const draw = ({ doubts }) => {
    const doubt = doubts.find((each) => each.key === key);
    if (!doubt && form.contains(document.activeElement)) node.focus();
    if (!doubt) form.reset();
    form.hidden = !doubt;
    if (doubt) redraw(about, doubt, describe);
    else if (!about.querySelector("h2")) put(about);
    if (doubt) [settled, outcome.textContent] = [false, ""];
    else if (!settled) outcome.textContent = "This call is no longer in doubt: it was settled, or erased.";
  };
  const refresh = refresher(view, () => get(view, "doubts"), draw);
  put(node, backTo("escalations"), about, form, outcome).focus();
  poll(view, REFRESH_MS, refresh);
}

function describe({ key, tool, arguments: given, agent, conversation, run, started }) {
  return [
    h("h2", {}, `Did ${tool} go through?`),
    facts(agent, when(started), conversation && link(["conversations", conversation], "its conversation"), link(["runs", run], "its run")),
    h("p", { class: "lead" }, "No answer came back. Ask the system that it called, by this idempotency key: ", h("code", {}, key)),
    Object.keys(given).length > 0 && [h("h3", {}, "Arguments"), definitions(Object.entries(given))],
  ];
}

/**
 * A settlement is sent once and never again unasked: by then the call may have been made anew, and
 * be in doubt for another reason. What the server holds is read instead.
 */
function settling(settle, refresh) {
  const choice = (value, label, effect) =>
    h("label", {}, h("input", { type: "radio", name: "done", value, required: "" }), h("span", {}, h("b", {}, label), ` ${effect}`));
  const result = h("textarea", { rows: 2, placeholder: '{"receipt": "R-77"}' });
  const giving = h("label", { hidden: "" }, "What it would have returned, as JSON (optional)", result);
  const fault = h("p", { class: "fault", role: "alert" });
  const button = h("button", { class: "primary" }, "Settle");
  const done = () => form.elements.done.value === "yes";
  const onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    [button.ariaDisabled, fault.textContent] = [true, ""];
    let failure = "";
    try {
      await settle({ done: done(), result: done() ? JSON.parse(result.value.trim() || "null") : null });
    } catch (error) {
      if (error instanceof SyntaxError) failure = "Write the result as JSON, or leave it empty.";
      else failure = error.status === 0 ? "The server did not answer, so it may not be settled. Try again." : error.message;
    }
    await refresh();
    [button.ariaDisabled, fault.textContent] = [null, form.hidden ? "" : failure];
  };
  const form = h(
    "form",
    { class: "settle", hidden: "", onsubmit, onchange: () => (giving.hidden = !done()) },
    h("fieldset", {}, h("legend", {}, "The call was"), choice("yes", "Done.", "It will not be made again."), choice("no", "Not done.", "It is made when it is next asked for.")),
    giving,
    fault,
    button,
  );
  return form;
}
