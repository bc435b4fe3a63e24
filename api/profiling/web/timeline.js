// The zoomable timeline: kernels above, and a track for each core and pipe below.

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

const starts = unpack(data.starts, Float64Array), lengths = unpack(data.lengths, Float32Array);
const spanSites = unpack(data.span_sites, Uint32Array), spanTasks = unpack(data.span_tasks, Uint32Array);
const LEFT = 170, ROW = 17, AXIS = 20, LANE = 22, SHORTEST_US = 0.005;
const laneCount = data.kernels.reduce((count, kernel) => Math.max(count, kernel.lane + 1), 1);
const whole = Math.max(data.time, SHORTEST_US), view = { from: 0, to: whole };

const shownTracks = () => data.tracks.filter((track) => track.is_first || byId("all-cores").checked);
const plotWidth = () => Math.max(byId("tracks").clientWidth - LEFT, 1);
const xOf = (time, width) => LEFT + ((time - view.from) / (view.to - view.from)) * width;
const timeAt = (x) => view.from + ((x - LEFT) / plotWidth()) * (view.to - view.from);

function prepare(canvas, height) {
  // Browsers refuse a canvas of more than about 16,000 pixels a side.
  const scale = Math.min(devicePixelRatio, 16000 / Math.max(height, 1)), width = LEFT + plotWidth();
  Object.assign(canvas, { width: width * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  return pen;
}

function box(pen, left, right, top, height, colour, label) {
  left = Math.max(left, LEFT);
  pen.fillStyle = colour;
  pen.fillRect(left, top, Math.max(right - left - (right - left > 4), 0.6), height);
  const letters = Math.floor((right - left - 6) / 7);
  if (letters >= Math.min(label.length, 5)) {
    pen.fillStyle = "#10151d";
    pen.fillText(label.length > letters ? `${label.slice(0, letters - 1)}…` : label, left + 3, top + height / 2 + 1);
  }
  return left;
}

function drawRuler(width) {
  const pen = prepare(byId("ruler"), AXIS + laneCount * LANE + 4);
  const rough = ((view.to - view.from) / width) * 110, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  pen.fillStyle = "#5b6577";
  pen.fillText("kernels", 0, AXIS + LANE / 2);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    pen.fillRect(xOf(tick * step, width), 4, 1, AXIS - 6);
    pen.fillText(`${+(tick * step).toFixed(4)} µs`, xOf(tick * step, width) + 4, AXIS / 2);
  }
  for (const kernel of data.kernels) {
    const end = kernel.start_us + kernel.time_us, top = AXIS + kernel.lane * LANE;
    if (end < view.from || kernel.start_us > view.to) continue;
    const right = xOf(end, width);
    const left = box(pen, xOf(kernel.start_us, width), right, top, LANE - 2, unitColour(kernel), kernel.name);
    if (kernel === selected) pen.strokeRect(left, top, right - left, LANE - 2);
  }
}

function firstEndingAfter(track, time) {
  let low = track.from, high = track.to;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (starts[middle] + lengths[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

function drawTrack(pen, track, top, width) {
  // Spans under a pixel add up to its shade, so that a busy pipe looks darker than an idle one.
  const colour = PIPE_COLOURS[data.pipes[track.pipe]], cover = new Float32Array(width + 1);
  for (let i = firstEndingAfter(track, view.from); i < track.to && starts[i] <= view.to; i++) {
    const left = xOf(starts[i], width), right = xOf(starts[i] + lengths[i], width);
    if (right - left < 1) cover[Math.max(Math.floor(left - LEFT), 0)] += right - left;
    else box(pen, left, right, top + 1, ROW - 2, colour, data.sites[spanSites[i]][0]);
  }
  pen.fillStyle = colour;
  cover.forEach((share, x) => {
    if (!share) return;
    pen.globalAlpha = Math.min(0.2 + share, 1);
    pen.fillRect(LEFT + x, top + 1, 1, ROW - 2);
  });
  pen.globalAlpha = 1;
}

function drawTimeline() {
  const tracks = shownTracks();
  byId("timeline").style.height = `${tracks.length * ROW}px`; // A scroll bar may take some width.
  const pen = prepare(byId("timeline"), tracks.length * ROW), width = plotWidth();
  if (selected) {
    const right = xOf(selected.start_us + selected.time_us, width);
    if (right > LEFT) box(pen, xOf(selected.start_us, width), right, 0, tracks.length * ROW, "#edf3fd", "");
  }
  tracks.forEach((track, row) => {
    if (track.core !== tracks[row - 1]?.core) {
      pen.fillStyle = "#dde0e6";
      pen.fillRect(0, row * ROW, LEFT + width, 1);
      pen.fillStyle = "#1c2330";
      pen.fillText(track.core, 0, (row + 0.55) * ROW);
    }
    pen.fillStyle = "#5b6577";
    pen.fillText(PIPE_TITLES[data.pipes[track.pipe]], 72, (row + 0.55) * ROW);
    drawTrack(pen, track, row * ROW, width);
  });
  drawRuler(width);
  byId("range").value = `${micros(view.from)} to ${micros(view.to)}`;
}

function show(from, to) {
  const length = Math.min(Math.max(to - from, SHORTEST_US), whole);
  view.from = Math.min(Math.max(from, 0), whole - length);
  view.to = view.from + length;
  drawTimeline();
}

function zoom(factor, centre = (view.from + view.to) / 2) {
  const scale = Math.max(factor, SHORTEST_US / (view.to - view.from));
  show(centre - (centre - view.from) * scale, centre + (view.to - centre) * scale);
}

function fitKernel() {
  const margin = selected.time_us / 10;
  show(selected.start_us - margin, selected.start_us + selected.time_us + margin);
}

function kernelAt(event) {
  const lane = Math.floor((event.offsetY - AXIS) / LANE), time = timeAt(event.offsetX);
  const covers = (kernel) => kernel.start_us <= time && time <= kernel.start_us + kernel.time_us;
  return event.offsetX < LEFT ? undefined : data.kernels.find((k) => k.lane === lane && covers(k));
}

function spanAt(event) {
  const track = shownTracks()[Math.floor(event.offsetY / ROW)];
  if (!track || event.offsetX < LEFT) return undefined;
  const index = firstEndingAfter(track, timeAt(event.offsetX - 1));
  return index < track.to && starts[index] <= timeAt(event.offsetX + 1) ? index : undefined;
}

function makeMovable(canvas, pick) {
  let drag = null;
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < LEFT) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(Math.min(event.deltaY / 300, 1), -1)), timeAt(event.offsetX));
  }, { passive: false });
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, ...view, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || !(drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3)) return;
    const shift = ((drag.x - event.clientX) / plotWidth()) * (drag.to - drag.from);
    show(drag.from + shift, drag.to + shift);
  });
  canvas.addEventListener("pointerup", (event) => {
    const kernel = drag && !drag.hasMoved && pick(event);
    drag = null;
    if (kernel) select(kernel);
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("dblclick", () => selected && fitKernel());
}

makeMovable(byId("ruler"), kernelAt);
makeMovable(byId("timeline"), (event) => kernelOfTask.get(spanTasks[spanAt(event)]));
withTip(byId("ruler"), (event) => kernelAt(event) && describe(kernelAt(event)));
withTip(byId("timeline"), (event) => {
  const index = spanAt(event);
  if (index === undefined) return null;
  const [name, place] = data.sites[spanSites[index]], kernel = kernelOfTask.get(spanTasks[index]);
  return [`${name}, ${micros(lengths[index])}`, kernel?.name ?? "between kernels", place].join("\n");
});
byId("zoom-in").addEventListener("click", () => zoom(0.5));
byId("zoom-out").addEventListener("click", () => zoom(2));
byId("zoom-all").addEventListener("click", () => show(0, whole));
byId("zoom-kernel").addEventListener("click", fitKernel);
byId("all-cores").addEventListener("change", drawTimeline);
addEventListener("resize", drawTimeline);
onSelect.push(() => {
  byId("zoom-kernel").disabled = false;
  const isOutside = selected.start_us > view.to || selected.start_us + selected.time_us < view.from;
  if (isOutside) fitKernel();
  else drawTimeline();
});
drawTimeline();
