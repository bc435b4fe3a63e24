// The flame graph: the critical path by kernel, and each kernel's part of it by cause.

import { between, data, longestOf, runsNamed } from "./data.js";
import { element, withTip } from "./dom.js";
import { micros, percent } from "./format.js";
import { on, select, state } from "./state.js";
import { CAUSE_COLOURS, unitColour } from "./theme.js";

export function drawFlameGraph(panel, totals) {
  element("p", panel, "The critical path, by kernel and then by what it is spent on.", {
    className: "quiet",
  });
  const flame = element("div", panel, "", { className: "flame", id: "flame" });

  function addFrame(level, from, time, colour, label) {
    const frame = element(level === 1 ? "button" : "div", flame, label, { className: "frame" });
    const [left, width] = [from, time].map((x) => `${(100 * x) / data.time}%`);
    Object.assign(frame.style, { top: `${26 * level}px`, left, width, background: colour });
    withTip(frame, () => `${label}\n${micros(time)}, ${percent(time / data.time)} of the run`);
    return frame;
  }

  if (!data.time) return;
  addFrame(0, 0, data.time, unitColour(), "model");
  let from = 0;
  for (const total of totals.filter(({ path_us }) => path_us)) {
    const run = total.runs ? longestOf(runsNamed(total.name)) : between;
    const frames = [addFrame(1, from, total.path_us, unitColour(run), total.name)];
    for (const [cause, time] of Object.entries(total.causes)) {
      frames.push(addFrame(2, from, time, CAUSE_COLOURS[cause], cause));
      from += time;
    }
    for (const frame of frames) frame.addEventListener("click", () => select(run));
    on("selection", () =>
      frames[0].classList.toggle("selected", state.selected.name === total.name),
    );
  }
}
