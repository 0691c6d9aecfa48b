// The Upload page. The batch on show is named in the address, so a reload comes back to it.

import { noteActivity } from "/static/accounts/session.js";
import { api } from "/static/web/api.js";
import { fill } from "/static/web/dom.js";
import { batchRow, countFiles, fileRow, summarise } from "./results.js";
import { droppedFiles, send } from "./sending.js";

const PAGE_SIZE = 100;
const POLL_MS = 400;
const RETRY_MS = 3000;

const part = (id) => document.getElementById(id);
const filters = [...part("filters").children];
const report = (message) => fill(part("problem"), message);

// What is on show: a batch, a filter, and the cursors of the pages up to this one.
let view = null;
let sending = null;
let lastUpload = Promise.resolve();

/** Files dropped during an upload wait their turn. */
function upload(files) {
  lastUpload = lastUpload.then(() => uploadNow(files));
}

async function uploadNow(files) {
  if (!files.length) return report("There are no files in that. Choose radiographs, a folder of them or a zip.");
  report(null);
  sending = new AbortController();
  fill(part("sending-text"), `Sending ${countFiles(files.length)}. Keep this page open.`);
  part("sent").value = 0;
  part("sending").hidden = false;
  try {
    const batch = await send(files, sending.signal, (share) => {
      part("sent").value = share;
      noteActivity(); // A long upload must not be cut off as idleness.
    });
    if (batch) {
      history.replaceState(null, "", `?batch=${batch.id}`);
      show({ id: batch.id }).then(() => part("batch-title").focus());
      listEarlier();
    } else {
      part("choose-files").focus();
    }
  } catch (error) {
    report(error.status === 401 ? "You have been signed out. Reload the page, sign in and upload again." : error.message);
  } finally {
    sending = null;
    part("sending").hidden = true;
  }
}

function show({ id, status = "", cursors = [0] }) {
  view = { id, status, cursors };
  return refresh(view);
}

async function refresh(shown) {
  if (shown !== view) return;
  const path = `/api/v1/batches/${encodeURIComponent(shown.id)}`;
  try {
    let batch = await api(`${path}?limit=0`);
    // Each reading of results enters the audit trail, so rows are read only if they may have changed.
    if (!shown.settled && shown.summary !== summarise(batch)) {
      const filter = shown.status && `&status=${shown.status}`;
      batch = await api(`${path}?limit=${PAGE_SIZE}&cursor=${shown.cursors.at(-1)}${filter}`);
      if (shown !== view) return;
      drawRows(shown, batch);
    }
    if (shown !== view) return;
    if (shown.failed) report(null);
    shown.failed = false;
    drawProgress(shown, batch, path);
    // The files that were being judged when it was cancelled still get their results.
    if (batch.status === "running" || (batch.status === "cancelled" && !shown.lookedAgain)) {
      shown.lookedAgain = batch.status === "cancelled";
      setTimeout(refresh, shown.lookedAgain ? RETRY_MS : POLL_MS, shown);
    }
  } catch (error) {
    shown.failed = true;
    if (error.status === 404) return report("This upload is no longer kept. Its cases are in the worklist.");
    report(`${error.message} The files are safe; this page will keep trying.`);
    setTimeout(refresh, RETRY_MS, shown);
  }
}

function drawRows(shown, batch) {
  const focused = part("rows").querySelector("a:focus")?.getAttribute("href");
  fill(part("rows"), batch.files.map(fileRow));
  if (focused) part("rows").querySelector(`[href="${focused}"]`)?.focus();
  shown.summary = summarise(batch);
  shown.settled = !shown.status && batch.files.every((file) => !["waiting", "cancelled"].includes(file.status));
  shown.next = batch.next;
  part("no-rows").hidden = batch.files.length > 0;
  part("previous").disabled = shown.cursors.length === 1;
  part("next").disabled = batch.next === null;
  part("pages").hidden = part("previous").disabled && part("next").disabled;
}

function drawProgress(shown, batch, path) {
  const summary = summarise(batch);
  if (part("summary").textContent !== summary) fill(part("summary"), summary);
  part("done").value = 1 - batch.waiting / batch.total;
  part("done").hidden = part("cancel").hidden = batch.status !== "running";
  part("csv").href = `${path}/results.csv`;
  for (const button of filters) {
    button.setAttribute("aria-pressed", button.value === shown.status);
    fill(button.lastElementChild, batch[button.value || "total"].toLocaleString());
  }
  part("batch").hidden = false;
}

async function listEarlier() {
  const { items } = await api("/api/v1/batches?limit=10").catch(() => ({ items: [] }));
  const earlier = items.filter((batch) => batch.id !== view?.id);
  fill(part("earlier-rows"), earlier.map(batchRow));
  part("earlier").hidden = !earlier.length;
}

for (const kind of ["files", "folder"]) {
  const input = part(kind);
  part(`choose-${kind}`).onclick = () => input.click();
  input.onchange = () => {
    upload([...input.files].map((file) => [file, file.webkitRelativePath || file.name]));
    input.value = "";
  };
}

// Anywhere on the page: a drop that missed the box would make the browser open the file instead.
const arm = (armed) => part("drop-zone").classList.toggle("armed", armed);
addEventListener("dragover", (event) => {
  event.preventDefault();
  arm(true);
});
addEventListener("dragleave", (event) => arm(event.relatedTarget !== null));
addEventListener("drop", (event) => {
  event.preventDefault();
  arm(false);
  droppedFiles(event.dataTransfer).then(upload, () => report("Some of those files cannot be read. Copy them to this computer first."));
});
addEventListener("beforeunload", (event) => sending && event.preventDefault());

const turnTo = (cursors) => show({ ...view, cursors }).then(() => part("batch-title").focus());
part("next").onclick = () => view.next != null && turnTo([...view.cursors, view.next]);
part("previous").onclick = () => view.cursors.length > 1 && turnTo(view.cursors.slice(0, -1));
part("stop").onclick = () => sending.abort();
part("cancel").onclick = () =>
  api(`/api/v1/batches/${view.id}/cancel`, { method: "POST" }).then(() => turnTo(view.cursors), (error) => report(error.message));
for (const button of filters) button.onclick = () => show({ id: view.id, status: button.value });

const named = new URLSearchParams(location.search).get("batch");
if (named) show({ id: named });
listEarlier();
