// Shows Markdown as it arrives. The gateway parses it, and is sent only the blocks that may still change.

import { html, mathml } from "../dom.js";
import { read } from "../gateway.js";

// The gateway's limit.
const MAX_LENGTH = 100_000;
// The pause between two requests grows with the text sent, so a long block takes no greater share of the gateway's time.
const MIN_PAUSE_MS = 40;
const CHARACTERS_PER_MS = 20;
const TIMEOUT_MS = 10_000;

function build(tree) {
  if (typeof tree === "string") return new Text(tree);
  const [tag, { style, ...attributes }, ...children] = tree;
  const node = (tag.startsWith("m") ? mathml : html)(tag, attributes, children.map(build));
  // The page's policy forbids the attribute.
  if (style) node.style.cssText = style;
  return node;
}

export class Markdown {
  #root;
  // The text that is not settled yet, and the nodes that show it.
  #text = "";
  #open = [];
  #stale = false;
  #ended = false;
  #drawing = null;
  #wake = null;

  constructor(root) {
    this.#root = root;
  }

  write(text) {
    this.#text += text.replaceAll("\r", "");
    this.#stale = true;
    this.#drawing ??= this.#keepDrawing();
  }

  /** Resolves when all the text is shown. */
  async end() {
    this.#ended = true;
    this.#wake?.();
    await this.#drawing;
  }

  async #keepDrawing() {
    while (this.#stale) {
      this.#stale = false;
      await this.#draw();
      if (this.#ended) continue;
      const pause = Math.max(MIN_PAUSE_MS, this.#text.length / CHARACTERS_PER_MS);
      await new Promise((resolve) => setTimeout((this.#wake = resolve), pause));
    }
    this.#drawing = null;
  }

  /** Text that the gateway cannot parse, or a block past its limit, is shown as written. */
  async #draw() {
    const isCut = this.#text.length > MAX_LENGTH;
    const body = { text: this.#text.slice(0, MAX_LENGTH).toWellFormed() };
    const parsed = await read("web/markdown", { body, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
    if (parsed?.lines) this.#text = this.#text.split("\n").slice(parsed.lines).join("\n");
    if (parsed?.lines && isCut) this.#stale = true;

    for (const node of this.#open) node.remove();
    this.#open = parsed && !isCut ? parsed.open.map(build) : [html("p", {}, this.#text)];
    for (const node of [...(parsed?.settled.map(build) ?? []), ...this.#open]) this.#root.append(node);
  }
}
