// The gateway's codes and names, in words.

import { html } from "./dom.js";

const MAX_NAME = 36;

export const ENDINGS = new Map([
  ["model", "the model"],
  ["budget", "the budget"],
  ["settled", "early stop"],
  ["time", "the time limit"],
  ["reserve", "the answer reserve"],
  ["loop", "loop detection"],
  ["request", "Answer now"],
  ["length", "max_tokens"],
  ["cancelled", "cancelling"],
  ["error", "an error"],
]);

const COUNTS = new Map([
  ["upstream", "counted by the provider"],
  ["token_ids", "counted exactly, by token ids"],
  ["stream", "counted exactly, as it streamed"],
  ["tokenizer", "counted again from its text"],
  ["estimate", "its count is an estimate"],
]);

const ERRORS = new Map([
  ["invalid_api_key", "No key, or an unknown one"],
  ["key_revoked", "The key was revoked"],
  ["key_expired", "The key has expired"],
  ["insufficient_quota", "The spending limit was reached"],
  ["model_not_allowed", "The key may not use the model"],
  ["model_not_found", "No such model"],
  ["rate_limit_exceeded", "Over a rate limit"],
  ["request_too_large", "The request was too large"],
  ["invalid_json", "The body was not JSON"],
  ["invalid_value", "A field was not valid"],
  ["upstream_unreachable", "The upstream could not be reached"],
  ["upstream_timeout", "The upstream went silent"],
  ["upstream_cut", "The upstream broke off"],
  ["upstream_invalid_reply", "The upstream's reply was not the API's"],
  ["upstream_busy", "The upstream is at its max_requests"],
  ["invalid_output", "The reply was invalid, and could not be corrected"],
  ["no_answer", "No answer came after the thinking"],
  // The kinds of failure in an error that an upstream sent.
  ["upstream_context_overflow", "The prompt was too long for the model"],
  ["upstream_limit_too_high", "The upstream refused max_tokens"],
  ["upstream_field_refused", "The upstream refused a field"],
  ["upstream_history_refused", "The upstream refused the messages, tools or format"],
  ["upstream_thinking_refused", "The upstream refused earlier thinking"],
  ["upstream_parser_failed", "The upstream's tool parser failed"],
  ["upstream_credentials", "The upstream refused the gateway's key or account"],
  ["upstream_rate_limit", "Over the upstream's rate limit"],
  ["upstream_transient", "The upstream failed"],
  ["upstream_fatal", "The upstream refused the request"],
]);

/** `failure` is set if the error is an upstream's, whose own code could pass for the gateway's. */
export function reasonOf({ status, error, failure }) {
  const code = failure && !error.startsWith("upstream_") ? `upstream_${failure}` : error;
  return `${ERRORS.get(code) ?? code} (${status})`;
}

export const NO_KEY = "(no key)";
export const nameOf = (row, field) => row[field] || `(no ${field})`;

/** Names that are alike differ at either end, so the middle goes. */
export function shortened(name, most = MAX_NAME) {
  const letters = [...name];
  const head = Math.floor(most / 3);
  return letters.length <= most ? name : [...letters.slice(0, head), "…", ...letters.slice(head + 1 - most)].join("");
}

export const short = (name) => html("span", { title: name }, shortened(name));
export const endedBy = (ending) => ENDINGS.get(ending) ?? ending;
export const countedBy = (source) => COUNTS.get(source) ?? source;
