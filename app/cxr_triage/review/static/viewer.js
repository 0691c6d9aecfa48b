// The reading session: opening a case, keeping its claim, the verdict, and on to the next.

import { api } from "/static/web/api.js";
import { element, fill } from "/static/web/dom.js";
import { button, current, imageActions, imageKey, showImages, toggleComparison } from "./lightbox.js";
import { showPanel } from "./panel.js";
import { loadPixels } from "./pixels.js";
import { clearSimilar, compareNextSimilar, findSimilar, showSimilar } from "./similar.js";
import * as say from "./wording.js";

const CLAIM_MS = 1000 * document.querySelector('meta[name="claim-seconds"]').content;
const HOLD_EVERY_MS = Math.min(10_000, CLAIM_MS / 3);
// Nobody reads a radiograph faster: keys that come sooner were meant for the case before.
const GLANCE_MS = 700;

const $ = (id) => document.getElementById(id);
const form = $("verdict");
const fields = form.elements;

let shown = null;
let lastSaved = null;
let busy = false;
let lastHeld = Date.now();
let lastInput = 0;
let holding = null;
let typingTimer;
const skipped = new Set();

const myReview = () => shown.reviews.findLast((review) => review.mine && review.standing);
const advances = () => Boolean(shown.waiting) && !shown.waiting.asked_by_me;
const post = (path, json, signal) => api(`/reading/${path}`, { json: { skip: [...skipped].slice(-1000), ...json }, signal });
const release = (id) => api(`/reading/cases/${id}/release`, { method: "POST", keepalive: true }).catch(() => {});

function warn(message, action, name) {
  fill($("problem"), message, action && element("button", { type: "button", class: "small", "data-action": action }, name));
}

function showNoCase(title, advice) {
  showCase(null);
  fill($("no-case").querySelector("h1"), title);
  fill($("no-case").querySelector("p"), advice);
  $("no-case").querySelector("a").focus();
}

/** `keepDraft` leaves what the reader has chosen and typed, when the same case is loaded again. */
function showCase(next, { keepDraft = false } = {}) {
  if (shown && shown.id !== next?.id) release(shown.id);
  shown = next;
  $("reading").hidden = !next;
  $("no-case").hidden = Boolean(next);
  clearSimilar();
  showImages(next).then(() => {
    prefetch();
    // Once the radiograph is on screen, so that they never hold it up.
    if (shown === next) showSimilar(next);
  });
  if (!next) return;
  history.replaceState(null, "", `/cases/${next.id}`);
  showPanel(next);
  button("blind").ariaPressed = next.blind_mode;
  const mine = myReview();
  fill($("verdict-title"), !mine ? "Your verdict" : advances() ? "Confirm or amend your verdict" : "Amend your verdict");
  fill($("save").firstChild, advances() ? "Save and next" : mine ? "Save amendment" : "Save");
  warn(next.claimed_by && `${next.claimed_by} is reading this case.`, next.claimed_by && "takeOver", "Take over");
  const { label = null, note = null, follow_up = null, second_opinion = false } = mine ?? {};
  const stored = { label, note, follow_up, second_opinion };
  if (!keepDraft || !hasDraft()) writeForm(stored);
  form.dataset.clean = JSON.stringify({ ...stored, note: note?.trim() || null });
  if (keepDraft) return;
  if (next.draft) fields.note.value = next.draft;
  if (next.draft && !next.claimed_by) warn("Your note is back, and not yet saved.");
  document.querySelector(".details").scrollTop = 0;
  current.root.focus({ focusVisible: false });
}

function showNext(next) {
  if (next) return showCase(next);
  const rest = skipped.size ? "Any that remain are ones you skipped, or are for other readers." : "Any that remain are for other readers.";
  showNoCase("No more cases for you", `${rest} New ones appear on the worklist as they arrive.`);
}

function prefetch() {
  if (shown?.next_id) loadPixels(shown.next_id);
}

function readForm() {
  const data = new FormData(form);
  return {
    label: data.get("label"),
    note: data.get("note").trim() || null,
    follow_up: data.get("follow_up"),
    second_opinion: data.has("second_opinion"),
  };
}

function writeForm({ label, note, follow_up, second_opinion }) {
  for (const choice of fields.label) choice.checked = choice.value === label;
  for (const box of fields.follow_up) box.checked = box.value === follow_up;
  fields.second_opinion.checked = second_opinion;
  fields.note.value = note ?? "";
}

const hasDraft = () => form.checkVisibility() && JSON.stringify(readForm()) !== form.dataset.clean;
const mayLeave = () => !hasDraft() || confirm("Your verdict is not saved. Leave this case anyway?");

/** One step at a time, so that a second key press cannot land on the next patient. */
async function step(work) {
  if (busy) return;
  busy = true;
  try {
    await holding; // Or it could claim a case, and keep its draft, after the reader has left.
    await work();
  } catch (error) {
    if (!error.code) throw error;
    if (shown) warn(error.message);
    else showNoCase("This case did not open", error.message);
  } finally {
    busy = false;
  }
}

async function reopen(options) {
  showCase(await post(`cases/${shown.id}/open`, options), { keepDraft: true });
}

async function reopenChanged() {
  await reopen();
  // The answer to a save can be lost on its way back.
  if (myReview() && !hasDraft()) return warn("Your verdict is saved. Press N for the next case.");
  warn("This case was reviewed while you read it. Nothing of yours is lost: save again if you still want to add it.");
}

async function save(pressedAt) {
  const review = readForm();
  const mine = myReview();
  if (!review.label) return warn("Choose a verdict first: keys 1 to 5.");
  const onScreen = current.root.dataset.shown === shown.id;
  if (onScreen ? pressedAt - current.loadedAt < GLANCE_MS : !(current.failed && review.label === "unreadable")) {
    writeForm({ ...review, label: mine?.label });
    if (onScreen) return warn("Not saved: this radiograph has only just appeared. Read it, and choose again.");
    return warn("Wait for the radiograph. If it does not load, skip the case or mark it unreadable.");
  }
  if (!hasDraft() && !advances()) return warn("Nothing has changed since your verdict.");
  let answer;
  try {
    const verdict = { review: { ...review, amends: mine?.id }, revision: shown.revision, advance: advances() };
    answer = await post(`cases/${shown.id}/verdict`, verdict);
  } catch (error) {
    if (error.code === "case_changed") return reopenChanged();
    if (error.code === "case_claimed") return warn(error.message, "takeOver", "Take over");
    throw error;
  }
  const { saved } = answer;
  lastSaved = saved.id;
  shown = null; // The verdict has released it.
  showNext(answer.case);
  fill(
    $("saved"),
    element("span", { class: "truncate" }, `Saved for ${say.nameOf(saved)}`),
    say.labelBadge(review.label),
    element("span", { class: "muted" }, `Model · ${say.spellResult(saved.result)}`),
    element("button", { class: "quiet small", "data-action": "amend", "aria-keyshortcuts": "U" }, "Amend", element("kbd", { "aria-hidden": "true" }, "U")),
  );
}

/** The claim is renewed only while someone is at the screen, so one left open lapses. */
async function hold() {
  if (!shown || busy || lastInput < lastHeld) return;
  lastHeld = Date.now();
  const before = shown;
  const draft = hasDraft() ? readForm().note : null;
  holding = post(`cases/${before.id}/hold`, { draft }, AbortSignal.timeout(3000)).catch(() => null);
  const held = await holding; // Saving would tell of a fault.
  if (!held || shown !== before) return;
  if (held.revision !== shown.revision) return step(reopenChanged);
  if (held.claimed_by !== shown.claimed_by || held.blind_mode !== shown.blind_mode) return step(reopen);
  if (held.next_id !== shown.next_id) {
    shown.next_id = held.next_id;
    prefetch();
  }
}

const actions = {
  ...imageActions,
  example: compareNextSimilar,
  help: () => $("help").showModal(),
  takeOver: () => step(() => reopen({ take_over: true })),
  amend: () => mayLeave() && step(async () => showCase(await post(`cases/${lastSaved}/open`))),
  skip: () =>
    mayLeave() &&
    step(async () => {
      // A case that was only looked up, or already read, is not being passed over.
      if (shown.waiting) skipped.add(shown.id);
      showNext(await post("next"));
    }),
  blind: () =>
    step(async () => {
      await api("/reading/blind-mode", { json: { on: !shown.blind_mode } });
      await reopen();
    }),
};

function findKeyAction(event) {
  const { target } = event;
  if (target === fields.note) {
    if (event.key === "Escape") return () => current.root.focus();
    return event.key === "Enter" && (event.ctrlKey || event.metaKey) && (() => form.requestSubmit());
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return null;
  // By position, since on some keyboards the digits need Shift; but there "-" is on one of them.
  const key = (event.key !== "-" && event.code.match(/^Digit(\d)$/)?.[1]) || event.key.toUpperCase();
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (key === "Q") return () => location.assign("/worklist");
  if (!shown && key !== "U") return null;
  if (control) {
    return () => {
      if (event.repeat || busy) return;
      control.click();
      // So that Enter saves, and does not press whichever button was clicked last.
      if (form.contains(control) && target.matches("button, a")) current.root.focus({ focusVisible: false });
    };
  }
  if (key === "M") return () => fields.note.focus();
  if (key === "ENTER") return !target.matches("button, a") && (() => event.repeat || form.requestSubmit());
  const ownsArrows = key.startsWith("ARROW") && target.matches("input, .details");
  return !ownsArrows && imageKey(event);
}

document.addEventListener("keydown", (event) => {
  const action = !document.querySelector("dialog[open]") && findKeyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});
document.addEventListener("click", ({ target, detail }) => {
  const { action, prior } = target.closest("[data-action], [data-prior]")?.dataset ?? {};
  if (!action && !prior) return;
  // After a mouse click, the keys should still reach the image and the verdict.
  if (detail) (document.querySelector(".pane.active") ?? current.root).focus({ focusVisible: false });
  if (prior) toggleComparison(shown.priors.find(({ id }) => id === prior) ?? findSimilar(prior));
  else actions[action]();
});
form.addEventListener("change", ({ target }) => {
  // A review holds one follow-up.
  if (target.name === "follow_up") for (const box of fields.follow_up) box.checked &&= box === target;
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  step(() => save(event.timeStamp));
});
fields.note.addEventListener("input", () => {
  lastInput = Date.now(); // Dictation presses no key.
  clearTimeout(typingTimer);
  typingTimer = setTimeout(hold, 1000);
});
for (const type of ["keydown", "pointermove", "wheel"]) {
  addEventListener(type, () => (lastInput = Date.now()), { passive: true });
}
addEventListener("beforeunload", (event) => hasDraft() && event.preventDefault());
addEventListener("pagehide", () => shown && release(shown.id));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
setInterval(hold, HOLD_EVERY_MS);

fill($("saved"), element("span", { class: "hint" }, "Press 1 to 5, then Enter. Press ? for every key."));
const caseId = location.pathname.split("/").at(-1);
step(async () => showNext(await post(caseId === "next" ? "next" : `cases/${caseId}/open`)));
