// Markdown as DOM nodes, built from markdown-it's tokens and never from markup.
//
//   bubble.replaceChildren(markdown(text));
//
// It gives block elements (p, ul, ol, pre, blockquote, table, hr), each laid out in the direction of
// its own text. A heading is `p.heading`, so that it stays out of the page's outline.
//
// A reply may hold a tool's or a customer's words, so nothing may disguise or alter them. HTML, entities
// and backslashes stay text, as do underscores and unpaired stars, and a list keeps its numbers. No words are a
// link: only an http, https, mailto or tel address is, written out. Text that is too long or too deep is
// shown whole, as it was written, in `p.plain`.

import MarkdownIt from "./vendor/markdown-it.js";

const MOST_CHARACTERS = 20_000;
const MOST_TOKENS = 5000;
const MOST_LEVELS = 20;
const PROTOCOLS = new Set(["http:", "https:", "mailto:", "tel:"]);
const TAGS = new Set(["p", "ul", "ol", "li", "blockquote", "table", "thead", "tbody", "tr", "th", "td", "em", "strong", "s"]);
// Letters without case are left out, since their scripts may have no spaces.
const EMPHASIS = /(?<![\p{N}\p{LC}*])(\*{1,3})([^\s*](?:.{0,500}?[^\s*])??)\1(?![\p{N}\p{LC}*@])/uy;
const WORD = /[\p{L}\p{N}\p{Extended_Pictographic}]/u;
// Stars against a separator stand for hidden characters, as in ***-**-1234. A lone amount may have its minus.
const PART_OF_A_VALUE = /^(?!-[^\s*]+$)[\p{Pd}\p{Pe}./@_,:]|(?<!:\/\/\S+)[\p{Pd}\p{Ps}/@_]$/u;
const DIRECTED = new Set(["p", "ul", "ol", "blockquote", "table"]);

// The parser drops what lies deeper than `maxNesting`, so that is beyond what is ever drawn.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true, maxNesting: MOST_LEVELS + 5 });
parser.disable("reference"); // or a line such as "[1]: https://…" is not shown
parser.disable(["entity", "escape"]);
parser.inline.ruler.at("emphasis", emphasis);
parser.linkify.set({ fuzzyLink: false }); // or "setup.py" is a link
parser.validateLink = (href) => address(href) !== null;

/** An address that is in one of the texts `quotable`, which the customer wrote, is no link. */
export function markdown(text, quotable = []) {
  const fragment = document.createDocumentFragment();
  const tokens = text.length > MOST_CHARACTERS ? null : parser.parse(text, {}).flatMap(flattened);
  if (tokens && fits(tokens)) build(tokens, fragment, new Set(addresses(tokens).length ? quotable.flatMap(addressesIn) : []));
  if (!fragment.hasChildNodes() && text.trim()) fragment.append(plain(text));
  return fragment;
}

/** An address with its words, as it would be in Markdown. One that may be no link is written out as text. */
export function linked(href, words, quotable = []) {
  if (!address(href)) return element("span", {}, words ? `${words} (${href})` : href);
  return link(href, element("span", {}, words), new Set(quotable.flatMap(addressesIn)));
}

const flattened = (token) => (token.type === "inline" ? token.children : token);
const addresses = (tokens) => tokens.flatMap((token) => address(token.attrGet("href") ?? token.attrGet("src"))?.href ?? []);
const addressesIn = (text) => addresses(parser.parseInline(text.slice(0, MOST_CHARACTERS), {}).flatMap(flattened));

/** Only like runs of stars round whole words, so that 2*3*4, ****1234 and j***@a.example keep theirs. */
function emphasis(state, silent) {
  const { src, pos, posMax } = state;
  if (src[pos] !== "*") return false;
  EMPHASIS.lastIndex = pos;
  const [whole, stars, words] = EMPHASIS.exec(src) ?? [];
  if (silent || !whole || pos + whole.length > posMax || !WORD.test(words) || PART_OF_A_VALUE.test(words)) return false;
  const tags = [[], ["em"], ["strong"], ["strong", "em"]][stars.length];
  for (const tag of tags) state.push(`${tag}_open`, tag, 1);
  [state.pos, state.posMax] = [pos + stars.length, pos + whole.length - stars.length];
  state.md.inline.tokenize(state);
  for (const tag of tags.toReversed()) state.push(`${tag}_close`, tag, -1);
  [state.pos, state.posMax] = [pos + whole.length, posMax];
  return true;
}

function fits(tokens) {
  let level = 0;
  return tokens.length <= MOST_TOKENS && tokens.every(({ nesting }) => (level += nesting) <= MOST_LEVELS);
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Text as it was written. */
export function plain(text) {
  const node = element("p", { className: "plain", dir: "auto" }, text);
  node.style.whiteSpace = "pre-wrap";
  return node;
}

function build(tokens, root, inert) {
  const open = [root];
  for (const token of tokens) {
    if (token.hidden) continue; // the paragraphs of a tight list
    if (token.nesting > 0) open.push(container(token, open.length === 1));
    else if (token.nesting === 0) open.at(-1).append(leaf(token, inert));
    else {
      const node = open.pop();
      open.at(-1).append(token.type === "link_close" ? link(node.destination, node, inert) : node);
    }
  }
}

function container(token, outermost) {
  if (token.type === "link_open") return element("span", { destination: token.attrGet("href") });
  if (token.type === "heading_open") return element("p", { className: "heading", dir: "auto" });
  const node = element(TAGS.has(token.tag) ? token.tag : "span");
  // `dir="auto"` skips the text of children that have a `dir` of their own.
  if (outermost && DIRECTED.has(token.tag)) node.dir = "auto";
  if (token.tag === "li" && token.info) node.value = Number(token.info);
  const alignment = token.attrGet("style")?.match(/left|center|right/);
  if (alignment) node.style.textAlign = alignment[0];
  return node;
}

function leaf(token, inert) {
  switch (token.type) {
    case "softbreak":
    case "hardbreak":
      return element("br");
    case "hr":
      return element("hr");
    case "code_inline":
      return element("code", {}, token.content);
    case "code_block":
    case "fence":
      return element("pre", { dir: "ltr" }, element("code", {}, token.content.replace(/\n$/, "")));
    case "image":
      return link(token.attrGet("src"), element("span", {}, token.content), inert);
    default:
      return token.content;
  }
}

/** Null unless it may be a link. `https://bank.example@evil.example` may not. */
function address(href) {
  try {
    const url = new URL(href);
    return PROTOCOLS.has(url.protocol) && !url.username && !url.password ? url : null;
  } catch {
    return null;
  }
}

/** The words as text, and the address unless they are just that. A host in another script is shown as punycode. */
function link(href, words, inert) {
  const url = address(href);
  if (!url) return words;
  const written = url.host ? url.href : url.pathname;
  const same = [written, url.href].some((each) => [words.textContent, `${words.textContent}/`].includes(each));
  const shown = same ? words.textContent : written;
  const anchor = inert.has(url.href) ? shown : element("a", { href: url.href, target: "_blank", rel: "noopener noreferrer nofollow" }, shown);
  // An isolate, so that no direction mark in the text round it can turn the address about.
  const isolate = element("bdi", { dir: "ltr" }, anchor);
  return same || !words.textContent.trim() ? isolate : element("span", {}, words, " (", isolate, ")");
}
