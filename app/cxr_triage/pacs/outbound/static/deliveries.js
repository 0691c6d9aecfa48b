// The deliveries page: how each destination is doing, and what to do about what is stuck.

import { api } from "/static/web/api.js";
import { element, fill } from "/static/web/dom.js";

const REFRESH_MS = 5000;
const KINDS = { cstore: "C-STORE", stow: "STOW-RS", fhir: "FHIR", hl7: "HL7 v2", webhook: "Webhook" };
const TONES = { sent: "good", waiting: "info", held: "warning", failed: "danger" };
const QUESTIONS = {
  release: {
    title: "Send this result anyway?",
    text: "It will be filed under the patient that the image names, and cannot be called back. " +
      "Open the case and check the patient first.",
    yes: "Send it",
  },
  dismiss: {
    title: "Give up on this delivery?",
    text: "The destination will never get this version of the result. A later verdict is still sent.",
    yes: "Dismiss it",
  },
};

const byId = (id) => document.getElementById(id);
const clock = new Intl.DateTimeFormat(undefined, {
  day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});
const time = (instant) => element("time", { datetime: instant }, clock.format(new Date(instant)));
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const badge = (tone, text) => element("span", { class: `badge ${tone ?? ""}` }, text);

let view = byId("views").firstElementChild;
let cursors = []; // One for each page that is newer than this one.
let next = null;
let shown = "";
let latest = 0;
let standing = ""; // The summary that the list was fetched under.

function button(text, label, path, question) {
  const node = element("button", { class: "small", id: path, "aria-label": label }, text);
  node.addEventListener("click", () => act(label, path, question));
  return node;
}

function drawDestination(each) {
  const stuck = each.failed + each.waiting;
  const counts = ["waiting", "failed", "held"].filter((state) => each[state]);
  const health = each.outage ? badge("danger", "Down")
    : each.failed + each.held ? badge("warning", "Needs attention")
    : each.last_sent_at ? badge("good", "Up to date")
    : badge(null, "Nothing sent");
  const summary = counts.length ? [counts.map((s) => `${each[s].toLocaleString()} ${s}`).join(", ")]
    : each.last_sent_at ? ["Last sent ", time(each.last_sent_at)] : [];
  return element("article", { class: "card" },
    element("div", { class: "page-header" }, element("h2", {}, each.name),
      each.waiting && !each.outage && !(each.failed + each.held) ? badge("info", "Sending") : health),
    element("p", { class: "hint" },
      each.kind ? `${KINDS[each.kind]} · ${each.address}` : "Put it back in the peers file to send these."),
    element("div", { class: "page-header" }, element("span", { class: "muted" }, summary),
      stuck > 0 && each.kind &&
        button("Retry all", `Retry all for ${each.name}`, `/api/v1/destinations/${each.name}/retry`)));
}

function drawOutage({ name, outage }) {
  return element("p", { class: "alert danger" },
    element("strong", {}, name, " has been down since ", time(outage.down_since), ". "),
    outage.message, " Its results are kept, and go when it is back.");
}

function describe(each, outage) {
  if (each.state === "sent") return ["Accepted ", time(each.sent_at)];
  if (each.state === "superseded") return ["A later version took its place."];
  if (each.state !== "waiting") return [each.message];
  const due = [each.due_at, outage?.retry_at].filter(Boolean).map((at) => new Date(at));
  const at = new Date(Math.max(...due));
  const why = each.message ?? (outage ? "The destination is down." : "");
  return at > Date.now() ? [why, " Next try ", time(at.toISOString()), "."] : [why || "In the queue."];
}

function drawDelivery(each, outage) {
  const short = each.case_id.slice(0, 8);
  const action = (text, verb) => button(text, `${text}: case ${short} to ${each.destination}`,
    `/api/v1/deliveries/${each.id}/${verb}`, QUESTIONS[verb]);
  const cell = (...children) => element("td", {}, ...children);
  return element("tr", {},
    cell(time(each.created_at)),
    cell(each.destination),
    cell(element("a", { href: `/cases/${each.case_id}`, id: `case-${each.id}` }, element("code", {}, short))),
    cell(capital(each.status), element("span", { class: "muted" }, ` v${each.version}`)),
    cell(badge(TONES[each.state], capital(each.state))),
    element("td", { class: "detail" }, describe(each, outage),
      each.answer && element("p", { class: "hint" }, "It said: ", element("code", {}, each.answer))),
    cell(element("div", { class: "row" },
      ["failed", "waiting"].includes(each.state) && action("Retry", "retry"),
      each.releasable && action("Send anyway", "release"),
      ["failed", "held"].includes(each.state) && action("Dismiss", "dismiss"))));
}

function draw(destinations, page) {
  const focused = document.activeElement;
  const outages = new Map(destinations.map((each) => [each.name, each.outage]));
  byId("unconfigured").hidden = destinations.length > 0;
  byId("configured").hidden = destinations.length === 0;
  fill(byId("outages"), destinations.filter((each) => each.outage).map(drawOutage));
  fill(byId("destinations"), destinations.map(drawDestination));
  const known = [...byId("destination").options].map((option) => option.value);
  byId("destination").append(
    ...[...outages.keys()].filter((name) => !known.includes(name)).map((name) => new Option(name)));
  fill(byId("rows"), page.items.map((each) => drawDelivery(each, outages.get(each.destination))));
  fill(byId("empty"), element("h2", {}, view.dataset.empty), element("p", {}, view.dataset.hint));
  byId("empty").hidden = page.items.length > 0;
  byId("table").hidden = page.items.length === 0;
  next = page.next;
  byId("pager").hidden = !next && !cursors.length;
  byId("newer").disabled = !cursors.length;
  byId("older").disabled = !next;
  // Someone at the keyboard keeps their place when the rows are redrawn.
  if (!focused.isConnected) (byId(focused.id) ?? byId("list")).focus({ preventScroll: true });
}

async function refresh({ onlyIfChanged = false } = {}) {
  const mine = ++latest;
  const query = new URLSearchParams(view.dataset.states.split(" ").filter(Boolean).map((s) => ["state", s]));
  if (byId("destination").value) query.set("destination", byId("destination").value);
  if (cursors.length) query.set("cursor", cursors.at(-1));
  try {
    const destinations = (await api("/api/v1/destinations")).items;
    const summary = JSON.stringify([destinations, `${query}`]);
    // Listing adds to the audit trail, which a page left open should not fill.
    if (onlyIfChanged && summary === standing) return;
    const page = await api(`/api/v1/deliveries?${query}`);
    if (mine !== latest) return;
    standing = summary;
    fill(byId("problem"));
    const content = summary + JSON.stringify(page);
    if (content !== shown) draw(destinations, page);
    shown = content;
  } catch (error) {
    standing = "";
    fill(byId("problem"), error.message);
  }
}

function ask({ title, text, yes }) {
  const dialog = byId("confirm");
  fill(byId("confirm-title"), title);
  fill(byId("confirm-text"), text);
  fill(byId("confirm-yes"), yes);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

async function act(label, path, question) {
  if (question && !(await ask(question))) return;
  let problem;
  try {
    const answer = await api(path, { method: "POST" });
    const outcome = answer.state ? `now ${answer.state}` : `${answer.retried} queued`;
    fill(byId("outcome"), `${label}, ${outcome}.`);
  } catch (error) {
    problem = error.message;
  }
  await refresh();
  if (problem) fill(byId("problem"), problem);
}

function turnTo(pages) {
  cursors = pages;
  refresh();
}

for (const choice of byId("views").children) {
  choice.addEventListener("click", () => {
    view.setAttribute("aria-pressed", "false");
    view = choice;
    view.setAttribute("aria-pressed", "true");
    turnTo([]);
  });
}
byId("destination").addEventListener("change", () => turnTo([]));
byId("newer").addEventListener("click", () => turnTo(cursors.slice(0, -1)));
byId("older").addEventListener("click", () => turnTo([...cursors, next]));
setInterval(() => document.hidden || refresh({ onlyIfChanged: true }), REFRESH_MS);
refresh();
