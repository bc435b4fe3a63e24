"use strict";
// The run's data, the selection and the details of the selected kernel.
// Names come from users' models, so they only ever go into textContent.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const kernelOfTask = new Map(data.kernels.map((kernel) => [kernel.task, kernel]));
const adviceOf = new Map(data.advice.map((advice) => [advice.kernel, advice]));
const memoryOf = new Map(data.memory);
const coreKernels = data.kernels.filter((kernel) => kernel.on_cores);

const PIPE_COLOURS = {
  s: "#8d97a8", v: "#35a873", m: "#e0603f", mte1: "#e3b032", mte2: "#4a90dd", mte3: "#a476d6",
  fix: "#d770a8", latency: "#cfd5de", waiting: "#e9ecf0",
};
const PIPE_TITLES = {
  s: "s (scalar)", v: "v (vector)", m: "m (cube)", mte1: "mte1 (to L0)", mte2: "mte2 (load)",
  mte3: "mte3 (store)", fix: "fix (from L0C)",
};
const UNIT_COLOURS = { cube: "#f3b29f", vector: "#a3dcc0", mix: "#f5d98b", combined: "#f5d98b" };
const unitColour = (kernel) => UNIT_COLOURS[kernel.unit] ?? "#d5dae3";

const percent = (share) => `${Math.round(100 * share)}%`;
const micros = (time) => `${time.toFixed(time < 1 ? 3 : 2)} µs`;

function element(tag, parent, text = "", properties = {}) {
  const made = Object.assign(document.createElement(tag), { textContent: text }, properties);
  parent.append(made);
  return made;
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

function withTip(target, textAt) {
  target.addEventListener("pointermove", (event) => showTip(event, textAt(event)));
  target.addEventListener("pointerleave", (event) => showTip(event, null));
}

const describe = (kernel) => [kernel.name, micros(kernel.time_us), ...kernel.nodes.slice(-1)].join("\n");

let selected = null;
const onSelect = [];

function select(kernel) {
  selected = kernel;
  onSelect.forEach((update) => update());
}

onSelect.push(() => {
  const details = byId("details"), kernel = selected, advice = adviceOf.get(kernel.name);
  details.replaceChildren();
  element("h3", details, kernel.name, { id: "selected" });
  const where = `${kernel.blocks} ${kernel.unit} block${kernel.blocks === 1 ? "" : "s"}`;
  element("p", details, `${micros(kernel.time_us)} from ${micros(kernel.start_us)}, on ${where}`);
  if (advice) {
    element("h3", details, `Bound: ${advice.bound}`);
    element("p", details, `${advice.finding} ${advice.remedy}`);
  }
  const used = Object.entries(memoryOf.get(kernel.name));
  if (used.length) element("h3", details, "On-chip memory");
  for (const [memory, bytes] of used) {
    const row = element("div", details, "", { className: "meter" }), max = data.capacity[memory];
    element("span", row, memory);
    element("meter", row, "", { max, value: bytes });
    element("span", row, `${(bytes / 1024).toFixed(1)} of ${max / 1024} KiB`, { className: "number" });
  }
  if (kernel.nodes.length) element("h3", details, "Nodes of the model");
  element("pre", details, kernel.nodes.join("\n"), { id: "nodes" });
});
