// A dialog with what happened to one request, as `thinkwire explain` tells it.

import { byId, failure, html, loading } from "../dom.js";
import { read } from "../gateway.js";
import { money, utc, whole } from "../numbers.js";
import { countedBy, endedBy, reasonOf } from "../words.js";

const TOKENS = ["prompt", "completion", "reasoning", "probe"];
// What a request has unless it says otherwise.
const USUAL = { tools: 0, choices: 1, json: false, repair: true, exclude: false, native: false };
const WITHHELD = {
  not_yours: "Its text or its error's message, which only its own key sees here. `thinkwire explain` shows them.",
  other_secret: "Its text or its error's message, which was encrypted with another secret.",
};
// The ledger has a request within a second of its end.
const LAG_MS = 1200;
const dialog = byId("explanation");
let reading = null;

export function outcomeOf(one) {
  if (one.outcome === "error") return reasonOf(one);
  return one.outcome === "ok" && one.truncated ? "Cut at the token limit (length)" : one.outcome;
}

const listed = (...parts) => parts.flat().filter(Boolean).join(", ");
const exactly = (seconds) => `${seconds.toFixed(3)} s`;
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));
const settings = (fields, usual = USUAL) =>
  Object.entries(fields ?? {})
    .filter(([name, value]) => value !== null && value !== usual[name] && String(value))
    .map(([name, value]) => `${name}=${[value].flat().join(" ")}`);

function* rowsOf(one) {
  yield ["Request", one.id];
  yield ["Reply", one.reply_id];
  yield ["Client's id", one.client_request_id];
  yield ["Trace", one.traceparent?.slice(3, 35)];
  yield ["Time", `${utc(one.time)} UTC`];
  yield ["Key", one.key];
  yield ["User", one.end_user];
  yield ["Outcome", outcomeOf(one)];
  yield ["Why", one.message];
  yield ["Not shown", WITHHELD[one.withheld]];
  yield ["Asked", listed(one.requested, one.api, one.stream && "streamed", settings(one.asked))];
  yield ["Applied", listed(one.model, one.dialect && `dialect ${one.dialect}`, settings(one.applied, { ...USUAL, break_loops: false }))];
  yield ["Adapted", one.adapted];
  for (const [at, call] of one.attempts.entries()) {
    const purpose = call.purpose === "reply" ? "" : ` for the ${call.purpose}`;
    const when = `from ${exactly(call.start)} for ${exactly(call.seconds)}`;
    const place = call.replica ? `${call.model} at ${call.replica}` : call.model;
    yield [`Attempt ${at + 1}`, `${place}${purpose}, ${when}: ${outcomeOf(call)}`];
  }
  yield ["Repaired", one.repaired];
  for (const [repair, { tokens, cost }] of Object.entries(one.repair_costs)) {
    yield ["Further calls", `${whole(tokens)} tokens for ${repair}${cost === null ? "" : `, at a cost of ${money(cost)}`}`];
  }
  yield ["Thinking", listed(one.thinking_ended && `ended by ${endedBy(one.thinking_ended)}`, one.count && countedBy(one.count))];
  yield ["Early stop", one.early_stop];
  yield ["Tokens", listed(TOKENS.map((kind) => one[`${kind}_tokens`] && `${whole(one[`${kind}_tokens`])} ${kind}`))];
  if (one.billed_prompt_tokens !== one.prompt_tokens || one.billed_completion_tokens !== one.completion_tokens) {
    yield ["Billed", `${whole(one.billed_prompt_tokens)} prompt, ${whole(one.billed_completion_tokens)} completion`];
  }
  yield ["Cached", one.cached_tokens && `${whole(one.cached_tokens)} of ${whole(one.billed_prompt_tokens)} prompt tokens`];
  yield ["Cost", one.cost !== null && `${money(one.cost)}, of which thinking ${money(one.thinking_cost ?? 0)}`];
  const times = Object.entries({ "first token": one.first_token, "first answer": one.first_answer, end: one.duration });
  yield ["Timings", listed(times.map(([name, at]) => at !== null && `${name} ${exactly(at)}`))];
  yield ["Same id", listed(one.others)];
  for (const { role, content, ...rest } of one.text?.messages ?? []) {
    yield ["Message", `${role}: ${asText(Object.keys(rest).length ? { content, ...rest } : content)}`];
  }
  for (const choice of one.text?.choices ?? []) {
    for (const [part, said] of Object.entries(choice)) yield [`Its ${part}`, said.length && asText(said)];
  }
}

export async function explain(id, { justEnded = false } = {}) {
  reading?.abort();
  const { signal } = (reading = new AbortController());
  const body = dialog.lastElementChild;
  body.replaceChildren(loading());
  dialog.showModal();
  try {
    const rows = [...rowsOf(await read(`v1/requests/${encodeURIComponent(id)}`, { signal }))].filter(([, value]) => value);
    body.replaceChildren(html("dl", {}, rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));
  } catch (error) {
    if (justEnded && error.cause === 404) setTimeout(() => signal.aborted || explain(id), LAG_MS);
    else if (!signal.aborted) body.replaceChildren(failure(error.message));
  }
}

dialog.onclose = () => {
  if (dialog.open) return;
  reading.abort();
  dialog.lastElementChild.replaceChildren();
};
