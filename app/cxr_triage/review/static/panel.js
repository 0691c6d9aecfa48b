// What stands beside the image: the patient, the model's result, earlier verdicts and priors.

import { element, fill } from "/static/web/dom.js";
import * as say from "./wording.js";

const SEXES = { F: "Female", M: "Male", O: "Other sex" };

const hint = (text) => (text ? element("p", { class: "hint" }, text) : null);
const heading = (title, ...beside) => element("div", { class: "page-header" }, title, ...beside);

export function showPanel(shown) {
  const parts = { patient: describePatient, model: describeModel, history: describeHistory, priors: describePriors };
  for (const [id, describe] of Object.entries(parts)) fill(document.getElementById(id), describe(shown));
}

function describePatient(shown) {
  const facts = say.join(SEXES[shown.sex] ?? shown.sex, say.spellAge(shown.age_years), shown.view_position);
  return [
    heading(element("h1", {}, say.nameOf(shown)), element("div", { class: "row" }, say.waitingBadges(shown))),
    facts ? element("p", { class: "facts" }, facts) : hint("The file gives no sex, age or view."),
    hint(say.join(shown.patient_id, shown.birth_date && `Born ${say.spellDay(shown.birth_date)}`, shown.accession_number)),
    ...shown.flags.map(({ message, other_case_id }) => {
      const link = element("a", { href: `/cases/${other_case_id}` }, "Open the other case");
      return element("p", { class: "alert warning" }, `${message} Check where it belongs before you report. `, link);
    }),
    shown.unread_lateral && pointToLateral(shown.unread_lateral),
  ];
}

function pointToLateral(id) {
  const link = element("a", { href: `/cases/${id}` }, "Open the lateral view");
  return element("p", { class: "alert" }, "Normal is final only once this study's lateral view is read too. ", link);
}

function describeModel({ result, blind_mode, waiting }) {
  const title = element("h2", {}, "Model");
  if (!result) {
    const why = blind_mode
      ? "Blind mode is on."
      : waiting.cause === "blind_sample"
        ? "This case was drawn at random, to measure how often the model is wrong."
        : waiting.cause === "second_read"
          ? "This case has a verdict, and is here for an independent second one."
          : "This case is here for its identity conflict.";
    return [title, element("p", {}, "Hidden until your verdict."), hint(why)];
  }
  // Rounded down, so that nothing reads as certain.
  const confidence = result.confidence != null && `${Math.min(99, Math.floor(100 * result.confidence))}%`;
  return [
    heading(title, say.badge(say.join(say.spellResult(result), confidence), result.leaning ?? "")),
    result.reasons.length > 0 && element("p", {}, result.reasons.map(({ message }) => message).join(" ")),
    hint([...new Set(result.reasons.map(({ next_step }) => next_step))].join(" ")),
    result.distances && drawDistances(result),
  ];
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

/** A bar for each class's distance. A second bar that ends in the shaded band is too close to call. */
function drawDistances({ distances, margin, margin_threshold: needed }) {
  const [LEFT, WIDTH, ROW] = [72, 210, 17];
  const classes = Object.keys(distances).sort((one, other) => distances[one] - distances[other]);
  const nearest = Math.min(...Object.values(distances));
  const scale = WIDTH / (Math.max(...Object.values(distances), nearest + needed) || 1);
  const edge = LEFT + (nearest + needed) * scale;
  const height = ROW * classes.length;
  const spoken = classes.map((label) => `${say.words.labels[label]} ${distances[label].toFixed(2)}`).join(", ");
  const picture = shape(
    "svg",
    { class: "distances", viewBox: `0 0 320 ${height}`, role: "img", "aria-label": `Distance to each class: ${spoken}` },
    shape("rect", { class: "margin", x: LEFT + nearest * scale, width: Math.max(0, needed) * scale, height }),
    ...classes.flatMap((label, row) => {
      const y = ROW * (row + 0.5);
      return [
        shape("text", { y }, say.words.labels[label]),
        shape("rect", { class: `bar ${label}`, x: LEFT, y: y - 3, width: distances[label] * scale, height: 6, rx: 3 }),
        shape("text", { class: "figure", x: 320, y }, distances[label].toFixed(2)),
      ];
    }),
    shape("line", { x1: edge, x2: edge, y2: height }),
  );
  const caption = `Shorter is closer. Margin ${margin.toFixed(2)}; needs ${needed.toFixed(2)}.`;
  return element("figure", {}, picture, element("figcaption", { class: "hint" }, caption));
}

function describeHistory({ reviews, revision }) {
  if (!revision) return [];
  const entries = reviews.toReversed().map((review) =>
    element(
      "div",
      { class: review.standing ? "review" : "review amended" },
      element(
        "div",
        { class: "row" },
        say.labelBadge(review.label),
        element("span", { class: "hint" }, say.join(review.reviewer, say.spellTime(review.created_at))),
      ),
      hint(
        say.join(
          !review.standing && "Since amended",
          review.blind && "Read blind",
          review.follow_up && `${say.words.follow_ups[review.follow_up]} requested`,
          review.second_opinion && "Second opinion requested",
        ),
      ),
      review.note && element("p", { class: "note" }, review.note),
    ),
  );
  return [element("h2", {}, "Verdicts"), ...(entries.length ? entries : [hint("Hidden until you give yours.")])];
}

function describePriors({ priors, patient_id }) {
  const title = element("h2", {}, "Other radiographs");
  if (!priors.length) return [heading(title, hint(patient_id ? "None for this patient" : "No patient ID to match"))];
  const choices = priors.map((prior) =>
    element(
      "button",
      { "data-prior": prior.id, "aria-pressed": "false" },
      element("img", { loading: "lazy", alt: "", src: `/reading/cases/${prior.id}/thumbnail` }),
      `${say.spellTaken(prior, say.spellDay)}\n${say.join(prior.earlier ? "Earlier" : "Later", prior.view_position)}`,
    ),
  );
  return [title, element("div", { class: "strip" }, choices)];
}
