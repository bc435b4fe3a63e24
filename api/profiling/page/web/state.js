// What is selected and what is in view. Each part of the page listens for the changes that it shows.

import { data } from "./data.js";

const SHORTEST_US = 0.005;
export const whole = Math.max(data.time, data.beside?.time ?? 0, SHORTEST_US);

export const state = {
  selected: null,
  from: 0,
  to: whole,
  /** The stretch of the critical path that is being followed. */
  leg: null,
};

const listeners = { selection: [], view: [] };
export const on = (change, listener) => listeners[change].push(listener);

export function announce(change) {
  for (const listener of listeners[change]) listener();
}

export function select(run) {
  if (!run) return;
  state.selected = run;
  announce("selection");
  const isOutOfView = run.start_us > state.to || run.start_us + run.time_us < state.from;
  if (run.unit && isOutOfView) fitSelected();
  else announce("view");
}

export function show(from, to) {
  const length = Math.min(Math.max(to - from, SHORTEST_US), whole);
  state.from = Math.min(Math.max(from, 0), whole - length);
  state.to = state.from + length;
  announce("view");
}

export function showAround(start, length, margin) {
  show(start - margin * length, start + length + margin * length);
}

export function fitSelected() {
  const run = state.selected;
  if (run?.unit) showAround(run.start_us, run.time_us, 0.1);
  else show(0, whole);
}

export function zoom(factor, centre = (state.from + state.to) / 2) {
  const scale = Math.max(factor, SHORTEST_US / (state.to - state.from));
  show(centre - (centre - state.from) * scale, centre + (state.to - centre) * scale);
}

export function pan(share) {
  const shift = share * (state.to - state.from);
  show(state.from + shift, state.to + shift);
}
