// One streamed reply, from the request to its card on the page.

import { fromTemplate, html, say } from "../dom.js";
import { call, chunksOf } from "../gateway.js";
import { currentKey } from "../key.js";
import { Markdown } from "../markdown/markdown.js";
import { seconds, tokens } from "../numbers.js";
import { explain } from "../requests/explanation.js";
import { countedBy, endedBy } from "../words.js";
import { AnswerNow } from "./answer-now.js";
import { asCurl } from "./curl.js";
import { describeBudget } from "./lane.js";
import { ThinkingPanel } from "./thinking.js";

const CHAT = "v1/chat/completions";
// The gateway may be set to put the thinking in the answer, for other clients.
const SHAPE = { "thinkwire-thinking-as": "reasoning" };
const NOTICES = {
  "thinkwire-ignored": "Ignored by this model",
  "thinkwire-adapted": "Adapted for this provider",
  "thinkwire-unverified": "Passed on unverified",
  "thinkwire-fallback": "Answered by the fallback",
};
const FINISHES = { length: "The reply was cut at its token limit.", content_filter: "The reply was filtered." };

export class Reply {
  card = fromTemplate("reply");
  answer = "";
  failed = false;
  // Whether later turns send it, with its question.
  kept = false;
  #request;
  #thinking = new ThinkingPanel(this.#part("thinking"));
  #markdown = new Markdown(this.#part("answer"));
  #answerNow = new AnswerNow((message) => say(this.#part("not-cut"), message));
  #unshown = "";
  #whole = true;
  #over = false;
  #facts = [];
  #budget;

  constructor(request, retry) {
    this.#request = { body: request, headers: SHAPE };
    this.#part("model").textContent = request.model;
    this.#showBudget();
    this.#part("retry").onclick = ({ detail }) => detail < 2 && retry();
    this.#part("keep").onclick = () => this.#keep(true);
    this.#part("copy").onclick = () => this.#copy();
  }

  /** Its place is outside the card, where it stays still while that grows. */
  get answerNow() {
    return this.#answerNow.button;
  }

  /** Resolves when the reply is over, however it ended. */
  async run(signal) {
    const began = performance.now();
    let id = null;
    try {
      const response = await call(CHAT, { ...this.#request, signal });
      id = response.headers.get("x-request-id");
      this.#showHeaders(response.headers);
      for await (const chunk of chunksOf(response)) this.#take(chunk);
      if (!this.answer.trim()) this.#notice("The model gave no answer.");
    } catch (error) {
      [this.failed, this.#whole] = [!signal.aborted, false];
      id ??= error.requestId;
      this.#facts = [this.failed ? "Failed" : "Stopped"];
      if (this.failed) say(this.#part("error"), error.message);
    }
    this.#over = true;
    this.#part("explain").hidden = !id;
    this.#part("explain").onclick = () => explain(id, { justEnded: true });
    this.#thinking.end();
    this.draw();
    await this.#markdown.end();
    this.#keep(this.#whole && Boolean(this.answer.trim()));
    this.#part("status").textContent = [...this.#facts, seconds(performance.now() - began)].join(" · ");
  }

  /** Chunks only collect text. This puts it on the page, once a frame. */
  draw() {
    this.#thinking.draw();
    if (this.#unshown) this.#markdown.write(this.#unshown);
    this.#unshown = "";
    this.#answerNow.draw(this.#thinking.running, this.#over || Boolean(this.answer));
  }

  #part(name) {
    return this.card.querySelector(`.${name}`);
  }

  #notice(text) {
    this.#part("notices").append(html("li", {}, text));
  }

  #keep(kept) {
    this.kept = this.#part("left-out").hidden = kept;
    this.#part("keep").hidden = !this.answer.trim();
  }

  #showHeaders(headers) {
    this.#showBudget(headers);
    for (const [header, meaning] of Object.entries(NOTICES)) {
      if (headers.get(header)) this.#notice(`${meaning}: ${headers.get(header)}`);
    }
  }

  /** Only the reply's headers tell what the default was. */
  #showBudget(headers) {
    const asked = this.#request.body.reasoning?.max_tokens;
    const held = Number(headers?.get("thinkwire-budget"));
    this.#budget = held;
    let text = describeBudget(held || asked);
    if (asked === undefined && headers) text = `${held ? text : "none"}, by default`;
    this.#part("budget").textContent = asked === 0 && !held ? "Thinking off" : `Budget: ${text}`;
  }

  #take({ id, choices, usage, thinkwire }) {
    const { delta, finish_reason: finish } = choices[0] ?? {};
    const text = delta?.content || delta?.refusal;
    this.#answerNow.id = id;
    if (delta?.reasoning || text) this.#part("status").textContent = "";
    if (delta?.reasoning) {
      this.#thinking.add(delta.reasoning);
      this.#answerNow.thoughtMore();
    }
    if (text) {
      // An answer that begins without thinking had no budget, unless the usage shows thinking that was hidden.
      if (!this.answer && this.#request.body.reasoning?.max_tokens !== 0) this.#part("budget").hidden = !this.#thinking.running;
      this.#thinking.end();
      this.answer += text;
      this.#unshown += text;
    }
    if (Object.hasOwn(FINISHES, finish)) {
      this.#whole = false;
      this.#notice(FINISHES[finish]);
    }
    // These were not known yet when a ping began the stream.
    if (thinkwire?.headers) this.#showHeaders(new Headers({ "thinkwire-budget": this.#budget, ...thinkwire.headers }));
    if (usage) this.#account(usage, thinkwire ?? {});
  }

  #account(usage, { count: source, thinking_ended: ending, settled_at: settled, probe_tokens: probes, failed_probes: failed }) {
    const thought = usage.completion_tokens_details?.reasoning_tokens ?? 0;
    if (source) this.#part("budget").hidden = false;
    if (source) this.#thinking.counted(thought, source);
    if (probes !== undefined) this.#thinking.probed(thought, settled, probes, failed);
    this.#answerNow.ended(ending);
    const thinking = source ? `${ending ? `Thinking ended by ${endedBy(ending)} · ` : ""}${countedBy(source)}\n` : "";
    this.#facts = [`${thinking}${tokens(usage.completion_tokens)} in all`];
  }

  async #copy() {
    const [button, shown] = [this.#part("copy"), this.#part("curl")];
    const command = asCurl(CHAT, this.#request, Boolean(currentKey()));
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy as curl"), 1500);
    } catch {
      // Browsers offer no clipboard to a page on plain HTTP, except on loopback.
      say(shown, command);
      getSelection().selectAllChildren(shown);
    }
  }
}
