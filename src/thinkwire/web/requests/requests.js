// The view of recent requests, each of which opens its explanation.

import { byId, failure, html, loading, table } from "../dom.js";
import { Filters } from "../filters.js";
import { read } from "../gateway.js";
import { money, seconds, utc, whole } from "../numbers.js";
import { redraw } from "../redraw.js";
import { endedBy, short } from "../words.js";
import { explain, outcomeOf } from "./explanation.js";

const HEADINGS = ["Time (UTC)", "Outcome", "Model", "Key", "Repaired", "Thinking ended by", "Thinking tokens", "Took", "Cost"];
const CONTROLS = ["outcome", "repair", "model", "key", "since", "until"].map((name) => [name, byId(`requests-${name}`)]);
const filters = new Filters("requests", Object.fromEntries(CONTROLS), showRequests);
const [recent, older] = [byId("recent"), byId("older")];
let listed = [];
let reading = null;

function clear(...instead) {
  reading?.abort();
  listed = [];
  older.hidden = true;
  recent.replaceChildren(...instead);
}

export function showRequests() {
  clear(loading());
  readAfter([]);
}

const cellsOf = (one) => [
  html("button", { class: "quiet", "aria-haspopup": "dialog", "data-key": one.id }, utc(one.time)),
  html("span", { class: `${one.outcome}-outcome${one.truncated ? " truncated" : ""}` }, outcomeOf(one)),
  short(one.model || one.requested || "–"),
  short(one.key || "–"),
  one.repaired || "–",
  endedBy(one.thinking_ended ?? (one.reasoning_tokens && one.outcome !== "ok" ? one.outcome : "–")),
  `${one.reasoning_tokens && one.count === "estimate" ? "≈ " : ""}${whole(one.reasoning_tokens)}`,
  seconds(one.duration * 1000),
  one.cost === null ? "–" : money(one.cost),
];

function list() {
  if (!listed.length) return html("div", { class: "empty", role: "status" }, html("h2", {}, "No requests to show"));
  const card = html("div", { class: "card" }, table(HEADINGS, listed.map(cellsOf), 6));
  card.querySelectorAll("tbody tr").forEach((row, at) => (row.onclick = () => explain(listed[at].id)));
  return card;
}

/** Shows the requests in `kept`, and the page that follows them. */
async function readAfter(kept) {
  reading?.abort();
  const { signal } = (reading = new AbortController());
  try {
    const page = await read(`v1/requests?${filters.query(kept.length ? { after: kept.at(-1).id } : { filters: 1 })}`, { signal });
    const goesOn = document.activeElement === older;
    filters.offer(page.filters ?? {});
    listed = [...kept, ...page.data];
    older.hidden = !page.has_more;
    redraw(recent, list());
    if (goesOn) recent.querySelectorAll("button")[kept.length]?.focus();
  } catch (error) {
    if (signal.aborted) return;
    if (error.cause === 401) clear();
    const problem = failure(`The requests could not be read. ${error.message}`);
    const shown = listed.length ? [list()] : [];
    redraw(recent, ...(kept.length ? [...shown, problem] : [problem, ...shown]));
  }
}

older.onclick = () => readAfter(listed);
byId("refresh-requests").onclick = () => readAfter([]);
byId("find-request").onsubmit = (event) => {
  event.preventDefault();
  explain(byId("request-id").value.trim());
};
addEventListener("keychange", () => {
  byId("request-id").value = "";
  clear();
});
