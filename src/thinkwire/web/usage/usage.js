// The usage view: reads the ledger's figures for a period, and shows them.

import { byId, failure, html, loading } from "../dom.js";
import { Filters } from "../filters.js";
import { read } from "../gateway.js";
import { utc } from "../numbers.js";
import { redraw } from "../redraw.js";
import { fills } from "./plots.js";
import { plots } from "./report.js";
import { REFUSED, advice, blocks, earlyStops, reasons, repairs, replies, tiles } from "./totals.js";

const REFRESH_SECONDS = 15;
const CONTROLS = { days: byId("days"), by: byId("group"), model: byId("only-model"), key: byId("only-key") };
const filters = new Filters("usage", CONTROLS, showUsage);
const [report, scope] = [byId("report"), byId("usage-scope")];
// The figures on the screen, as JSON.
let shown = null;
let reading = null;
let timer = null;

/** Nothing stays on the screen that may be another period's, or another key's. */
function clear(...instead) {
  clearTimeout(timer);
  reading?.abort();
  shown = scope.textContent = "";
  report.replaceChildren(...instead);
}

export function showUsage() {
  clear(loading());
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  reading?.abort();
  const { signal } = (reading = new AbortController());
  try {
    take(await read(`v1/usage?${filters.query()}`, { signal }));
  } catch (error) {
    if (signal.aborted) return;
    const problem = failure(`The usage could not be read. ${error.message}`);
    if (error.cause === 401) return clear(problem);
    if (shown) scope.replaceChildren(scope.firstChild, problem);
    else report.replaceChildren(problem);
  }
  timer = setTimeout(refreshIfSeen, REFRESH_SECONDS * 1000);
}

function refreshIfSeen() {
  if (!document.hidden && !byId("usage").hidden && !byId("key-dialog").open) refresh();
}

function take(usage) {
  const key = usage.all_keys ? CONTROLS.key.value : usage.key;
  const whose = key ? `The usage of the key “${key}”` : "Everyone's usage";
  const admin = usage.all_keys && usage.key ? `, as the admin “${usage.key}” sees it` : "";
  const when = `Read at ${utc(Date.now() / 1000).slice(11)} UTC, and again every ${REFRESH_SECONDS} s`;
  scope.textContent = `${whose}${admin}, since ${usage.since}. ${when}.`;
  filters.offer(usage.filters);
  if (shown === (shown = JSON.stringify(usage))) return;
  redraw(report, ...blocks(usage.blocked, key), ...(usage.rows.length || usage.outcomes.length ? parts(usage) : [empty()]));
}

function empty() {
  return html(
    "div",
    { class: "empty" },
    html("h2", {}, "No requests to show"),
    html("p", {}, "Widen the period or the filters, or ", html("a", { href: "#playground" }, "ask something"), "."),
  );
}

function parts(usage) {
  const field = CONTROLS.by.value;
  const figures = plots(usage, field);
  figures.append(...reasons("Refusals", usage.outcomes, REFUSED, "key"), ...reasons("Failures", usage.outcomes, ["error"], field));
  const tables = [replies, repairs].flatMap((card) => card(usage.groups, field));
  return [tiles(usage.total), ...advice(usage.advice), ...tables, figures, ...earlyStops(usage.groups, field)];
}

byId("usage").append(fills());
byId("refresh").onclick = refresh;
document.addEventListener("visibilitychange", refreshIfSeen);
addEventListener("keychange", () => clear());
