// The roofline: each run's operations against its traffic to global memory.

import { data } from "./data.js";
import { describeRun } from "./describe.js";
import { withTip } from "./dom.js";
import { on, select, state } from "./state.js";
import { unitColour } from "./theme.js";

const PLOT = { left: 56, right: 850, top: 10, bottom: 172 };

function addShape(parent, tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

/** A logarithmic scale over the whole decades that hold these values. */
function logScale(values, from, to) {
  const low = Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b))));
  const high = Math.ceil(Math.log10(values.reduce((a, b) => Math.max(a, b))));
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  const decades = Array.from({ length: high - low + 1 }, (_, index) => low + index);
  return Object.assign(scale, { decades, min: 10 ** low, max: 10 ** high });
}

function drawGrid(svg, x, y) {
  const { left, right, top, bottom } = PLOT;
  const power = (exponent) => String(Number(`1e${exponent}`));
  for (const decade of x.decades) {
    const at = x(10 ** decade);
    addShape(svg, "line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom });
    addShape(svg, "text", { x: at, y: bottom + 13, "text-anchor": "end" }, power(decade));
  }
  for (const decade of y.decades) {
    const at = y(10 ** decade);
    addShape(svg, "line", { class: "grid", x1: left, x2: right, y1: at, y2: at });
    addShape(svg, "text", { x: left - 5, y: at + 4, "text-anchor": "end" }, power(decade - 6));
  }
  addShape(
    svg,
    "text",
    { x: 450, y: bottom + 26, "text-anchor": "middle" },
    "operations per byte of global memory traffic",
  );
  addShape(
    svg,
    "text",
    { transform: "translate(11 95) rotate(-90)", "text-anchor": "middle" },
    "10¹² operations per second",
  );
}

function drawRoofs(svg, x, y, peak) {
  const roof = (xa, ya, xb, yb) =>
    addShape(svg, "line", { class: "roof", x1: x(xa), y1: y(ya), x2: x(xb), y2: y(yb) });
  for (const [name, rate] of Object.entries(data.roofs.compute)) {
    roof(Math.max(rate / data.roofs.memory.L2, x.min), rate, x.max, rate);
    addShape(svg, "text", { x: PLOT.right - 4, y: y(rate) - 4, "text-anchor": "end" }, name);
  }
  for (const [name, rate] of Object.entries(data.roofs.memory)) {
    const start = Math.max(x.min, y.min / rate);
    roof(start, start * rate, peak / rate, peak);
    addShape(
      svg,
      "text",
      { x: x(start) + 6, y: y(start * rate) + (name === "L2" ? -10 : 12) },
      name,
    );
  }
}

export function drawRoofline(panel) {
  const svg = addShape(panel, "svg", {
    id: "roofline",
    viewBox: "0 0 860 202",
    role: "img",
    "aria-label": "Roofline",
  });
  const points = data.runs
    .map((run) => ({ run, work: 2 * run.macs + run.vector_operations }))
    .filter(({ run, work }) => run.onCores && work && run.gm_bytes && run.time_us)
    .map(({ run, work }) => ({ run, intensity: work / run.gm_bytes, rate: work / run.time_us }));
  const peak = Math.max(...Object.values(data.roofs.compute));
  const x = logScale(
    [0.5, (4 * peak) / data.roofs.memory.HBM, ...points.map((point) => point.intensity)],
    PLOT.left,
    PLOT.right,
  );
  const y = logScale(
    [peak / 1e3, 1.3 * peak, ...points.map((point) => point.rate)],
    PLOT.bottom,
    PLOT.top,
  );
  drawGrid(svg, x, y);
  drawRoofs(svg, x, y, peak);
  for (const { run, intensity, rate } of points) {
    const radius = 3.5 + 7 * Math.sqrt(run.time_us / data.time);
    const dot = addShape(svg, "circle", {
      cx: x(intensity),
      cy: y(rate),
      r: radius,
      fill: unitColour(run),
    });
    withTip(dot, () => describeRun(run));
    dot.addEventListener("click", () => select(run));
    on("selection", () => {
      if (dot.classList.toggle("selected", state.selected === run)) svg.append(dot);
    });
  }
  [...new Set(points.map(({ run }) => run.unit))].forEach((unit, row) => {
    const top = PLOT.bottom - 16 - 14 * row;
    addShape(svg, "rect", {
      x: PLOT.right - 110,
      y: top,
      width: 10,
      height: 10,
      fill: unitColour({ unit }),
    });
    addShape(svg, "text", { x: PLOT.right - 95, y: top + 9 }, `${unit} kernels`);
  });
}
