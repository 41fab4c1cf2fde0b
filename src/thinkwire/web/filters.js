// The controls that narrow a view of the ledger. The gateway does the filtering.

import { NO_KEY } from "./words.js";

export class Filters {
  #item;
  #controls;

  /** `controls` are named as the query's parameters. The tab keeps their values until its key changes. */
  constructor(view, controls, changed) {
    [this.#item, this.#controls] = [`thinkwire-${view}`, controls];
    const kept = JSON.parse(sessionStorage.getItem(this.#item)) ?? {};
    for (const [name, control] of Object.entries(controls)) {
      if (control.length === 0) offer(control, [], kept[name] ?? "");
      else control.value = kept[name] ?? control.value;
      control.onchange = () => {
        sessionStorage.setItem(this.#item, JSON.stringify(this.#chosen()));
        changed(name);
      };
    }
    addEventListener("keychange", () => {
      for (const select of [controls.model, controls.key]) offer(select, [], "");
      sessionStorage.removeItem(this.#item);
    });
  }

  /** `choices` has a list for some controls, under the plural of the name. */
  offer(choices) {
    for (const [name, select] of Object.entries(this.#controls)) {
      const values = choices[`${name}s`]?.map((value) => value || NO_KEY);
      if (values) offer(select, values, select.value);
    }
  }

  query(more = {}) {
    const { key, ...rest } = this.#chosen();
    return new URLSearchParams({ ...rest, ...(key && { key: key === NO_KEY ? "" : key }), ...more });
  }

  #chosen() {
    const values = Object.entries(this.#controls).map(([name, control]) => [name, control.value.trim()]);
    return Object.fromEntries(values.filter(([, value]) => value));
  }
}

/** The chosen name stays, even if the period has nothing of it. */
function offer(select, names, chosen) {
  const values = [...new Set(["", ...names, chosen])];
  if (String(values) === String([...select.options].map((option) => option.value))) return;
  select.replaceChildren(...values.map((name) => new Option(name || "All", name, false, name === chosen)));
}
