// The worklist page: searches as the reader types, and keeps itself current.

import { api } from "/static/web/api.js";
import { element, fill } from "/static/web/dom.js";
import * as say from "./wording.js";

const POLL_MS = 3000;
const TYPING_MS = 200;
const PAGE_ROWS = 50;
const MAX_ROWS = 2000;

const $ = (id) => document.getElementById(id);
const filters = $("filters");
const body = $("cases").tBodies[0];
const blindMode = $("blind-mode").defaultChecked;

let shown = new Map(); // digest -> {row, node}
let wanted = PAGE_ROWS;
let timer;
let running;

function readFilters() {
  const { days, ...fields } = Object.fromEntries(new FormData(filters));
  const search = {};
  for (const [name, value] of Object.entries(fields)) {
    const [, field, choice] = name.startsWith("by-") ? (value.match(/(.*?)=(.*)/s) ?? []) : [, name, value.trim()];
    if (choice) search[field] = choice;
  }
  if (search.cause) filters.scope.value = search.scope = "waiting";
  const now = new Date();
  const [year, month, day] = [now.getFullYear(), now.getMonth(), now.getDate()];
  if (days) search.since = new Date(year, month, day + 1 - days).toISOString();
  if (search.day) search.today = new Date(Date.UTC(year, month, day)).toISOString().slice(0, 10);
  return search;
}

function buildRow(row) {
  const cell = (first, second) =>
    element("td", {}, element("div", {}, first), element("div", { class: "hint", title: second }, second));
  // A changed row keeps its picture, which would otherwise be fetched and audited again.
  const picture =
    body.querySelector(`[data-id="${row.id}"] img`) ??
    element("img", { loading: "lazy", alt: "", src: `/reading/cases/${row.id}/thumbnail` });
  const badges = row.waiting ? say.waitingBadges(row) : [...new Set(row.verdicts)].map(say.labelBadge);
  const state =
    (row.claimed_by && `With ${row.claimed_by}`) ||
    (row.waiting?.asked_by_me && (row.waiting.cause === "second_read" ? "You read it first" : "You asked for it")) ||
    (!row.waiting && row.result && (row.verdicts.length ? "Read" : "Not read"));
  const reasons = row.result?.reasons.map((reason) => reason.message).join(" ");
  const conflict = row.flags.length > 0 && say.badge(say.words.causes.identity_conflict, "warning");
  return element(
    "tr",
    { "data-id": row.id, class: row.waiting?.priority === "high" && "high" },
    element("td", {}, picture),
    cell(
      element("a", { href: `/cases/${row.id}` }, say.nameOf(row)),
      say.join(row.sex, say.spellAge(row.age_years), row.patient_id),
    ),
    cell(badges, state),
    row.result
      ? cell([say.spellResult(row.result), " ", conflict], reasons)
      : cell([element("span", { class: "muted" }, "Hidden until your verdict"), " ", conflict]),
    cell(row.studied_at ? say.spellTime(row.studied_at) : element("span", { class: "muted" }, "No date"), say.join(row.view_position, row.accession_number)),
    cell(row.sender, say.words.doors[row.door]),
    element("td", { class: "number" }),
  );
}

function draw(entries, page, search) {
  const focused = document.activeElement.closest("tr")?.dataset.id;
  const nodes = new Set([...entries.values()].map(({ row, node }) => node ?? buildRow(row)));
  for (const old of [...body.children]) if (!nodes.has(old)) old.remove();
  const ordered = [...nodes];
  [...entries.values()].forEach((entry, index) => {
    entry.node = ordered[index];
    if (body.children[index] !== entry.node) body.insertBefore(entry.node, body.children[index] ?? null);
    const since = entry.row.waiting?.since;
    entry.node.lastChild.textContent = since ? say.spellWait(new Date(page.now) - new Date(since)) : "";
  });
  if (focused) body.querySelector(`[data-id="${focused}"] a`)?.focus({ preventScroll: true });
  shown = entries;

  const unfiltered = search.scope === "waiting" ? "none-waiting" : "none-stored";
  const empty = page.cursor ? "searching" : Object.keys(search).length > 1 ? "no-match" : unfiltered;
  for (const state of document.querySelectorAll(".empty")) state.hidden = entries.size > 0 || state.id !== empty;
  $("no-match").querySelector("[data-search-all]").hidden = search.scope === "all" || "cause" in search;
  $("cases").hidden = !entries.size;
  $("more").hidden = !page.cursor || entries.size < wanted || wanted >= MAX_ROWS;
  const summary = say.join(
    `${page.waiting.toLocaleString()} waiting`,
    page.high_priority && `${page.high_priority.toLocaleString()} to read first`,
    blindMode && "longest wait first",
  );
  if ($("summary").textContent !== summary) $("summary").textContent = summary;
}

async function refresh({ polling = false } = {}) {
  clearTimeout(timer);
  running?.abort();
  const { signal } = (running = new AbortController());
  const search = readFilters();
  const known = shown;
  const entries = new Map();
  let requests = 0;
  try {
    let page;
    do {
      const json = { ...search, cursor: page?.cursor, known: [...known.keys()] };
      page = await api("/reading/search", { json, signal });
      if (page.blind_mode !== blindMode) return location.reload();
      const news = new Map(page.rows.map((row) => [row.digest, { row }]));
      for (const digest of page.order) entries.set(digest, news.get(digest) ?? known.get(digest));
      requests += 1;
      // A long search shows its matches as they come.
      if (!polling && entries.size >= wanted - PAGE_ROWS) draw(new Map(entries), page, search);
    } while (page.cursor && entries.size < wanted);
    draw(entries, page, search);
    fill($("problem"));
  } catch (error) {
    if (signal.aborted) return;
    if (error.code === "blind_mode") return location.reload();
    fill($("problem"), error.message);
    $("searching").hidden = true;
    if (error.status === 422) {
      // Rows from the search before would pass for this one's.
      $("cases").hidden = $("more").hidden = true;
      return;
    }
  }
  timer = setTimeout(poll, POLL_MS * Math.max(1, requests));
}

function poll() {
  if (!document.hidden) refresh({ polling: true });
}

function searchAfter(milliseconds) {
  wanted = PAGE_ROWS;
  clearTimeout(timer);
  running?.abort();
  timer = setTimeout(refresh, milliseconds);
}

filters.addEventListener("input", ({ target }) => {
  if (target.value === "all" && target.name === "scope" && filters["by-reason"]?.value.startsWith("cause=")) {
    filters["by-reason"].value = "";
  }
  // Half a date is an error, so a date gets longer to be finished.
  searchAfter(target.type === "search" ? TYPING_MS * (target.name === "day" ? 5 : 1) : 0);
});
filters.addEventListener("reset", () => searchAfter(0));
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("keydown", ({ key }) => key === "Enter" && searchAfter(0));
for (const button of document.querySelectorAll("[data-search-all]")) {
  button.addEventListener("click", () => {
    filters.scope.value = "all";
    filters.patient.focus();
    searchAfter(0);
  });
}
$("more").addEventListener("click", () => {
  wanted = shown.size + PAGE_ROWS;
  refresh();
});
$("blind-mode").addEventListener("change", async ({ target }) => {
  try {
    await api("/reading/blind-mode", { json: { on: target.checked } });
    location.reload();
  } catch (error) {
    target.checked = blindMode;
    fill($("problem"), error.message);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, [type=radio]")) return;
  const typing = event.target.matches("[type=search]");
  const links = [...body.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) (links[links.indexOf(event.target) + step] ?? (step < 0 ? filters.patient : event.target)).focus();
  else if (event.key === "/" && !typing) filters.patient.select();
  else if (event.key.toLowerCase() === "n" && !typing) $("read-next").click();
  else return;
  event.preventDefault();
});
document.addEventListener("visibilitychange", poll);
refresh();
