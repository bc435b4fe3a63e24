// Runs, spans and steps of the critical path in words.

import {
  between,
  data,
  forEachWithin,
  runOfTask,
  SUMMARY,
  spans,
  steps,
  WAIT,
  WORK,
  wholePath,
} from "./data.js";
import { micros, stretch } from "./format.js";

const CAUSE_TEXTS = {
  latency: "the latency of a result",
  flag: "a flag between two pipes",
  barrier: "a signal on its way between cores",
  counter: "a counter in global memory",
  event: "an event between a task and a kernel",
  link: "a link between chips",
  code: "a wait for code",
  launch: "a launch",
  unknown: "an unknown cause",
};
const WAITS_FOR = {
  wait_flag: "a flag from another pipe",
  wait_cross_flag: "a signal from other cores",
  wait_counter: "a counter that other cores raise",
  wait_event: "an event",
  wait_peer: "another chip",
  pipe_barrier: "earlier instructions to complete",
  "wait for code": "its next instructions to reach the ICache",
};

const joinLines = (...parts) => parts.filter(Boolean).join("\n");

export function coreName(chip, core) {
  const name = core < 0 ? "links" : data.cores[core];
  return data.chips > 1 ? `chip ${chip} ${name}` : name;
}

/** Without a place of its own, an entry is named by the last node of its run. */
function origin(task, place) {
  const run = runOfTask.get(task) ?? between;
  const where = data.texts[place] || run.nodes.at(-1);
  return where ? `${run.name}, ${where}` : run.name;
}

export function describeRun(run) {
  return joinLines(run.name, stretch(run.start_us, run.time_us), run.nodes.at(-1));
}

export function enderOf(index) {
  if (spans.byChip[index] < 0) return "";
  const name = data.texts[spans.byName[index]];
  const core = coreName(spans.byChip[index], spans.byCore[index]);
  return `ended by ${name} on ${core}, in ${origin(spans.byTask[index], spans.byPlace[index])}`;
}

export function describeSpan(index) {
  const name = data.texts[spans.name[index]];
  const kind = spans.kind[index];
  const peer = spans.peer[index];
  return joinLines(
    kind === WAIT ? `${name}: waits for ${WAITS_FOR[name] ?? "its pipes"}` : name,
    stretch(spans.start[index], spans.length[index]),
    kind === SUMMARY && `busy for ${micros(spans.busy[index])} of that`,
    peer >= 0 && `over the link to chip ${peer}`,
    origin(spans.task[index], spans.place[index]),
    enderOf(index),
  );
}

/** Of the spans near this time: work before a wait before the rest, and then the shortest. */
export function spanAt(track, from, to) {
  const rank = (index) => [WAIT, WORK].indexOf(spans.kind[index]);
  let best;
  forEachWithin(spans, track, from, to, (index) => {
    const isBetter =
      best === undefined ||
      (rank(index) - rank(best) || spans.length[best] - spans.length[index]) > 0;
    if (isBetter) best = index;
  });
  return best;
}

/** A pipe with no span has been given nothing, so the reason lies with its core's scalar unit. */
export function describeGap(track, time) {
  const scalar = data.tracks.find(
    (other) => other.chip === track.chip && other.core === track.core && other.pipe === 0,
  );
  const index = scalar && scalar !== track ? spanAt(scalar, time, time) : undefined;
  if (index !== undefined && spans.kind[index] !== SUMMARY) {
    return `idle, since nothing is issued to it. The scalar unit:\n${describeSpan(index)}`;
  }
  const step = stepAt(time);
  return joinLines("idle", step !== undefined && `Meanwhile, ${describeStep(step)}`);
}

export function stepAt(time) {
  let found;
  forEachWithin(steps, wholePath(), time, time, (index) => {
    found = index;
  });
  return found;
}

export function describeStep(index, length = steps.length[index]) {
  const cause = data.causes[steps.cause[index]];
  const core = coreName(steps.chip[index], steps.core[index]);
  const name = data.texts[steps.name[index]];
  const what = CAUSE_TEXTS[cause] ?? `work of the pipe ${cause}`;
  return joinLines(
    `the critical path is in ${what}${name ? ` (${name})` : ""} on ${core}`,
    stretch(steps.start[index], length),
    cause !== "launch" && origin(steps.task[index], steps.place[index]),
  );
}
