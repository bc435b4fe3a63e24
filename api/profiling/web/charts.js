// The flame graph and the roofline.

function drawFlameGraph() {
  const total = data.advice.reduce((sum, advice) => sum + advice.time_us, data.between);
  const frame = (level, from, time, colour, label, tip) => {
    const made = element("div", byId("flame"), time / total > 0.02 ? label : "", { className: "frame" });
    const [left, width] = [from, time].map((x) => `${(100 * x) / total}%`);
    Object.assign(made.style, { top: `${26 * level}px`, left, width, background: colour });
    withTip(made, () => tip);
    return made;
  };
  if (total) frame(0, 0, total, "#d5dae3", `model: ${micros(data.time)}`, "Kernels may overlap, so their sum can be more.");
  let from = 0;
  for (const advice of data.advice) {
    const runs = coreKernels.filter((kernel) => kernel.name === advice.kernel);
    const slowest = runs.reduce((a, b) => (b.time_us > a.time_us ? b : a));
    const label = `${advice.kernel} × ${advice.runs}`, tip = `${label}\n${micros(advice.time_us)}`;
    const made = [frame(1, from, advice.time_us, unitColour(slowest), label, `${tip}\n${advice.finding}`)];
    const sum = Object.values(advice.path).reduce((a, b) => a + b, 0) || 1;
    let at = from;
    for (const [pipe, share] of Object.entries(advice.path)) {
      const time = (share / sum) * advice.time_us;
      made.push(frame(2, at, time, PIPE_COLOURS[pipe], pipe, `${tip}\n${pipe}: ${percent(share)}`));
      at += time;
    }
    made.forEach((part) => part.addEventListener("click", () => select(slowest)));
    onSelect.push(() => made[0].classList.toggle("selected", selected.name === advice.kernel));
    from += advice.time_us;
  }
  const between = `between kernels: ${micros(data.between)}`;
  if (total) frame(1, from, data.between, PIPE_COLOURS.waiting, between, `${between}\nBarriers and launches.`);
}

function drawRoofline() {
  const svg = byId("roofline"), [left, right, top, bottom] = [56, 630, 12, 282];
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS(svg.namespaceURI, tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    made.textContent = text;
    return svg.appendChild(made);
  };
  const points = coreKernels
    .map((kernel) => ({ kernel, work: 2 * kernel.macs + kernel.vector_operations }))
    .filter(({ kernel, work }) => work && kernel.gm_bytes && kernel.time_us)
    .map(({ kernel, work }) => ({ kernel, x: work / kernel.gm_bytes, y: work / kernel.time_us }));
  const peak = Math.max(...Object.values(data.roofs.compute));
  const decades = (values) => [
    Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b)))),
    Math.ceil(Math.log10(values.reduce((a, b) => Math.max(a, b)))),
  ];
  const [x0, x1] = decades([0.5, (4 * peak) / data.roofs.memory.HBM, ...points.map((p) => p.x)]);
  const [y0, y1] = decades([peak / 1e3, 1.3 * peak, ...points.map((p) => p.y)]);
  const x = (value) => left + ((Math.log10(value) - x0) / (x1 - x0)) * (right - left);
  const y = (value) => bottom - ((Math.log10(value) - y0) / (y1 - y0)) * (bottom - top);
  const number = (exponent) => String(+`1e${exponent}`);
  for (let at = x0; at <= x1; at++) {
    shape("line", { x1: x(10 ** at), x2: x(10 ** at), y1: top, y2: bottom, stroke: "#e9ecf0" });
    shape("text", { x: x(10 ** at), y: bottom + 14, "text-anchor": at < x1 ? "middle" : "end" }, number(at));
  }
  for (let at = y0; at <= y1; at++) {
    shape("line", { x1: left, x2: right, y1: y(10 ** at), y2: y(10 ** at), stroke: "#e9ecf0" });
    shape("text", { x: left - 5, y: y(10 ** at) + 4, "text-anchor": "end" }, number(at - 6));
  }
  shape("text", { x: 340, y: 314, "text-anchor": "middle" }, "operations per byte of global memory traffic");
  shape("text", { transform: "translate(11 150) rotate(-90)", "text-anchor": "middle" }, "10¹² operations per second");
  const roof = (xa, ya, xb, yb) => shape("line", { x1: x(xa), y1: y(ya), x2: x(xb), y2: y(yb), stroke: "#5b6577" });
  for (const [name, rate] of Object.entries(data.roofs.compute)) {
    roof(Math.max(rate / data.roofs.memory.L2, 10 ** x0), rate, 10 ** x1, rate);
    shape("text", { x: right - 4, y: y(rate) - 4, "text-anchor": "end" }, name);
  }
  for (const [name, rate] of Object.entries(data.roofs.memory)) {
    const start = Math.max(10 ** x0, 10 ** y0 / rate);
    roof(start, start * rate, peak / rate, peak);
    shape("text", { x: x(start) + 6, y: y(start * rate) + (name === "L2" ? -12 : 12) }, name);
  }
  for (const point of points) {
    const radius = 3.5 + 7 * Math.sqrt(point.kernel.time_us / data.time), fill = unitColour(point.kernel);
    const dot = shape("circle", { cx: x(point.x), cy: y(point.y), r: radius, fill, stroke: "#5b6577" });
    withTip(dot, () => describe(point.kernel));
    dot.addEventListener("click", () => select(point.kernel));
    onSelect.push(() => dot.classList.toggle("selected", selected === point.kernel) && svg.append(dot));
  }
  [...new Set(points.map((point) => point.kernel.unit))].forEach((unit, row) => {
    shape("rect", { x: right - 110, y: bottom - 20 - 16 * row, width: 10, height: 10, fill: unitColour({ unit }) });
    shape("text", { x: right - 95, y: bottom - 11 - 16 * row }, `${unit} kernels`);
  });
}

drawFlameGraph();
drawRoofline();
