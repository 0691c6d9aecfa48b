// One radiograph on a 2D canvas, which needs no GPU. Only what is in view is windowed, from the
// level nearest to the screen's scale, so a frame's cost follows the screen and not the image.

import { element, fill } from "/static/web/dom.js";
import { WHITE, applyWindow, loadPixels } from "./pixels.js";

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

export class Pane {
  image = null;
  heatMap = null;
  opacity = 0;
  caseId = null;
  failed = false;
  loadedAt = 0;
  #windowed = document.createElement("canvas");
  #windowedAs = "";
  #buffer = null;
  #frame = 0;

  constructor(root) {
    this.root = root;
    this.canvas = root.querySelector("canvas");
    this.context = this.canvas.getContext("2d", { alpha: false });
    new ResizeObserver(() => this.draw()).observe(root);
  }

  write(part, ...children) {
    fill(this.root.querySelector(`[data-part="${part}"]`), ...children);
  }

  /** Show a case's radiograph, or nothing. The one before never stays under another's name. */
  async show(caseId) {
    this.caseId = caseId;
    this.image = this.heatMap = null;
    this.failed = false;
    delete this.root.dataset.shown;
    this.redraw();
    if (!caseId) return;
    this.write("state", element("p", {}, "Loading the radiograph…"));
    try {
      const image = await loadPixels(caseId);
      if (this.caseId !== caseId) return;
      this.image = image;
      this.loadedAt = performance.now();
      this.#windowedAs = "";
      this.write("state");
      this.reset();
    } catch (error) {
      if (this.caseId !== caseId) return;
      this.failed = true;
      const retry = element("button", {}, "Try again");
      retry.addEventListener("click", () => this.onRetry());
      this.write("state", element("h2", {}, "The radiograph did not load"), element("p", {}, error.message), retry);
    }
  }

  onRetry() {
    this.show(this.caseId);
  }

  reset() {
    const { centre, width } = this.image;
    // `zoom` is 1 where the image just fits; `x` and `y` move it, in heights of the pane.
    this.view = { centre, width, inverted: false, turns: 0, flipped: false, zoom: 1, x: 0, y: 0 };
    this.redraw();
  }

  change(changes) {
    Object.assign(this.view, changes);
    this.redraw();
  }

  /** Distances are in CSS pixels. Right widens the window, and down darkens the image. */
  dragWindow(across, down) {
    const { centre, width } = this.view;
    this.change({
      width: clamp(width * Math.exp(across / 300), 1, 4 * WHITE),
      centre: clamp(centre + (down * width) / 500, -WHITE, 2 * WHITE),
    });
  }

  pan(across, down) {
    const unit = this.root.clientHeight;
    this.change({ x: this.view.x + across / unit, y: this.view.y + down / unit });
  }

  /** The point under `pointer`, or else the middle, stays where it is. */
  zoomBy(factor, pointer) {
    const box = this.root.getBoundingClientRect();
    const x = pointer ? (pointer.clientX - box.left - box.width / 2) / box.height : 0;
    const y = pointer ? (pointer.clientY - box.top - box.height / 2) / box.height : 0;
    const zoom = clamp(this.view.zoom * factor, Math.min(0.25, 1 / this.#fit()), 64);
    const ratio = zoom / this.view.zoom;
    this.change({ zoom, x: x + (this.view.x - x) * ratio, y: y + (this.view.y - y) * ratio });
  }

  showActualPixels() {
    this.zoomBy(1 / (this.#fit() * this.view.zoom));
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { canvas, context } = this;
    const box = this.root.getBoundingClientRect();
    const [width, height] = [box.width, box.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.resetTransform();
    context.clearRect(0, 0, width, height);
    if (!this.image || !width || !height) {
      this.write("view");
      this.write("altered");
      return;
    }
    const { view } = this;
    const { columns, rows } = this.image.levels[0];
    const scale = this.#fit() * view.zoom;
    const toScreen = new DOMMatrix()
      .translate(width / 2 + view.x * height, height / 2 + view.y * height)
      .rotate(90 * view.turns)
      .scale(view.flipped ? -scale : scale, scale)
      .translate(-columns / 2, -rows / 2);
    // On whole pixels, so that at actual size no pixel is blended with its neighbour.
    toScreen.e = Math.round(toScreen.e);
    toScreen.f = Math.round(toScreen.f);
    this.#drawRadiograph(toScreen, scale);
    if (this.heatMap && this.opacity) {
      context.setTransform(toScreen);
      context.globalAlpha = this.opacity;
      context.drawImage(this.heatMap, 0, 0, columns, rows);
      context.globalAlpha = 1;
    }
    const percent = (value) => `${((100 * value) / WHITE).toFixed(1)}%`;
    this.write("view", `W ${percent(view.width)}  L ${percent(view.centre)}\n${columns} × ${rows} at ${Math.round(100 * scale)}%`);
    const altered = [view.inverted && "Inverted", view.flipped && "Flipped", view.turns && `Rotated ${90 * view.turns}°`];
    this.write("altered", altered.filter(Boolean).join("\n"));
    this.root.dataset.shown = this.caseId;
  }

  #fit() {
    const { columns, rows } = this.image.levels[0];
    const [across, down] = this.view.turns % 2 ? [rows, columns] : [columns, rows];
    return Math.min(this.canvas.width / across, this.canvas.height / down);
  }

  #drawRadiograph(toScreen, scale) {
    const { levels } = this.image;
    const depth = clamp(Math.floor(-Math.log2(scale)), 0, levels.length - 1);
    const level = levels[depth];
    const levelToScreen = toScreen.scale(2 ** depth);
    const [one, other] = [{ x: 0, y: 0 }, { x: this.canvas.width, y: this.canvas.height }].map((corner) =>
      levelToScreen.inverse().transformPoint(corner),
    );
    // Rounded outwards to a coarse grid, so that most frames of a pan find the same part ready.
    const span = (a, b, size) => [
      clamp(Math.floor((Math.min(a, b) - 1) / 128) * 128, 0, size),
      clamp(Math.ceil((Math.max(a, b) + 1) / 128) * 128, 0, size),
    ];
    const [left, right] = span(one.x, other.x, level.columns);
    const [top, bottom] = span(one.y, other.y, level.rows);
    const [width, height] = [right - left, bottom - top];
    if (!width || !height) return;

    const { centre, width: windowWidth, inverted } = this.view;
    const wanted = [depth, left, top, width, height, centre, windowWidth, inverted].join();
    if (wanted !== this.#windowedAs) {
      if (this.#buffer?.width !== width || this.#buffer.height !== height) {
        this.#buffer = new ImageData(width, height);
        Object.assign(this.#windowed, { width, height });
      }
      applyWindow(this.#buffer, level, left, top, this.view);
      this.#windowed.getContext("2d").putImageData(this.#buffer, 0, 0);
      this.#windowedAs = wanted;
    }
    this.context.setTransform(levelToScreen);
    this.context.drawImage(this.#windowed, left, top);
  }
}
