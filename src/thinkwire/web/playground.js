// The playground: sends each question down one lane or two, and lays out the turns.

import { byId, html, say } from "./dom.js";
import { watchEngine } from "./engine.js";
import { read } from "./gateway.js";
import { Lane } from "./lane.js";
import { Reply } from "./reply.js";

const [first, second] = [new Lane("First model"), new Lane("Second model")];
const prompt = byId("prompt");
// Aborts the turn in progress, if there is one.
let running = null;
// The page keeps to its foot as replies grow, until the user scrolls up.
let following = false;
let scrolled = 0;

const lanes = () => (byId("compare").checked ? [first, second] : [first]);

export function showPlayground() {
  watchEngine(listModels);
  listModels();
}

async function listModels() {
  try {
    const models = (await read("v1/models")).data.map((model) => model.id);
    for (const lane of [first, second]) lane.offer(models);
    say(byId("models-error"), models.length ? "" : "No model is on offer. `thinkwire doctor` checks the upstreams.");
  } catch (error) {
    say(byId("models-error"), `The models could not be listed. ${error.message}`);
  }
}

function setRunning(controller) {
  running = controller;
  if (document.activeElement.matches("#send, #stop, #examples *")) prompt.focus({ preventScroll: true });
  byId("stop").hidden = !running;
  byId("send").hidden = byId("compare").disabled = Boolean(running);
}

async function ask(question) {
  if (running || !question.trim()) return;
  const turn = new AbortController();
  const asked = lanes();
  const replies = asked.map((lane) => new Reply(lane.request(question)));
  setRunning(turn);
  watchEngine(listModels);
  prompt.value = "";
  byId("turns").append(
    html("p", { class: "question" }, question),
    html("div", { class: "columns" }, replies.map((reply) => reply.card)),
  );
  following = true;

  requestAnimationFrame(function frame() {
    if (running !== turn) return;
    for (const reply of replies) reply.draw();
    requestAnimationFrame(frame);
  });
  await Promise.all(replies.map((reply) => reply.run(turn.signal)));

  // "New chat" may have removed the turn meanwhile.
  if (replies[0].card.isConnected) asked.forEach((lane, at) => lane.remember(question, replies[at].answer));
  setRunning(null);
}

function arrange() {
  second.messages = [...first.messages];
  byId("lanes").replaceChildren(...lanes().map((lane) => lane.controls));
  byId("playground").classList.toggle("wide", byId("compare").checked);
}

addEventListener("scroll", () => {
  const atFoot = document.documentElement.scrollHeight - scrollY - innerHeight < 20;
  following = atFoot || (following && scrollY >= scrolled);
  scrolled = scrollY;
});
new ResizeObserver(() => {
  if (following && !byId("playground").hidden) scrollTo(0, document.documentElement.scrollHeight);
}).observe(byId("turns"));

byId("compare").onchange = arrange;
byId("stop").onclick = () => running.abort();
byId("new-chat").onclick = () => {
  running?.abort();
  for (const lane of [first, second]) lane.messages = [];
  byId("turns").replaceChildren();
  prompt.focus();
};
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  ask(prompt.value);
};
prompt.onkeydown = (event) => {
  if (event.key === "Escape") running?.abort();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  ask(prompt.value);
};
for (const example of byId("examples").children) example.onclick = () => ask(example.textContent);
arrange();
