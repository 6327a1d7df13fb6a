// The script tag's attributes. A wrong one is told in the browser's console, and its default holds.

import { LABELS } from "./labels.js";

const NAMES = ["title", "color", "theme", "position", "lang", "labels", "open", "token", "tokenUrl"];
const RIGHT_TO_LEFT = new Set(["Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm", "Rohg"]);
const DEFAULT_COLOR = "#4f46e5";

const warn = (name, fault) => console.warn(`fanfold: data-${name} ${fault}`);

export function readOptions(given) {
  for (const name of Object.keys(given)) {
    const meant = NAMES.find((known) => known !== name && known.toLowerCase() === name.replace(/[_-]|(?<=colo)u/g, ""));
    if (meant) warn(name, `is no option; write data-${meant.replace("Url", "-url")}`);
  }
  const named = checkedOption(given, "lang", localeOf, "a language tag, such as es or pt-BR");
  const locale = localeOf(named) ?? localeOf(document.documentElement.lang);
  const { language } = locale ?? localeOf(navigator.language) ?? {};
  const builtIn = language in LABELS ? language : "en";
  const own = ownLabels(given);
  const labels = { ...LABELS[builtIn], ...own };
  return {
    labels: { ...labels, title: given.title?.trim() || labels.title },
    labelLanguage: Object.keys(own).length ? language : builtIn,
    // Without one, requests carry the browser's own languages.
    language: locale?.baseName,
    direction: named ? (RIGHT_TO_LEFT.has(locale.maximize().script) ? "rtl" : "ltr") : getComputedStyle(document.body).direction,
    color: checkedOption(given, "color", isColor, "a colour, such as #0a7d55") ?? DEFAULT_COLOR,
    theme: oneOf(given, "theme", ["auto", "light", "dark"]),
    position: oneOf(given, "position", ["end", "left", "right"]),
    open: "open" in given && given.open !== "false",
    token: given.token?.trim(),
    tokenUrl: given.tokenUrl?.trim(),
  };
}

function checkedOption(given, name, test, expected) {
  const value = given[name]?.trim();
  if (!value) return undefined;
  return test(value) ? value : warn(name, `must be ${expected}, not ${JSON.stringify(value)}`);
}

function oneOf(given, name, values) {
  return checkedOption(given, name, (value) => values.includes(value), `one of ${values.join(", ")}`) ?? values[0];
}

const isColor = (value) => CSS.supports("color", value) && !/var\(|inherit|initial|unset|revert|current/i.test(value);

function localeOf(tag) {
  try {
    return new Intl.Locale(tag.replaceAll("_", "-"));
  } catch {
    return undefined;
  }
}

function ownLabels({ labels = "{}" }) {
  let entries = [];
  try {
    entries = Object.entries(JSON.parse(labels));
  } catch {
    warn("labels", 'must be a JSON object, such as {"send": "Skicka"}');
  }
  const known = ([name, text]) => Object.hasOwn(LABELS.en, name) && typeof text === "string";
  for (const [name] of entries.filter((entry) => !known(entry))) {
    warn("labels", `has no text for a label in ${JSON.stringify(name)}; the labels are ${Object.keys(LABELS.en).join(", ")}`);
  }
  return Object.fromEntries(entries.filter(known));
}
