// Calls the gateway that served this page. A failure is an Error whose message is fit to show, and whose
// cause is the HTTP status.

import { askForKey, currentKey } from "./key.js";

const wordsOf = ({ message, upstream, note }) => (upstream && note ? `${note} It says: ${message}` : message);

/** Makes a GET, or a POST if there is a body. The gateway's own 401 asks for a key, and then tries again. */
export async function call(path, { body, headers = {}, signal } = {}) {
  for (;;) {
    const key = currentKey();
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: {
        ...headers,
        ...(body && { "Content-Type": "application/json" }),
        ...(key && { Authorization: `Bearer ${key}` }),
      },
      signal,
    }).catch(() => {
      throw new Error("The gateway cannot be reached. Is thinkwire still running?");
    });
    if (response.ok) return response;

    const reply = await response.json().catch(() => null);
    const message = reply?.error ? wordsOf(reply.error) : "The request failed.";
    // An upstream's 401 is about the gateway's key there, which no key of the user's can replace.
    const keyRefused = response.status === 401 && !reply?.error?.upstream;
    if (keyRefused && (await askForKey(key ? message : "Paste yours to go on.", { refused: true }))) continue;
    const wait = response.headers.get("Retry-After");
    const error = new Error(`${message} (HTTP ${response.status}${wait ? `, Retry-After: ${wait}` : ""})`, { cause: response.status });
    throw Object.assign(error, { requestId: response.headers.get("x-request-id") });
  }
}

export const read = async (path, options) => (await call(path, options)).json();

/** Yields the chunks of a chat stream. The gateway writes each event's data on one line. */
export async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let finished = false;
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done && finished) return;
    if (done) throw new Error("The connection was lost before the reply ended.");
    const lines = value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") finished = true;
      if (finished || !line.startsWith("data: ")) continue;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(wordsOf(chunk.error));
      yield chunk;
    }
  }
}
