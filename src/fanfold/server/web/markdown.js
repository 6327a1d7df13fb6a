// Markdown as DOM nodes, built from markdown-it's tokens and never from markup.
//
//   bubble.replaceChildren(markdown(text));
//
// It gives block elements (p, ul, ol, pre, blockquote, table, hr), each laid out in the direction of
// its own text. A heading is `p.heading`, so that it stays out of the page's outline. HTML stays text,
// and an image is a link to it. Only http, https, mailto and tel are links, and one whose words are not
// its address is followed by `bdi.destination`, which says where it goes. Text that is too long or too
// deep is shown whole, as it was written, in `p.plain`.

import MarkdownIt from "./vendor/markdown-it.js";

const MOST_CHARACTERS = 20_000;
const MOST_TOKENS = 5000;
const MOST_LEVELS = 20;
const PROTOCOLS = new Set(["http:", "https:", "mailto:", "tel:"]);
const TAGS = new Set(["p", "ul", "ol", "li", "blockquote", "table", "thead", "tbody", "tr", "th", "td", "em", "strong", "s"]);
const DIRECTED = new Set(["p", "ul", "ol", "blockquote", "table"]);

// The parser drops what lies deeper than `maxNesting`, so that is beyond what is ever drawn.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true, maxNesting: MOST_LEVELS + 5 });
parser.disable("reference"); // or a line such as "[1]: https://…" is not shown
parser.linkify.set({ fuzzyLink: false }); // or "setup.py" is a link
parser.validateLink = (href) => address(href) !== null;

export function markdown(text) {
  const fragment = document.createDocumentFragment();
  const tokens = text.length > MOST_CHARACTERS ? null : parser.parse(text, {}).flatMap(flattened);
  if (tokens && fits(tokens)) build(tokens, fragment);
  if (!fragment.hasChildNodes() && text.trim()) fragment.append(plain(text));
  return fragment;
}

const flattened = (token) => (token.type === "inline" ? token.children : token);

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

function build(tokens, root) {
  const open = [root];
  for (const token of tokens) {
    if (token.hidden) continue; // the paragraphs of a tight list
    if (token.nesting > 0) open.push(container(token, open.length === 1));
    else if (token.nesting === 0) open.at(-1).append(leaf(token));
    else {
      const node = open.pop();
      open.at(-1).append(node.localName === "a" ? disclosed(node) : node);
    }
  }
}

function container(token, outermost) {
  if (token.type === "link_open") return link(token.attrGet("href"));
  if (token.type === "heading_open") return element("p", { className: "heading", dir: "auto" });
  const node = element(TAGS.has(token.tag) ? token.tag : "span");
  // `dir="auto"` skips the text of children that have a `dir` of their own.
  if (outermost && DIRECTED.has(token.tag)) node.dir = "auto";
  if (token.tag === "ol") node.start = token.attrGet("start") ?? 1;
  const alignment = token.attrGet("style")?.match(/left|center|right/);
  if (alignment) node.style.textAlign = alignment[0];
  return node;
}

function leaf(token) {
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
      return disclosed(link(token.attrGet("src"), token.content));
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

function link(href, ...words) {
  const url = address(href);
  if (!url) return element("span", {}, ...words);
  return element("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer nofollow" }, ...words);
}

/** The link, and where it goes unless its words say just that. A host in another script is shown as punycode. */
function disclosed(anchor) {
  if (!anchor.href) return anchor;
  const destination = anchor.host || anchor.pathname;
  if (!anchor.textContent.trim()) anchor.textContent = anchor.href;
  const words = anchor.textContent;
  // An isolate, so that no direction mark in the text round it can turn the address about.
  if ([words, `${words}/`].includes(anchor.href) || words === destination) return element("bdi", { dir: "ltr" }, anchor);
  return element("span", {}, anchor, " ", element("bdi", { className: "destination", dir: "ltr" }, `(${destination})`));
}
