// The two panes and their tools: mouse, keys, the heat map and the comparison.

import { Pane } from "./pane.js";
import * as say from "./wording.js";

const KEY_STEP = 40;
const DRAGS = {
  window: (pane, across, down) => pane.dragWindow(across, down),
  pan: (pane, across, down) => pane.pan(across, down),
  zoom: (pane, _, down, start) => pane.zoomBy(Math.exp(-down / 200), start),
};

const area = document.querySelector(".panes");
const slider = document.getElementById("opacity");
export const current = new Pane(document.getElementById("current"));
const prior = new Pane(document.getElementById("prior"));

// A reader's habits, and nothing of any patient.
const habits = { tool: "window", heat: false, opacity: 40, link: true, ...JSON.parse(localStorage.getItem("viewer")) };
let active = current;
let shown = null;

export const button = (action) => document.querySelector(`[data-action="${action}"]`);

function setHabits(changes = {}) {
  localStorage.setItem("viewer", JSON.stringify(Object.assign(habits, changes)));
  area.dataset.tool = habits.tool;
  const hasMap = Boolean(shown?.result?.heat_map);
  for (const tool in DRAGS) button(tool).ariaPressed = tool === habits.tool;
  button("link").ariaPressed = habits.link;
  button("heat").ariaPressed = habits.heat && hasMap;
  button("heat").disabled = slider.disabled = !hasMap;
  slider.value = habits.opacity;
  current.opacity = habits.heat ? habits.opacity / 100 : 0;
  current.redraw();
}

function activate(pane) {
  active = pane;
  for (const each of [current, prior]) each.root.classList.toggle("active", each === pane);
}

/** Do something to the active pane. A linked one follows its zoom and pan. */
function adjust(change) {
  if (!active.image) return;
  change(active);
  const other = active === current ? prior : current;
  const { zoom, x, y } = active.view;
  if (habits.link && other.image) other.change({ zoom, x, y });
}

function label(pane, facts, ...remarks) {
  pane.write("who", [say.nameOf(facts), facts.patient_id].filter(Boolean).join("\n"));
  pane.write("when", [say.spellTaken(facts), facts.view_position, ...remarks].filter(Boolean).join("\n"));
}

/** Put another of the patient's radiographs, or a similar case, beside this one; with none, close that pane. */
export async function compare(other) {
  prior.root.hidden = button("link").hidden = !other;
  area.classList.toggle("comparing", Boolean(other));
  button("compare").ariaPressed = Boolean(other);
  button("compare").disabled = !other && !shown?.priors.length;
  for (const choice of document.querySelectorAll("[data-prior]")) choice.ariaPressed = choice.dataset.prior === other?.id;
  activate(current);
  prior.root.classList.toggle("stranger", Boolean(other?.stranger));
  if (other?.stranger) {
    prior.write("who", "Another patient");
    prior.write("when", [`Read as ${say.words.labels[other.verdict]}`, other.view_position].filter(Boolean).join("\n"));
  } else if (other) {
    label(prior, other, other.earlier ? "Earlier" : "Later", other.details_differ && "Name, sex or birth date differs");
  }
  await prior.show(other?.id);
  adjust(() => {});
}

export function toggleComparison(other) {
  compare(other?.id === prior.caseId ? null : other);
}

/** Show a case, or nothing. Showing the same one again keeps the reader's view of it. */
export async function showImages(next) {
  const isSame = next && next.id === shown?.id && current.image;
  shown = next;
  setHabits();
  if (!isSame || (prior.root.matches(".stranger") && next.blind_mode)) compare(null);
  if (!next) return current.show(null);
  label(current, next);
  const png = next.result?.heat_map && Uint8Array.from(atob(next.result.heat_map), (byte) => byte.charCodeAt(0));
  const [heatMap] = await Promise.all([png && createImageBitmap(new Blob([png])), isSame || current.show(next.id)]);
  if (shown !== next) return;
  current.heatMap = heatMap;
  current.redraw();
}
current.onRetry = () => showImages(shown);

const fade = (step) => setHabits({ heat: true, opacity: Math.min(100, Math.max(0, habits.opacity + step)) });

export const imageActions = {
  window: () => setHabits({ tool: "window" }),
  pan: () => setHabits({ tool: "pan" }),
  zoom: () => setHabits({ tool: "zoom" }),
  heat: () => setHabits({ heat: !habits.heat }),
  link: () => setHabits({ link: !habits.link }),
  invert: () => adjust((pane) => pane.change({ inverted: !pane.view.inverted })),
  rotate: () => adjust((pane) => pane.change({ turns: (pane.view.turns + 1) % 4 })),
  // Left for right on the screen, however the image is turned.
  flip: () => adjust((pane) => pane.change({ flipped: !pane.view.flipped, turns: (4 - pane.view.turns) % 4 })),
  actual: () => adjust((pane) => pane.showActualPixels()),
  reset: () => adjust((pane) => pane.reset()),
  compare: () => compare(prior.caseId ? null : (shown.priors.find((other) => other.earlier) ?? shown.priors.at(-1))),
};

/** What a key that has no button does to the image, if anything. */
export function imageKey({ key, shiftKey }) {
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (arrow) {
    const [across, down] = arrow.map((sign) => sign * KEY_STEP);
    return () => adjust((pane) => (shiftKey ? pane.dragWindow(across / 2, down / 2) : pane.pan(-across, -down)));
  }
  const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[key];
  if (factor) return () => adjust((pane) => pane.zoomBy(factor));
  return { "[": () => fade(-10), "]": () => fade(10) }[key];
}

for (const pane of [current, prior]) {
  const { canvas, root } = pane;
  let drag = null;
  root.addEventListener("focus", () => activate(pane));
  canvas.addEventListener("pointerdown", (event) => {
    const tool = [event.shiftKey ? "pan" : habits.tool, "pan", "zoom"][event.button];
    drag = tool && { tool, start: event, last: event };
    canvas.setPointerCapture(event.pointerId);
    root.focus();
    event.preventDefault();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const { tool, start, last } = drag;
    adjust(() => DRAGS[tool](pane, event.clientX - last.clientX, event.clientY - last.clientY, start));
    drag.last = event;
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("dblclick", imageActions.reset);
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    activate(pane);
    adjust(() => pane.zoomBy(Math.exp(-event.deltaY / 600), event));
  });
}
slider.addEventListener("input", () => setHabits({ heat: true, opacity: Number(slider.value) }));
