// The fields of a form for an answer, made from its JSON Schema. The server judges what they give.

import { asText, h, words } from "./dom.js";

/** Gives the `nodes` to show, and `read`, which gives the answer or throws what is wrong with it. */
export function answerFields(root) {
  const schema = resolved(root, root);
  if (!schema.properties || schema.nullable) {
    const only = field("Answer", schema, true);
    return { nodes: [only.node], read: () => only.read() ?? null };
  }
  const fields = Object.entries(schema.properties).map(([name, each]) => {
    const label = each.title ?? words(name);
    return [name, field(label, resolved(each, root), schema.required?.includes(name) ?? false)];
  });
  const given = () => fields.map(([name, { read }]) => [name, read()]).filter(([, value]) => value !== undefined);
  return { nodes: fields.map(([, { node }]) => node), read: () => Object.fromEntries(given()) };
}

/** With its reference followed, and "this or null" as this, marked `nullable`. */
function resolved({ $ref, anyOf, ...own }, root) {
  if ($ref) return { ...root.$defs?.[$ref.split("/").at(-1)], ...own };
  const others = anyOf?.filter(({ type }) => type !== "null") ?? [];
  if (others.length === 1) return { ...resolved(others[0], root), ...own, nullable: anyOf.length > 1 };
  return anyOf ? { ...own, anyOf } : own;
}

/** One that is left empty is left out of the answer, or is null if it has to be there. */
function field(label, schema, required) {
  const needed = required && !schema.nullable;
  const { control, value } = controlFor(schema, label);
  // An empty text is an answer too.
  const emptyWillDo = needed && schema.type === "string" && control.tagName === "TEXTAREA";
  control.required = needed && !emptyWillDo;
  const preset = schema.default != null && schema.default !== "" && `default: ${asText(schema.default)}`;
  const notes = [schema.description, !needed && "optional", preset].filter(Boolean).join(" · ");
  const node = h("label", {}, h("span", {}, h("b", {}, label), " ", h("span", { class: "quiet" }, notes)), control);
  const read = () => (control.value !== "" || emptyWillDo ? value(control.value) : required ? null : undefined);
  return { node, read };
}

function controlFor(schema, label) {
  const values = "const" in schema ? [schema.const] : schema.enum;
  if (values) return choice(values.map((each) => [asText(each), each]));
  if (schema.type === "boolean") return choice([["Yes", true], ["No", false]]);
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    return { control: h("input", { type: "number", step }), value: (text) => number(text, label) };
  }
  if (schema.type === "string") {
    const control = schema.format === "date" ? h("input", { type: "date" }) : h("textarea", { rows: 2, dir: "auto", placeholder: schema.format });
    return { control, value: String };
  }
  const control = h("textarea", { rows: 3, class: "json", placeholder: "JSON", spellcheck: "false" });
  return { control, value: (text) => json(text, label) };
}

/** Nothing is chosen at first, so that no approval is given by default. */
function choice(options) {
  const control = h("select", {}, h("option", { value: "" }, "Choose…"), options.map(([text], index) => h("option", { value: index }, text)));
  return { control, value: (index) => options[index][1] };
}

function number(text, label) {
  if (Math.abs(Number(text)) > Number.MAX_SAFE_INTEGER) throw new Error(`${label} is too large to send from a browser.`);
  return Number(text);
}

function json(text, label) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`Write ${label} as JSON.`);
  }
}
