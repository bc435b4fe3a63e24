// The tables: totals, runs, advice, the other run and the links.

import { between, data, longestOf, runsNamed } from "./data.js";
import { element } from "./dom.js";
import { counted, largestShares, micros, percent } from "./format.js";
import { makeTable, numberColumn, textColumn } from "./table.js";

const wordsOfRuns = (runs) => runs.flatMap((run) => [run.name, ...run.nodes]);
const megabytes = (title, key) => numberColumn(title, (item) => item[key] / 1e6, 2, true);

/** `key` is the property of a run that the totals are grouped by. */
export function totalsTable(panel, id, heading, totals, key) {
  const runsIn = (total) =>
    total.runs ? data.runs.filter((run) => run[key] === total.name) : [between];
  const share = numberColumn("share", (total) => total.path_us / (data.time || 1), 0);
  const columns = [
    textColumn(heading, (total) => total.name),
    numberColumn("runs", (total) => total.runs, 0, true),
    numberColumn("time (µs)", (total) => total.time_us, 2),
    numberColumn("on the path (µs)", (total) => total.path_us, 2, true),
    { ...share, text: (total) => percent(share.value(total)) },
    megabytes("HBM (MB)", "hbm_bytes"),
    ...(data.chips > 1 ? [megabytes("links (MB)", "link_bytes")] : []),
    textColumn("path spent on", (total) => largestShares(total.causes, 3)),
  ];
  makeTable(panel, id, columns, totals, {
    runOf: (total) => longestOf(runsIn(total)),
    holds: (total, run) => (total.runs ? run[key] === total.name : run === between),
    wordsOf: (total) => [total.name, ...wordsOfRuns(runsIn(total))],
  });
}

export function runsTable(panel) {
  const busiest = (run) => Object.entries(run.pipes).reduce((a, b) => (b[1] > a[1] ? b : a));
  const columns = [
    textColumn("kernel", (run) => run.name),
    numberColumn("start (µs)", (run) => run.start_us, 2),
    numberColumn("time (µs)", (run) => run.time_us, 2),
    textColumn("unit", (run) => run.unit),
    numberColumn("blocks", (run) => run.blocks, 0),
    numberColumn("HBM (MB)", (run) => run.hbm_bytes / 1e6, 2),
    textColumn("busiest pipe", (run) =>
      run.onCores ? `${busiest(run)[0]} ${percent(busiest(run)[1])}` : "",
    ),
    textColumn("bound", (run) => run.bound),
    textColumn("last node", (run) => run.nodes.at(-1) ?? ""),
  ];
  makeTable(panel, "kernels", columns, data.runs, {
    runOf: (run) => run,
    holds: (run, selected) => run === selected,
    wordsOf: (run) => wordsOfRuns([run]),
  });
}

export function gainOf(advice) {
  if (advice.tried_us === null) return `at most ${micros(advice.max_gain_us)}`;
  return `${micros(data.time - advice.tried_us)}, tried`;
}

export function adviceTable(panel) {
  const remedyOf = (advice) =>
    advice.cause === "several" && advice.flags
      ? `${advice.remedy} ${advice.flags.join(" ")}`
      : advice.remedy;
  const columns = [
    textColumn("kernel", (advice) => advice.kernel),
    textColumn("gain", gainOf),
    textColumn("try", remedyOf, "prose"),
    textColumn("why", (advice) => advice.finding, "prose"),
  ];
  if (!data.advice.length) element("p", panel, "No edit is known to gain anything.");
  makeTable(panel, "advice", columns, data.advice, {
    runOf: (advice) => longestOf(runsNamed(advice.kernel)),
    holds: (advice, run) => advice.kernel === run.name,
    wordsOf: (advice) => [advice.kernel, ...wordsOfRuns(runsNamed(advice.kernel))],
  });
}

export function besideTable(panel) {
  const { name, time, changes } = data.beside;
  element("p", panel, `This run takes ${micros(data.time)}, and ${name} ${micros(time)}.`);
  const isBetween = (change) => !change.kernels.length && !change.other_kernels.length;
  const gain = numberColumn("gain (µs)", (change) => change.gain_us, 2, true);
  const columns = [
    textColumn("kernels", (change) => change.label, "prose"),
    numberColumn("other (µs)", (change) => change.other_us, 2, true),
    numberColumn("this (µs)", (change) => change.time_us, 2, true),
    {
      ...gain,
      toneOf: (change) =>
        ({ 1: "gain", "-1": "loss" })[Math.sign(Math.round(100 * change.gain_us))],
    },
    textColumn("what changed", (change) => change.why, "prose"),
  ];
  makeTable(panel, "beside", columns, changes, {
    runOf: (change) => (isBetween(change) ? between : longestOf(change.kernels.flatMap(runsNamed))),
    holds: (change, run) =>
      run === between ? isBetween(change) : change.kernels.includes(run.name),
    wordsOf: (change) => [change.label, ...wordsOfRuns(change.kernels.flatMap(runsNamed))],
  });
}

export function linksTable(panel) {
  const simulated = data.kinds.flat().length;
  const kinds = data.kinds.map((chips) => chips.join(", ")).join("; ");
  const text =
    simulated < data.chips
      ? `The ${data.chips} chips are alike, so chip 0 was simulated and stands for all.`
      : `There ${data.kinds.length === 1 ? "is" : "are"} ${counted(data.kinds.length, "kind")} of chip: ${kinds}. The timeline shows the first chip of each kind, for up to ${data.maxKinds} kinds.`;
  element("p", panel, text, { id: "kinds" });
  const columns = [
    textColumn("chip", (link) => `chip ${link.chip}`),
    textColumn("peer", (link) => `chip ${link.peer}`),
    numberColumn("bytes written to it", (link) => link.written, 0, true),
    numberColumn("bytes read from it", (link) => link.read, 0, true),
  ];
  makeTable(panel, "links", columns, data.links, {
    runOf: () => undefined,
    holds: () => false,
    wordsOf: (link) => [`chip ${link.chip}`, `chip ${link.peer}`],
  });
}
