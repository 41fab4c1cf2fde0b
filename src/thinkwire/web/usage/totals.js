// The parts of the usage view that are not plots. Their figures are the gateway's, as in `thinkwire usage`.

import { html, table } from "../dom.js";
import { brief, money, percent, total, whole } from "../numbers.js";
import { nameOf, reasonOf, short, shortened } from "../words.js";
import { card } from "./plots.js";

const requests = (rows) => total(rows, "requests");
// A stranger has no valid key. Its request is counted, and is not in the other sums.
export const REFUSED = ["refused", "stranger"];
const LIMITS = { max_spend: "", max_monthly_spend: " this month", max_daily_spend: " today (UTC)" };
const HEADINGS = { model: "Model", key: "Key" };
const MAX_NAMED = 3;

const known = (value, format) => (value === null ? "–" : format(value));
const note = (text) => html("p", { class: "note" }, text);

function tile(name, value, remark, exact = value) {
  return html("div", { class: "card" }, html("dt", {}, name), html("dd", { title: exact }, value), html("dd", { class: "note" }, remark));
}

const tokenTile = (name, count, remark) => tile(name, brief(count), remark, whole(count));

function pricing({ requests: all, unpriced, unpriced_models: models, unknown_outcome: unknown }) {
  const more = models.length > MAX_NAMED ? ` and ${models.length - MAX_NAMED} more` : "";
  const named = models.slice(0, MAX_NAMED).map((model) => shortened(model)).join(", ");
  const remarks = [
    unpriced && `No price for ${whole(unpriced)} of ${whole(all)} requests: ${named}${more}`,
    unknown > 0 && `not known for ${whole(unknown)} from before an upgrade`,
  ];
  return remarks.filter(Boolean).join("; ");
}

function savedTile(stop) {
  const name = "Tokens saved by early stop";
  if (!stop) return tile(name, "–", "Not used");
  const probes = `probes cost ${whole(stop.probe_tokens)}`;
  if (stop.saved_tokens === null) return tile(name, "–", `Not measured; ${probes}`);
  const rest = stop.unmeasured ? `; not measured for ${whole(stop.unmeasured)} of ${whole(stop.stopped)} stops` : "";
  return tile(name, `≈ ${whole(stop.saved_tokens)}`, `Net; ${probes}${rest}`);
}

export function tiles(all) {
  const { reasoning_tokens: thinking, answer_tokens: answer, cost, thinking_cost: thinkingCost } = all;
  const share = (part) => (part ? `${percent(part / (thinking + answer))} of the output` : "");
  const outcomes = `${whole(all.errors)} failed, ${whole(all.cancelled)} cancelled, ${whole(all.truncated)} cut at the token limit`;
  const extra = all.repair_tokens ? `; their calls took ${whole(all.repair_tokens)} tokens` : "";
  return html(
    "dl",
    { class: "tiles", "data-key": "tiles" },
    tile("Requests", whole(all.requests), outcomes),
    tile("Replies repaired", whole(all.repaired), `Of ${whole(all.replies)}${extra}`),
    tile("Cost", known(cost, money), pricing(all) || (cost === null ? "" : "All priced")),
    tile("Cost of thinking", known(thinkingCost, money), cost ? `${percent(thinkingCost / cost)} of the cost` : ""),
    tokenTile("Prompt tokens", all.prompt_tokens, all.cached_share === null ? "" : `${percent(all.cached_share)} from the cache`),
    tokenTile("Thinking tokens", thinking, share(thinking)),
    tokenTile("Answer tokens", answer, share(answer)),
    savedTile(all.early_stop),
  );
}

export const advice = (lines) => (lines.length ? [card("What to change", lines.map(({ text }) => html("p", {}, text)))] : []);

export function replies(groups, field) {
  const lines = groups.map((row) => [
    short(nameOf(row, field)),
    ...[row.requests, row.errors, row.truncated, row.repaired].map(whole),
    known(row.cached_share, percent),
    row.cost === null && row.unpriced ? "no price" : known(row.cost, money),
  ]);
  const headings = [HEADINGS[field], "Requests", "Failed", "Cut", "Repaired", "Prompt cached", "Cost"];
  return lines.length ? [card(`Requests by ${field}`, table(headings, lines))] : [];
}

export function repairs(groups, field) {
  const lines = groups.flatMap((row) =>
    row.repairs.map((one) => [
      short(nameOf(row, field)),
      one.repair,
      `${whole(one.replies)} of ${whole(row.replies)}`,
      known(one.tokens, whole),
      known(one.cost, money),
    ]),
  );
  const method = note("Tokens and cost are those of the further calls that a repair made. The total cost includes them.");
  return lines.length ? [card("Repairs", table([HEADINGS[field], "Repair", "Replies", "Tokens", "Cost"], lines, 2), method)] : [];
}

/** The reasons for which requests had one of these `kinds` of outcome, the most common first. */
export function reasons(title, outcomes, kinds, field) {
  const groups = [...Map.groupBy(outcomes.filter((row) => kinds.includes(row.outcome)), reasonOf)];
  const lines = groups.sort(([, one], [, other]) => requests(other) - requests(one)).map(([reason, rows]) => {
    const names = [...new Set(rows.map((row) => nameOf(row, field)))];
    const whose = names.length > MAX_NAMED ? `${names.length} ${field}s` : names.map((name) => html("div", {}, short(name)));
    return [reason, whose, whole(requests(rows))];
  });
  return lines.length ? [card(title, table(["Reason", HEADINGS[field], "Requests"], lines, 2))] : [];
}

/** Among all keys, only those that have run out are news. */
export function blocks(blocked, key) {
  const lines = blocked
    .filter((one) => (key ? one.key === key : one.reason in LIMITS))
    .map(({ key: name, reason, spent, limit }) => {
      const why = reason in LIMITS ? `has spent ${money(spent)}${LIMITS[reason]}, and its limit is ${money(limit)}` : `is ${reason}`;
      return html("div", {}, `The key “${name}” is blocked: it ${why}.`);
    });
  return lines.length ? [html("div", { class: "error blocked" }, lines)] : [];
}

export function earlyStops(groups, field) {
  const estimate = (value, interval, format) =>
    value === null ? "–" : `≈ ${format(value)}${interval ? ` (${interval.map(format).join(" to ")})` : ""}`;
  const lines = groups.flatMap((row) => row.early_stop ?? []).map((row) => [
    short(nameOf(row, field)),
    `${whole(row.stopped)} of ${whole(row.requests)}`,
    whole(row.probe_tokens),
    estimate(row.saved_tokens, row.saved_interval, whole),
    estimate(row.changed_share, row.changed_interval, percent),
    `${whole(row.samples)} of ${whole(row.holdouts)}`,
  ]);
  const headings = [HEADINGS[field], "Stopped", "Probe tokens", "Tokens saved, net", "Answers changed", "Holdouts settled"];
  const method =
    "Savings are estimated from holdouts, which are probed and not stopped, with 95% intervals. " +
    "Without a holdout that settled, none is claimed. `early_stop_holdout` in the config sets their share.";
  return lines.length ? [card("Early stop", table(headings, lines), note(method))] : [];
}
