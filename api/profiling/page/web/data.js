// The run's data, as document.py and tracks.py write it.

import { byId } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);
export const runOfTask = new Map(data.runs.map((run) => [run.task, run]));
export const [WORK, WAIT, SUMMARY, SIGNAL] = [0, 1, 2, 3];

/** Stands in for a run where the time between kernels is selected. */
export const between = { ...data.byKernel.at(-1), start_us: 0, nodes: [] };

/** Columns, which are empty until `unpack` has finished. */
export const spans = { start: [] };
export const steps = { start: [] };
export const listings = new Map();

const ARRAYS = { f8: Float64Array, f4: Float32Array, i4: Int32Array };

function inflated(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) {
    bytes[index] = letters.charCodeAt(index);
  }
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function columnsOf(packed) {
  const columns = {};
  for (const [name, [kind, text]] of Object.entries(packed)) {
    columns[name] = new ARRAYS[kind](await inflated(text).arrayBuffer());
  }
  return columns;
}

/** Spans of a track may overlap, so a search goes by the latest end so far. */
function addReach(columns, ranges) {
  columns.reach = new Float64Array(columns.start.length);
  for (const { from, to } of ranges) {
    let reach = 0;
    for (let index = from; index < to; index++) {
      reach = Math.max(reach, columns.start[index] + columns.length[index]);
      columns.reach[index] = reach;
    }
  }
}

export async function unpack() {
  const [ownSpans, ownSteps, ownListings] = await Promise.all([
    columnsOf(data.spans),
    columnsOf(data.steps),
    inflated(data.listings).json(),
  ]);
  addReach(ownSpans, data.tracks);
  addReach(ownSteps, [{ from: 0, to: ownSteps.start.length }]);
  Object.assign(spans, ownSpans);
  Object.assign(steps, ownSteps);
  for (const [symbol, levels] of ownListings) {
    listings.set(symbol, levels);
  }
}

/** Calls `visit` with the index of each entry of the range that touches this stretch of time. */
export function forEachWithin(columns, range, from, to, visit) {
  if (!columns.reach) return;
  let low = range.from;
  let high = range.to;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (columns.reach[middle] < from) low = middle + 1;
    else high = middle;
  }
  for (let index = low; index < range.to && columns.start[index] <= to; index++) {
    if (columns.start[index] + columns.length[index] >= from) visit(index);
  }
}

export const wholePath = () => ({ from: 0, to: steps.start.length });

export function longestOf(runs) {
  return runs.reduce((a, b) => (b.time_us > a.time_us ? b : a), runs[0]);
}

export const runsNamed = (name) => data.runs.filter((run) => run.name === name);
