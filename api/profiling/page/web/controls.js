// The mouse, the keys and the buttons of the timeline.

import { LEFT, plotWidth, timeAt } from "./canvas.js";
import { data } from "./data.js";
import { byId } from "./dom.js";
import { micros } from "./format.js";
import { followPath } from "./path.js";
import { runOnRuler } from "./ruler.js";
import { fitSelected, on, pan, select, show, state, whole, zoom } from "./state.js";
import { runOnTracks } from "./tracks.js";

function selectNeighbour(direction) {
  const ordered = data.runs.toSorted((a, b) => a.start_us - b.start_us);
  select(ordered[ordered.indexOf(state.selected) + direction]);
}

const COMMANDS = [
  { keys: ["+", "="], button: "zoom-in", action: () => zoom(0.5) },
  { keys: ["-"], button: "zoom-out", action: () => zoom(2) },
  { keys: ["f"], button: "zoom-kernel", action: fitSelected },
  { keys: ["0"], button: "zoom-all", action: () => show(0, whole) },
  { keys: ["["], button: "path-back", action: () => followPath(-1) },
  { keys: ["]"], button: "path-on", action: () => followPath(1) },
  { keys: ["n"], action: () => selectNeighbour(1) },
  { keys: ["p"], action: () => selectNeighbour(-1) },
  { keys: ["ArrowLeft"], action: () => pan(-0.2) },
  { keys: ["ArrowRight"], action: () => pan(0.2) },
];

function onKey(event) {
  // AltGr, which some keyboards need for brackets, shows as Ctrl and Alt together.
  const isShortcut = event.metaKey || event.ctrlKey !== event.altKey;
  const scrollsSideways = event.key.startsWith("Arrow") && event.target.closest("#tables, #side");
  if (isShortcut || scrollsSideways || event.target === byId("filter")) return;
  const command = COMMANDS.find(({ keys }) => keys.includes(event.key));
  if (!command) return;
  event.preventDefault();
  command.action();
}

function makeMovable(canvas, runAt) {
  let drag = null;
  // The wheel alone scrolls. A pinch on a touch pad comes with Ctrl.
  const onWheel = (event) => {
    if (event.offsetX < LEFT || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(Math.min(event.deltaY / 300, 1), -1)), timeAt(event.offsetX));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, from: state.from, to: state.to, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return;
    drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3;
    const shift = ((drag.x - event.clientX) / plotWidth()) * (drag.to - drag.from);
    if (drag.hasMoved) show(drag.from + shift, drag.to + shift);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.hasMoved) select(runAt(event));
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => {
    drag = null;
  });
  canvas.addEventListener("dblclick", fitSelected);
}

export function startControls() {
  for (const { button, action } of COMMANDS) {
    if (button) byId(button).addEventListener("click", action);
  }
  addEventListener("keydown", onKey);
  makeMovable(byId("ruler"), runOnRuler);
  makeMovable(byId("timeline"), runOnTracks);
  on("view", () => {
    byId("range").value = `${micros(state.from)} to ${micros(state.to)}`;
  });
}
