// The foldable panel of a reply: the thinking as plain text, with its token count and its time.

import { html } from "../dom.js";
import { seconds, tokens, whole } from "../numbers.js";

// Text goes into blocks of about this size, so that the browser lays out only the last one again.
const BLOCK = 4000;
const BYTES_PER_TOKEN = 4;
const utf8 = new TextEncoder();

export class ThinkingPanel {
  #panel;
  #unshown = "";
  #block = null;
  #chunks = 0;
  #bytes = 0;
  #count = null;
  #began = null;
  #ended = null;

  constructor(panel) {
    this.#panel = panel;
  }

  get running() {
    return this.#began !== null && this.#ended === null;
  }

  add(text) {
    this.#began ??= performance.now();
    this.#ended = null;
    this.#unshown += this.#chunks++ ? text : text.trimStart();
    this.#bytes += utf8.encode(text).length;
  }

  end() {
    this.#ended ??= performance.now();
  }

  /** The gateway's own count, which replaces the running figure. */
  counted(count, source) {
    this.#count = source === "estimate" ? `≈ ${tokens(count)}` : tokens(count);
  }

  /** What early stop found: `settled` is the tokens after which the answer was sure, if it ever was. */
  probed(count, settled, cost, failed) {
    const found = settled === undefined ? "The answer did not settle" : `The answer settled after ${whole(settled)} of ${tokens(count)}`;
    const bar = html("meter", { max: count, value: settled, "aria-hidden": true });
    const probes = [failed && `${failed} ${failed === 1 ? "probe" : "probes"} got no reply`, cost && `the probes cost ${tokens(cost)}`];
    const words = `${found} · ${probes.filter(Boolean).join(" · ") || "no probe was made"}`;
    this.#panel.after(html("p", { class: "settled note" }, settled === undefined ? [] : bar, words));
  }

  draw() {
    if (this.#began === null) return;
    const part = (name) => this.#panel.querySelector(name);
    const guess = Math.max(this.#chunks, Math.ceil(this.#bytes / BYTES_PER_TOKEN));
    const time = seconds((this.#ended ?? performance.now()) - this.#began);
    this.#panel.hidden = false;
    this.#panel.classList.toggle("running", this.running);
    part(".phase").textContent = this.running ? "Thinking" : "Thought";
    part(".meter").textContent = `${this.#count ?? `≈ ${tokens(guess)}`} · ${time}`;
    if (this.#unshown) this.#show(part(".thoughts"));
  }

  #show(box) {
    const following = box.scrollHeight - box.scrollTop - box.clientHeight < 30;
    this.#block ??= box.appendChild(html("div")).appendChild(new Text());
    this.#block.appendData(this.#unshown);
    this.#unshown = "";
    if (this.#block.length > BLOCK) {
      const { data } = this.#block;
      const cut = data.lastIndexOf("\n") + 1 || data.lastIndexOf(" ") + 1 || data.length;
      this.#block = box.appendChild(html("div")).appendChild(this.#block.splitText(cut));
    }
    if (following) box.scrollTop = box.scrollHeight;
  }
}
