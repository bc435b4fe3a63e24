// Above the tracks: the axis, the critical path, the kernels, and those of the other run.

import { drawBox, drawEntries, drawOutline, LEFT, penFor, timeAt } from "./canvas.js";
import { between, data, runOfTask, steps, wholePath } from "./data.js";
import { describeRun, describeStep, stepAt } from "./describe.js";
import { byId, withTip } from "./dom.js";
import { on, state } from "./state.js";
import { CAUSE_COLOURS, ink, unitColour } from "./theme.js";

const AXIS = 16;
const TALLEST_LANE = 17;
const ROOM_FOR_LANES = 100;

const laneCount = (runs) => runs.reduce((count, run) => Math.max(count, run.lane + 1), 0);
const otherRuns = data.beside?.runs ?? [];
const ownLanes = Math.max(laneCount(data.runs), 1);
const allLanes = ownLanes + laneCount(otherRuns);
const laneHeight = Math.min(TALLEST_LANE, ROOM_FOR_LANES / allLanes);
const laneTop = (lane) => AXIS + TALLEST_LANE + lane * laneHeight;

function drawAxis(pen) {
  const rough = ((state.to - state.from) / pen.width) * 110;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  for (let tick = Math.ceil(state.from / step); tick * step <= state.to; tick++) {
    pen.fillRect(pen.xOf(tick * step), 2, 1, AXIS - 4);
    pen.fillText(`${+(tick * step).toFixed(4)} µs`, pen.xOf(tick * step) + 4, AXIS / 2);
  }
}

function drawRuns(pen, runs, firstLane) {
  for (const run of runs) {
    const label = laneHeight > 12 ? run.name : "";
    drawBox(
      pen,
      run.start_us,
      run.time_us,
      laneTop(firstLane + run.lane),
      laneHeight - 2,
      unitColour(run),
      label,
    );
  }
}

function drawRuler() {
  const pen = penFor(byId("ruler"), laneTop(allLanes) + 3);
  pen.fillStyle = ink.quiet;
  pen.fillText("critical path", 0, AXIS + TALLEST_LANE / 2);
  pen.fillText(data.chips > 1 ? "kernels of chip 0" : "kernels", 0, laneTop(0.5));
  if (otherRuns.length) pen.fillText("the other run", 0, laneTop(ownLanes + 0.5));
  drawAxis(pen);
  data.causes.forEach((name, cause) => {
    drawEntries(pen, steps, wholePath(), {
      top: AXIS,
      height: TALLEST_LANE - 2,
      colour: CAUSE_COLOURS[name],
      shareOf: (index) => Number(steps.cause[index] === cause),
      labelOf: () => name,
    });
  });
  drawRuns(pen, data.runs, 0);
  drawRuns(pen, otherRuns, ownLanes);
  const { selected, leg } = state;
  if (selected?.unit)
    drawOutline(
      pen,
      selected.start_us,
      selected.time_us,
      laneTop(selected.lane),
      laneHeight - 2,
      ink.text,
    );
  if (leg) drawOutline(pen, leg.start, leg.length, AXIS, TALLEST_LANE - 2, ink.text);
}

function pointedAt(event) {
  if (event.offsetX < LEFT || event.offsetY < AXIS) return {};
  const time = timeAt(event.offsetX);
  const lane = Math.floor((event.offsetY - laneTop(0)) / laneHeight);
  const find = (runs, wanted) =>
    runs.find(
      (run) => run.lane === wanted && run.start_us <= time && time <= run.start_us + run.time_us,
    );
  if (lane >= ownLanes) return { other: find(otherRuns, lane - ownLanes) };
  return { run: find(data.runs, lane), step: stepAt(time) };
}

export function runOnRuler(event) {
  const { run, step } = pointedAt(event);
  if (run || step === undefined) return run;
  return runOfTask.get(steps.task[step]) ?? between;
}

export function startRuler() {
  on("view", drawRuler);
  withTip(byId("ruler"), (event) => {
    const { run, other, step } = pointedAt(event);
    if (run ?? other) return describeRun(run ?? other);
    return step === undefined ? null : `Here ${describeStep(step)}`;
  });
}
