// What the ruler and the tracks share: the scale of time, and the drawing of spans.

import { data, forEachWithin } from "./data.js";
import { byId } from "./dom.js";
import { state } from "./state.js";

/** The width of the labels. */
export const LEFT = data.chips > 1 ? 190 : 160;

export const plotWidth = () => Math.max(byId("tracks").clientWidth - LEFT, 1);
export const timeAt = (x) => state.from + ((x - LEFT) / plotWidth()) * (state.to - state.from);

/** Clears the canvas. The pen also gets the plot's width, and `xOf` for a time. */
export function penFor(canvas, height) {
  const width = plotWidth();
  Object.assign(canvas, {
    width: (LEFT + width) * devicePixelRatio,
    height: height * devicePixelRatio,
  });
  Object.assign(canvas.style, { width: `${LEFT + width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const xOf = (time) => LEFT + ((time - state.from) / (state.to - state.from)) * width;
  return Object.assign(pen, {
    font: "12px system-ui, sans-serif",
    textBaseline: "middle",
    width,
    xOf,
  });
}

/** The left edge and the width of the part of a stretch of time that is in view. */
export function extent(pen, start, length) {
  const left = Math.max(pen.xOf(start), LEFT);
  return [left, Math.min(pen.xOf(start + length), LEFT + pen.width) - left];
}

export function drawBox(pen, start, length, top, height, colour, label = "") {
  const [left, width] = extent(pen, start, length);
  if (width < 0) return;
  pen.fillStyle = colour;
  pen.fillRect(left, top, Math.max(width > 4 ? width - 1 : width, 0.6), height);
  const letters = Math.floor((width - 6) / 7);
  if (label && letters >= Math.min(label.length, 5)) {
    pen.fillStyle = "#10151d";
    pen.fillText(
      label.length > letters ? `${label.slice(0, letters - 1)}…` : label,
      left + 3,
      top + height / 2 + 1,
    );
  }
}

export function drawOutline(pen, start, length, top, height, colour) {
  const [left, width] = extent(pen, start, length);
  if (width < 0) return;
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2 });
  pen.strokeRect(left, top, width, height);
}

/**
 * Draws the entries for which `shareOf` is not 0, as strongly as it says. Those under a pixel add
 * up to its shade, so that a busy pipe looks darker than an idle one.
 */
export function drawEntries(pen, columns, range, { top, height, colour, shareOf, labelOf }) {
  const cover = new Float32Array(pen.width + 1);
  const scale = pen.width / (state.to - state.from);
  forEachWithin(columns, range, state.from, state.to, (index) => {
    const share = shareOf(index);
    if (!share) return;
    const pixels = columns.length[index] * scale;
    if (pixels < 1) {
      cover[Math.max(Math.floor((columns.start[index] - state.from) * scale), 0)] += Math.max(
        pixels * share,
        1e-6,
      );
      return;
    }
    pen.globalAlpha = Math.min(0.15 + share, 1);
    drawBox(
      pen,
      columns.start[index],
      columns.length[index],
      top,
      height,
      colour,
      labelOf?.(index),
    );
  });
  pen.fillStyle = colour;
  cover.forEach((share, x) => {
    if (!share) return;
    pen.globalAlpha = Math.min(0.2 + share, 1);
    pen.fillRect(LEFT + x, top, 1, height);
  });
  pen.globalAlpha = 1;
}
