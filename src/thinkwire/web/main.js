// Starts the page: which view is shown, and in which colours.

import { byId } from "./dom.js";
import { askForKey, currentKey } from "./key.js";
import { showPlayground } from "./playground/playground.js";
import { showRequests } from "./requests/requests.js";
import { showUsage } from "./usage/usage.js";

const VIEWS = { playground: showPlayground, usage: showUsage, requests: showRequests };
const THEME = "thinkwire-theme";
const root = document.documentElement;

function showView() {
  const current = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "playground";
  for (const name of Object.keys(VIEWS)) {
    byId(name).hidden = name !== current;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  VIEWS[current]();
}

byId("theme").onclick = () => {
  const dark = root.style.colorScheme === "dark";
  const followsDarkSystem = !root.style.colorScheme && matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = dark || followsDarkSystem ? "light" : "dark";
  localStorage.setItem(THEME, root.style.colorScheme);
};
byId("change-key").onclick = () => askForKey("Enter the key to use from now on.").then((given) => given && showView());
byId("change-key").hidden = !currentKey();
root.style.colorScheme = localStorage.getItem(THEME) ?? "";
addEventListener("keychange", ({ detail }) => {
  // A question that was waiting for a valid key goes on, with its conversation.
  if (!detail.refused || byId("stop").disabled) byId("new-chat").click();
  showView();
});
addEventListener("hashchange", showView);
// Until then, going to the address's fragment would take the focus away again.
addEventListener("load", showView);
