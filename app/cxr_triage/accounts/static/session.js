// Only a person's input keeps a session alive. When it ends, the page and its patients are left.

import { api, csrfToken } from "/static/web/api.js";
import { element } from "/static/web/dom.js";

const REPORT_MS = 15_000;
const CHECK_MS = 60_000;
const IDLE_WARNING_MS = 45_000;
const END_WARNING_MS = 120_000;

const warning = element("p", { class: "alert warning session-warning", role: "alert", popover: "manual" });
document.head.append(element("link", { rel: "stylesheet", href: "/static/accounts/session.css" }));

let idleAt = Infinity;
let endAt = Infinity;
let reportedAt = 0;
let checkedAt = 0;

function warn(text) {
  if (!text) {
    warning.remove();
  } else if (!warning.isConnected || warning.textContent !== text) {
    warning.textContent = text;
    document.body.append(warning);
    warning.showPopover();
  }
}

function currentWarning() {
  if (endAt - Date.now() < END_WARNING_MS) {
    return "Your session ends in under two minutes. Finish this step, then sign in again.";
  }
  // Any key would do, but in the viewer most of them mean something.
  return idleAt - Date.now() < IDLE_WARNING_MS && "You are about to be signed out. Press Shift to stay.";
}

// Another tab may have kept the session alive, so the service has the last word.
async function check() {
  checkedAt = Date.now();
  try {
    const left = await api("/session", { signal: AbortSignal.timeout(5_000) });
    idleAt = Date.now() + left.idle * 1000;
    endAt = Date.now() + left.end * 1000;
  } catch (error) {
    // On a 401, `api` is already on its way to the sign-in page.
    if (error.status !== 401 && Date.now() >= Math.min(idleAt, endAt)) {
      document.body.replaceChildren();
      location.assign(`/sign-in?next=${encodeURIComponent(location.pathname)}`);
      return;
    }
  }
  warn(currentWarning());
}

/** Also for a page that is finishing something a person began, such as a long upload. */
export async function noteActivity() {
  if (Date.now() - reportedAt < REPORT_MS) return;
  reportedAt = Date.now();
  // Not through `api`: its 401 would interrupt the very click that signs out.
  const headers = { "X-CSRF-Token": csrfToken };
  await fetch("/session/activity", { method: "POST", headers, keepalive: true }).catch(() => {});
  checkedAt = 0;
}

for (const type of ["keydown", "pointerdown", "wheel", "drop"]) {
  addEventListener(type, (event) => event.isTrusted && noteActivity(), { capture: true, passive: true });
}
setInterval(() => {
  if (Date.now() - checkedAt >= (currentWarning() ? 5_000 : CHECK_MS)) check();
}, 1_000);
// The Back button can bring a page out of memory, after its session has ended.
addEventListener("pageshow", (event) => event.persisted && check());
