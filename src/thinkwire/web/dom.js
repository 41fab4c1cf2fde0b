// Builds elements. A string child is always text: nothing on this page parses HTML.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const mathml = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/1998/Math/MathML", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => document.importNode(byId(id).content.firstElementChild, true);

export const failure = (message) => html("p", { class: "error", role: "alert" }, message);

export const loading = () => html("p", { class: "empty", role: "status" }, "Loading…");

/** The first cell of a row is its heading. The columns from `numbersFrom` on are aligned as numbers. */
export function table(headings, rows, numbersFrom = 1) {
  const cell = (tag, content, at) => html(tag, { "data-heading": content === "–" ? "" : headings[at], ...(at >= numbersFrom && { class: "right" }) }, content);
  const head = html("tr", {}, headings.map((heading, at) => cell("th", heading, at)));
  const body = rows.map(([first, ...rest]) =>
    html("tr", {}, html("th", { scope: "row" }, first), rest.map((content, at) => cell("td", content, at + 1))),
  );
  return html("div", { class: "scrolls", tabindex: 0 }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

/** Shows a message in an element, or hides the element if there is none. */
export function say(node, message) {
  node.textContent = message;
  node.hidden = !message;
}
