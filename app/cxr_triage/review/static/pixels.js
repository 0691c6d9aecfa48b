// Radiographs at their full depth: fetching them, keeping the last few, and windowing them.

import { request } from "/static/web/api.js";

export const WHITE = 65535;
const KEPT = 4; // This case, the next, the last and a prior.
const SMALLEST_LEVEL = 512;

const kept = new Map();

/** `{levels, centre, width}`. Level 0 is the whole image, and each further one is half the size. */
export function loadPixels(caseId) {
  let entry = kept.get(caseId);
  kept.delete(caseId);
  if (!entry || entry.failed) {
    const controller = new AbortController();
    entry = { controller, image: download(caseId, controller.signal) };
    entry.image.catch(() => (entry.failed = true));
  }
  kept.set(caseId, entry);
  for (const [id, { controller }] of [...kept].slice(0, -KEPT)) {
    controller.abort();
    kept.delete(id);
  }
  return entry.image;
}

async function download(caseId, signal) {
  const response = await request(`/reading/cases/${caseId}/pixels`, { signal });
  const values = new Uint16Array(await response.arrayBuffer());
  const columns = Number(response.headers.get("X-Columns"));
  const [centre, width] = response.headers.get("X-Window").split(" ").map(Number);
  const levels = [{ values, columns, rows: values.length / columns }];
  while (Math.min(levels.at(-1).rows, levels.at(-1).columns) > SMALLEST_LEVEL) levels.push(halve(levels.at(-1)));
  return { levels, centre, width };
}

// Averaging first keeps a grid's lines from turning into moiré when the image is shown small.
function halve({ values, columns, rows }) {
  const half = { columns: columns >> 1, rows: rows >> 1 };
  const means = new Uint16Array(half.columns * half.rows);
  for (let y = 0, to = 0; y < half.rows; y++) {
    for (let x = 0, from = 2 * y * columns; x < half.columns; x++, from += 2) {
      means[to++] = (values[from] + values[from + 1] + values[from + columns] + values[from + columns + 1] + 2) >> 2;
    }
  }
  return { ...half, values: means };
}

/** Fill `target` (an ImageData) from a level, starting at (left, top), through a window. */
export function applyWindow(target, { values, columns }, left, top, { centre, width, inverted }) {
  const greys = new Uint32Array(WHITE + 1);
  for (let value = 0; value <= WHITE; value++) {
    const grey = Math.round(255 * Math.min(1, Math.max(0, (value - centre) / width + 0.5)));
    greys[value] = 0xff000000 | ((inverted ? 255 - grey : grey) * 0x010101);
  }
  const shown = new Uint32Array(target.data.buffer);
  const { width: across, height: down } = target;
  for (let y = 0, to = 0; y < down; y++) {
    for (let from = (top + y) * columns + left, end = from + across; from < end; from++) {
      shown[to++] = greys[values[from]];
    }
  }
}
