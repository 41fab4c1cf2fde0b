// Asks for the user's key, and keeps it for as long as the tab is open.

import { byId, say } from "./dom.js";

const ITEM = "thinkwire-key";
// What comes with a key that was copied from a header or a command.
const WRAPPING = /^(?:-H\s*)?["']?(?:(?:authorization|x-api-key):\s*)?(?:bearer\s+)?|["']$/gi;
const [dialog, field] = [byId("key-dialog"), byId("key")];
let asking = null;

export const currentKey = () => sessionStorage.getItem(ITEM);

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey(reason, { refused = false } = {}) {
  asking ??= new Promise((resolve) => {
    const before = currentKey();
    dialog.onclose = () => {
      field.value = "";
      asking = null;
      // Each view then drops what the earlier key was shown.
      if (before && before !== currentKey()) dispatchEvent(new CustomEvent("keychange", { detail: { refused } }));
      resolve(dialog.returnValue === "use");
    };
    byId("key-reason").textContent = reason;
    say(byId("key-error"), "");
    byId("change-key").hidden = false;
    byId("forget-key").hidden = !currentKey();
    dialog.returnValue = "";
    dialog.showModal();
  });
  return asking;
}

/** Why the key cannot be used, if it cannot. */
async function faultOf(key) {
  if (!/^[!-~]+$/.test(key)) return "A key is one word of ASCII.";
  try {
    const response = await fetch("v1/models", { headers: { Authorization: `Bearer ${key}` } });
    return response.status === 401 ? (await response.json()).error.message : "";
  } catch {
    return "The gateway cannot be reached, so the key was not checked.";
  }
}

dialog.querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const [typed, turn] = [field.value, asking];
  const key = typed.trim().replace(WRAPPING, "");
  const fault = await faultOf(key);
  if (asking !== turn || field.value !== typed) return;
  say(byId("key-error"), fault);
  if (fault) return field.select();
  sessionStorage.setItem(ITEM, key);
  dialog.close("use");
};
byId("cancel-key").onclick = () => dialog.close();
// A new page holds nothing of what the key was shown.
byId("forget-key").onclick = () => {
  sessionStorage.clear();
  byId("prompt").value = "";
  location.reload();
};
