// The selected run: its own figures, its schedule, its longest waits and its IR.

import { between, data, listings, runOfTask, SUMMARY, spans, WAIT, WORK } from "./data.js";
import { coreName, enderOf } from "./describe.js";
import { byId, element } from "./dom.js";
import { counted, largestShares, micros, stretch } from "./format.js";
import { on, showAround, state } from "./state.js";
import { gainOf } from "./tables.js";
import { Tabs } from "./tabs.js";
import { reveal } from "./tracks.js";

const WAITS_LISTED = 3;
const memoryOf = new Map(data.memory);

/** The run's longest waits that something else ended, and the span of its work that ends last. */
function survey(run) {
  const isOwn = run === between ? (task) => !runOfTask.has(task) : (task) => task === run.task;
  const endOf = (index) => spans.start[index] + spans.length[index];
  // An idle core may start to wait long before the run does.
  const lengthOf = (index) => endOf(index) - Math.max(spans.start[index], run.start_us);
  const waits = [];
  let last;
  for (const track of spans.reach ? data.tracks : []) {
    let longest;
    for (let index = track.from; index < track.to && track.core >= 0; index++) {
      if (!isOwn(spans.task[index])) continue;
      const kind = spans.kind[index];
      const isWait = kind === WAIT && spans.byChip[index] >= 0;
      if (isWait && (longest === undefined || lengthOf(index) > lengthOf(longest))) longest = index;
      if ((kind === WORK || kind === SUMMARY) && (!last || endOf(index) > endOf(last.index)))
        last = { track, index };
    }
    if (lengthOf(longest) > 0) waits.push({ track, index: longest, length: lengthOf(longest) });
  }
  waits.sort((a, b) => b.length - a.length);
  return { waits: waits.slice(0, WAITS_LISTED), last };
}

function addLink(parent, text, { track, index }) {
  element("button", parent, text, { type: "button", className: "link" }).addEventListener(
    "click",
    () => {
      reveal(track.chip, track.core, track.pipe);
      showAround(spans.start[index], spans.length[index], 0.5);
    },
  );
}

function addWaits(parent, run) {
  const { waits, last } = survey(run);
  if (!waits.length && !last) return;
  element("h3", parent, "Waits");
  const list = element("div", parent, "", { id: "waits" });
  if (last && run !== between)
    addLink(list, `The last to finish is ${coreName(last.track.chip, last.track.core)}.`, last);
  for (const wait of waits) {
    const { track, index, length } = wait;
    const where = `${coreName(track.chip, track.core)} (${data.pipes[track.pipe]})`;
    addLink(list, `${micros(length)} on ${where}, ${enderOf(index)}.`, wait);
  }
}

function addMemory(parent, run) {
  const used = Object.entries(memoryOf.get(run.symbol));
  if (used.length) element("h3", parent, "On-chip memory");
  for (const [memory, bytes] of used) {
    const row = element("div", parent, "", { className: "meter" });
    const max = data.capacity[memory];
    element("span", row, memory);
    element("meter", row, "", { max, value: bytes, ariaLabel: memory });
    element("span", row, `${(bytes / 1024).toFixed(1)} of ${max / 1024} KiB`, {
      className: "number",
    });
  }
}

function addRun(parent, run) {
  element(
    "p",
    parent,
    `${stretch(run.start_us, run.time_us)}, on ${counted(run.blocks, `${run.unit} block`)}.`,
  );
  element(
    "p",
    parent,
    `The critical path spends ${micros(run.path_us)} in it. Layer: ${run.layer}.`,
    {
      className: "quiet",
    },
  );
  if (run.bound) {
    element("h3", parent, `Bound: ${run.bound}`);
    element("p", parent, run.finding, { id: "finding" });
  }
  for (const advice of data.advice.filter(({ kernel }) => kernel === run.name)) {
    element("p", parent, `${advice.remedy} Gain: ${gainOf(advice)}.`);
  }
  const schedule = listings.get(run.symbol)?.schedule;
  if (schedule) {
    element("h3", parent, "Schedule");
    element("pre", parent, schedule, { id: "schedule" });
  }
}

function drawDetails() {
  const details = byId("details");
  const run = state.selected;
  details.replaceChildren();
  element("h2", details, run.name, { id: "selected" });
  if (run === between) {
    element(
      "p",
      details,
      `${micros(run.path_us)} of the critical path: ${largestShares(run.causes, 6)}.`,
    );
    addWaits(details, run);
    return;
  }
  addRun(details, run);
  addWaits(details, run);
  addMemory(details, run);
  if (run.nodes.length) element("h3", details, "Nodes of the model");
  element("pre", details, run.nodes.join("\n"), { id: "nodes", tabIndex: 0 });
}

export function startDetails() {
  const tabs = new Tabs(byId("levels"), byId("listings"));
  const levels = ["graph", "tile", "aicore"].map((level) => [
    level,
    tabs.add(`${level} IR`, "pre"),
  ]);
  on("selection", () => {
    drawDetails();
    const own = listings.get(state.selected.symbol) ?? {};
    for (const [level, { tab, panel }] of levels) {
      tab.hidden = !own[level];
      panel.textContent = own[level] ?? "";
    }
    if (tabs.current.tab.hidden)
      tabs.open(tabs.entries.find(({ tab }) => !tab.hidden) ?? tabs.current);
  });
}
