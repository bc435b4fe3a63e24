// The sortable table of kernels.

const busiest = (kernel) => Object.entries(kernel.pipes).reduce((a, b) => (b[1] > a[1] ? b : a));
const fullest = (kernel) =>
  Object.entries(memoryOf.get(kernel.name))
    .filter(([memory]) => memory !== "bias")
    .map(([memory, bytes]) => [memory, bytes / data.capacity[memory]])
    .reduce((a, b) => (b[1] > a[1] ? b : a), ["", 0]);
const numeric = (title, value, digits) => ({ title, value, text: (k) => value(k).toFixed(digits) });
const ranked = (title, pair) => ({ title, value: (k) => pair(k)[1], text: (k) => `${pair(k)[0]} ${percent(pair(k)[1])}` });
const COLUMNS = [
  { title: "kernel", value: (kernel) => kernel.name },
  numeric("start (µs)", (kernel) => kernel.start_us, 2),
  numeric("time (µs)", (kernel) => kernel.time_us, 2),
  { title: "unit", value: (kernel) => kernel.unit },
  numeric("blocks", (kernel) => kernel.blocks, 0),
  numeric("HBM (MB)", (kernel) => kernel.hbm_bytes / 1e6, 2),
  ranked("busiest pipe", busiest),
  ranked("fullest memory", fullest),
  { title: "bound", value: (kernel) => adviceOf.get(kernel.name)?.bound ?? "" },
  { title: "last node", value: (kernel) => kernel.nodes.at(-1) ?? "" },
];

const table = byId("kernels"), headings = table.tHead.insertRow();
const tableRows = coreKernels.map((kernel) => {
  const row = element("tr", table.tBodies[0], "", { tabIndex: 0 });
  for (const { text, value } of COLUMNS) {
    element("td", row, (text ?? value)(kernel), { className: text ? "number" : "" });
  }
  // Long names differ at their ends.
  if (row.lastChild.textContent.length > 34) row.lastChild.textContent = `…${row.lastChild.textContent.slice(-33)}`;
  row.lastChild.title = kernel.nodes.join("\n");
  row.addEventListener("click", () => select(kernel));
  row.addEventListener("keydown", (event) => event.key === "Enter" && select(kernel));
  onSelect.push(() => row.classList.toggle("selected", selected === kernel));
  return { row, kernel };
});

for (const column of COLUMNS) {
  const heading = element("th", headings, "", { className: column.text ? "number" : "" });
  element("button", heading, column.title);
  heading.addEventListener("click", () => {
    const order = heading.getAttribute("aria-sort");
    const descends = order ? order === "ascending" : Boolean(column.text);
    [...headings.cells].forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
    const compare = column.text ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    tableRows.sort((a, b) => (descends ? -1 : 1) * compare(column.value(a.kernel), column.value(b.kernel)));
    tableRows.forEach(({ row }) => table.tBodies[0].append(row));
  });
}

byId("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const { row, kernel } of tableRows) {
    row.hidden = ![kernel.name, ...kernel.nodes].some((name) => name.toLowerCase().includes(wanted));
  }
});

if (coreKernels.length) select(coreKernels.reduce((a, b) => (b.time_us > a.time_us ? b : a)));
