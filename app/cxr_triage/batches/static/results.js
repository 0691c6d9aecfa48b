// A batch's results in words, and as table rows.

import { element } from "/static/web/dom.js";

const LABELS = { normal: "Normal", pneumonia: "Pneumonia", covid19: "COVID-19" };

export const countFiles = (count) => `${count.toLocaleString()} ${count === 1 ? "file" : "files"}`;

export function summarise(batch) {
  const counts = ["judged", "skipped", "failed", "waiting", "cancelled"].filter((name) => batch[name]);
  return `${countFiles(batch.total)}: ${counts.map((name) => `${batch[name].toLocaleString()} ${name}`).join(", ")}.`;
}

const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);

function describe(file) {
  if (file.error) return [badge("danger", "Failed"), file.error.message];
  if (file.skipped) return [badge("", "Skipped"), file.skipped.message];
  if (file.status === "cancelled") return [badge("", "Cancelled"), "Not judged. Upload it again if you need it."];
  if (file.status === "waiting") return [badge("", "Waiting"), ""];
  if (file.withheld) return [badge("", "Blind read"), "The result shows once you have given your verdict."];
  if (file.label) return [badge(file.label, LABELS[file.label]), `Predicted appearance, ${Math.floor(100 * file.confidence)}% confidence.`];
  const badges = [badge("info", "Referred"), file.priority === "high" && badge("danger", "High priority")];
  return [badges, file.reasons.map((reason) => reason.message).join(" ")];
}

export function fileRow(file) {
  const name = file.source ?? `File ${file.number + 1}`;
  const [result, details] = describe(file);
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, file.case_id ? element("a", { href: `/cases/${file.case_id}` }, name) : name),
    element("td", {}, result),
    element("td", { class: "muted" }, details, file.resend && " It was already a case."),
  );
}

export function batchRow(batch) {
  const sent = new Date(batch.created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const link = element("a", { href: `/upload?batch=${batch.id}` }, sent);
  return element("tr", {}, element("th", { scope: "row" }, link), element("td", { class: "muted" }, summarise(batch)));
}
