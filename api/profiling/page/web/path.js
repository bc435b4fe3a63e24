// Follows the critical path, one leg at a time. A leg is the steps in a row on one pipe with one cause.

import { between, runOfTask, steps } from "./data.js";
import { describeStep, stepAt } from "./describe.js";
import { byId } from "./dom.js";
import { announce, show, state } from "./state.js";
import { reveal } from "./tracks.js";

/** The view is at most so many times as long as the leg. */
const WIDEST_VIEW = 60;

function legAround(index) {
  const isAlike = (other) =>
    ["chip", "core", "pipe", "cause", "task"].every(
      (name) => steps[name][other] === steps[name][index],
    );
  let first = index;
  let last = index;
  while (isAlike(first - 1)) first--;
  while (isAlike(last + 1)) last++;
  const start = steps.start[first];
  const length = steps.start[last] + steps.length[last] - start;
  return {
    first,
    last,
    start,
    length,
    chip: steps.chip[index],
    core: steps.core[index],
    pipe: steps.pipe[index],
  };
}

function nextStep(direction) {
  const { leg, selected } = state;
  if (leg?.run === selected) return direction > 0 ? leg.last + 1 : leg.first - 1;
  const end = selected?.unit ? selected.start_us + selected.time_us : state.to;
  return (
    stepAt(direction > 0 ? (selected?.start_us ?? 0) : end) ??
    (direction > 0 ? 0 : steps.start.length - 1)
  );
}

/** It starts at the selected run's start if it goes on, and at its end if it goes back. */
export function followPath(direction) {
  const index = nextStep(direction);
  if (steps.start[index] === undefined) return;
  const leg = { ...legAround(index), run: runOfTask.get(steps.task[index]) ?? between };
  Object.assign(state, { leg, selected: leg.run });
  byId("step").value = `Here ${describeStep(leg.first, leg.length).replaceAll("\n", "; ")}`;
  reveal(leg.chip, leg.core, leg.pipe);
  announce("selection");
  const viewed = Math.max(
    Math.min(state.to - state.from, Math.max(WIDEST_VIEW * leg.length, 2)),
    1.5 * leg.length,
  );
  const centre = leg.start + leg.length / 2;
  show(centre - viewed / 2, centre + viewed / 2);
}
