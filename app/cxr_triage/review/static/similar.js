// The case's latent group, and other patients' reviewed cases that are most like it.

import { api } from "/static/web/api.js";
import { element, fill } from "/static/web/dom.js";
import * as say from "./wording.js";

const section = document.getElementById("similar");
let loading = null;
let items = [];

/** As the comparison pane takes it. */
export function findSimilar(id) {
  const item = items.find((one) => one.id === id);
  return item && { ...item, stranger: true };
}

export function clearSimilar() {
  loading?.abort();
  items = [];
  fill(section);
}

export async function showSimilar(shown) {
  clearSimilar();
  if (!shown?.result?.leaning || shown.blind_mode) return;
  const { signal } = (loading = new AbortController());
  const title = element("h2", {}, "Similar cases");
  try {
    const answer = await api(`/reading/cases/${shown.id}/similar`, { signal });
    if (signal.aborted || !(answer?.group || answer?.items.length)) return;
    ({ items } = answer);
    const later = answer.model.id !== shown.result.model_id && "As a later model sees them";
    fill(
      section,
      element("div", { class: "page-header" }, title, element("p", { class: "hint" }, later || "Other patients")),
      answer.group && describeGroup(answer.group),
      element("div", { class: "likes" }, items.map(offer)),
    );
  } catch (error) {
    if (!signal.aborted) fill(section, title, element("p", { class: "hint" }, error.message));
  }
}

function describeGroup({ id, leaning, number, name, verdicts }) {
  const counts = Object.entries(verdicts).sort(([, one], [, other]) => other - one);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  // Rounded down, so that nothing reads as certain.
  const shares = counts.map(([label, count]) => [label, Math.floor((100 * count) / total)]).filter(([, share]) => share);
  const title = name ?? `${say.words.labels[leaning]} ${number}, not named`;
  return [
    element("p", {}, "Group: ", element("a", { href: `/groups#group-${id}`, target: "_blank" }, title)),
    element(
      "p",
      { class: "hint" },
      `Of ${total.toLocaleString()} verdicts in it: ${shares.map(([label, share]) => `${say.words.labels[label]} ${share}%`).join(", ")}.`,
    ),
  ];
}

function offer({ id, verdict }) {
  return element(
    "button",
    { "data-prior": id, "aria-pressed": "false", title: "Compare" },
    element("img", { loading: "lazy", alt: "Another patient", src: `/reading/cases/${id}/thumbnail` }),
    say.labelBadge(verdict),
  );
}
