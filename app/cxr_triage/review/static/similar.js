// The case's latent group, and other patients' reviewed cases that are most like it.

import { api } from "/static/web/api.js";
import { element, fill } from "/static/web/dom.js";
import { compare } from "./lightbox.js";
import * as say from "./wording.js";

const section = document.getElementById("similar");
let loading = null;
let items = [];

/** As the comparison pane takes it. */
export function findSimilar(id) {
  const item = items.find((one) => one.id === id);
  return item && { ...item, stranger: true };
}

/** Put each beside the radiograph in turn, and after the last, none. */
export function compareNextSimilar() {
  const buttons = [...section.querySelectorAll("[data-prior]")];
  const next = buttons[buttons.findIndex((one) => one.ariaPressed === "true") + 1];
  section.scrollIntoView({ block: "nearest" });
  compare(findSimilar(next?.dataset.prior));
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
    const later = answer.model.id !== shown.result.model_id;
    fill(
      section,
      element("div", { class: "page-header" }, title, items.length > 0 && offerNext()),
      later && element("p", { class: "hint" }, "As a later model sees them."),
      answer.group && describeGroup(answer.group),
      element("div", { class: "likes" }, items.map(offer)),
    );
  } catch (error) {
    if (!signal.aborted) fill(section, title, element("p", { class: "hint" }, error.message));
  }
}

function describeGroup({ id, leaning, number, name, verdicts }) {
  // Counts, since a share would round a rare disease away.
  const counts = Object.entries(verdicts)
    .filter(([, count]) => count)
    .sort(([, one], [, other]) => other - one)
    .map(([label, count]) => `${count.toLocaleString()} ${say.words.labels[label]}`);
  const title = name ?? `${say.words.labels[leaning]} no. ${number}, not named`;
  return [
    element("p", {}, "Group: ", element("a", { href: `/groups#group-${id}`, target: "_blank" }, title)),
    element("p", { class: "hint" }, `Verdicts in it: ${counts.join(" · ")}`),
  ];
}

function offerNext() {
  const key = element("kbd", { "aria-hidden": "true" }, "E");
  return element("button", { class: "quiet small", "data-action": "example", "aria-keyshortcuts": "E" }, "Show next", key);
}

function offer({ id, verdict }) {
  return element(
    "button",
    { "data-prior": id, "aria-pressed": "false", title: "Compare" },
    element("img", { loading: "lazy", alt: "Another patient", src: `/reading/cases/${id}/thumbnail` }),
    say.labelBadge(verdict),
  );
}
