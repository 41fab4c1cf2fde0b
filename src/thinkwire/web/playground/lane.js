// The controls of one side of the playground: a model, a budget and early stop.

import { fromTemplate } from "../dom.js";
import { tokens } from "../numbers.js";

// The slider's stops. The last sends no budget, which leaves it to the model and the config.
const BUDGETS = [0, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, undefined];

export function describeBudget(budget) {
  if (budget === undefined) return "default";
  return budget ? tokens(budget) : "thinking off";
}

export class Lane {
  controls = fromTemplate("lane");
  #model = this.controls.querySelector(".models");
  #slider = this.controls.querySelector("input");
  #earlyStop = this.controls.querySelector(".early-stop");

  constructor(name) {
    this.controls.ariaLabel = name;
    this.#slider.value = this.#slider.max = BUDGETS.length - 1;
    this.#slider.oninput = () => this.#showBudget();
    this.#showBudget();
  }

  /** The chosen model stays while its engine is away, so that no question goes to another unasked. */
  offer(models) {
    const chosen = this.#model.value;
    const names = chosen && !models.includes(chosen) ? [chosen, ...models] : models;
    if (String(names) === String([...this.#model.options].map((option) => option.value))) return;
    this.#model.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }

  request(messages) {
    const budget = BUDGETS[this.#slider.value];
    const reasoning = {
      ...(budget !== undefined && { max_tokens: budget }),
      ...(this.#earlyStop.value && { early_stop: this.#earlyStop.value === "on" }),
    };
    return {
      model: this.#model.value || "default",
      messages,
      ...(Object.keys(reasoning).length && { reasoning }),
      stream: true,
      stream_options: { include_usage: true },
    };
  }

  #showBudget() {
    const text = describeBudget(BUDGETS[this.#slider.value]);
    this.controls.querySelector("b").textContent = this.#slider.ariaValueText = text;
  }
}
