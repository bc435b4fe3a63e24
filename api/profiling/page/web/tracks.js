// A track for each core and pipe. Only those that are scrolled into view are drawn.

import { drawBox, drawEntries, drawOutline, LEFT, penFor, timeAt } from "./canvas.js";
import { between, data, runOfTask, SIGNAL, SUMMARY, spans, WAIT, WORK } from "./data.js";
import { coreName, describeGap, describeSpan, spanAt } from "./describe.js";
import { byId, withTip } from "./dom.js";
import { announce, on, state } from "./state.js";
import { CAUSE_COLOURS, ink } from "./theme.js";

const ROW = 16;
const PIPE_TITLES = {
  s: "s (scalar)",
  v: "v (vector)",
  m: "m (cube)",
  mte1: "mte1 (to L0)",
  mte2: "mte2 (load)",
  mte3: "mte3 (store)",
  fix: "fix (from L0C)",
};

/** Cores outside the first block that the user has been led to. */
const revealed = new Set();
const coreKey = (track) => `${track.chip} ${track.core}`;

function shownTracks() {
  const showsAll = byId("all-cores").checked;
  return data.tracks.filter((track) => showsAll || track.isFirst || revealed.has(coreKey(track)));
}

/** A chip that has no tracks of its own is shown by the first of its kind. */
function trackFor(chip, core, pipe) {
  const shown = data.kinds.find((chips) => chips.includes(chip))[0];
  return data.tracks.find(
    (track) => track.chip === shown && track.core === core && track.pipe === pipe,
  );
}

export function reveal(chip, core, pipe) {
  const track = trackFor(chip, core, pipe);
  if (!track) return;
  revealed.add(coreKey(track));
  const tracks = shownTracks();
  byId("tracks-height").style.height = `${tracks.length * ROW}px`;
  const rowsAbove = Math.floor(byId("tracks").clientHeight / ROW / 2);
  byId("tracks").scrollTop = (tracks.indexOf(track) - rowsAbove) * ROW;
}

function drawTrack(pen, track, top) {
  const colour = CAUSE_COLOURS[data.pipes[track.pipe]];
  const only = (kind) => (index) => Number(spans.kind[index] === kind);
  const busyShare = (index) =>
    spans.kind[index] === SUMMARY ? spans.busy[index] / spans.length[index] : 0;
  const labelOf = (index) => data.texts[spans.name[index]];
  drawEntries(pen, spans, track, { top: top + 1, height: ROW - 2, colour, shareOf: busyShare });
  drawEntries(pen, spans, track, {
    top: top + ROW / 2 - 1,
    height: 3,
    colour: ink.wait,
    shareOf: only(WAIT),
  });
  drawEntries(pen, spans, track, {
    top: top + 1,
    height: ROW - 2,
    colour,
    shareOf: only(WORK),
    labelOf,
  });
  drawEntries(pen, spans, track, {
    top: top + ROW - 4,
    height: 3,
    colour: ink.text,
    shareOf: only(SIGNAL),
  });
}

function drawTracks() {
  const tracks = shownTracks();
  const scroller = byId("tracks");
  byId("tracks-height").style.height = `${tracks.length * ROW}px`;
  const height = Math.min(scroller.clientHeight, tracks.length * ROW);
  const pen = penFor(byId("timeline"), height);
  const { selected, leg } = state;
  if (selected?.unit) drawBox(pen, selected.start_us, selected.time_us, 0, height, ink.chosen);
  const followed = leg && trackFor(leg.chip, leg.core, leg.pipe);
  const firstRow = Math.floor(scroller.scrollTop / ROW);
  for (let row = firstRow; row < Math.min(firstRow + height / ROW + 1, tracks.length); row++) {
    const track = tracks[row];
    const top = row * ROW - scroller.scrollTop;
    if (row === firstRow || coreKey(track) !== coreKey(tracks[row - 1])) {
      pen.fillStyle = ink.line;
      pen.fillRect(0, top, LEFT + pen.width, 1);
      pen.fillStyle = ink.text;
      pen.fillText(coreName(track.chip, track.core), 0, top + 0.55 * ROW);
    }
    pen.fillStyle = ink.quiet;
    pen.fillText(PIPE_TITLES[data.pipes[track.pipe]] ?? "", LEFT - 92, top + 0.55 * ROW, 88);
    drawTrack(pen, track, top);
    if (track === followed) drawOutline(pen, leg.start, leg.length, top, ROW, ink.text);
  }
}

function spanUnder(event) {
  const track = shownTracks()[Math.floor((event.offsetY + byId("tracks").scrollTop) / ROW)];
  if (!track || event.offsetX < LEFT) return {};
  return { track, index: spanAt(track, timeAt(event.offsetX - 1), timeAt(event.offsetX + 1)) };
}

export function runOnTracks(event) {
  const { index } = spanUnder(event);
  return index === undefined ? undefined : (runOfTask.get(spans.task[index]) ?? between);
}

export function startTracks() {
  on("view", drawTracks);
  byId("tracks").addEventListener("scroll", drawTracks);
  byId("all-cores").addEventListener("change", drawTracks);
  addEventListener("resize", () => announce("view"));
  withTip(byId("timeline"), (event) => {
    const { track, index } = spanUnder(event);
    if (!track) return null;
    return index === undefined ? describeGap(track, timeAt(event.offsetX)) : describeSpan(index);
  });
}
