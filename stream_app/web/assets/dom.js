// Building and updating elements. Text only ever becomes a text node, so no name can act as markup.

// Read from the document, so that a report holds no address at all.
const SVG_NAMESPACE = document.querySelector("svg").namespaceURI;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Make an element from "tag.class.class", optional attributes, and children; null and false are skipped. */
function builder(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    const names = [...classes, attributes.class].filter(Boolean).join(" ");
    return fill(create(tag), { ...attributes, class: names || null }, children);
  };
}

const h = builder((tag) => document.createElement(tag));
const svg = builder((tag) => document.createElementNS(SVG_NAMESPACE, tag));

/** Change `old` to match `fresh`. Untouched nodes keep their focus, selection and scroll position. */
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

function card(id, title, caption, ...body) {
  return h("section.card", { id, "aria-labelledby": `${id}-title` },
    h("header", h("h2", { id: `${id}-title` }, title), caption && h("p.muted", caption)), body);
}

/** A list of [term, description] pairs, without those that have no description. */
function facts(pairs) {
  const known = pairs.filter(([, description]) => description != null && description !== false);
  return h("dl.facts", known.map(([term, description]) => h("div", h("dt", term), h("dd", description))));
}

function extent(numbers) {
  const known = numbers.filter((figure) => figure != null);
  return [Math.min(...known), Math.max(...known)];
}

function scale([low, high], [start, end]) {
  return (figure) => +(start + ((figure - low) / (high - low || 1)) * (end - start)).toFixed(2);
}

/** Round numbers between the two ends, at most `count` steps apart in all. */
function ticks([low, high], count) {
  const rough = (high - low) / count;
  if (!(rough > 0)) return [low];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => +((first + index) * step).toPrecision(12) + 0);
}
