// Puts the page together, and opens it on the costliest kernel.

import { startControls } from "./controls.js";
import { between, data, longestOf, runsNamed, unpack } from "./data.js";
import { startDetails } from "./details.js";
import { byId } from "./dom.js";
import { drawFlameGraph } from "./flame.js";
import { drawRoofline } from "./roofline.js";
import { startRuler } from "./ruler.js";
import { announce, select, state } from "./state.js";
import { adviceTable, besideTable, linksTable, runsTable, totalsTable } from "./tables.js";
import { Tabs } from "./tabs.js";
import { startTheme } from "./theme.js";
import { startTracks } from "./tracks.js";

const costliestFirst = data.byKernel.toSorted((a, b) => b.time_us - a.time_us);
const costliest = costliestFirst.find(({ name }) => runsNamed(name)[0]?.onCores);

const views = new Tabs(byId("tabs"), byId("panels"), () => state.selected && announce("selection"));
if (data.beside) besideTable(views.add("Side by side").panel);
totalsTable(views.add("By kernel").panel, "by-kernel", "kernel", costliestFirst, "name");
totalsTable(views.add("By layer").panel, "by-layer", "layer", data.byLayer, "layer");
runsTable(views.add("Runs").panel);
adviceTable(views.add("Advice").panel);
drawFlameGraph(views.add("Flame graph").panel, costliestFirst);
drawRoofline(views.add("Roofline").panel);
if (data.chips > 1) linksTable(views.add("Chips").panel);

startTheme();
startRuler();
startTracks();
startControls();
startDetails();
select(costliest ? longestOf(runsNamed(costliest.name)) : between);

await unpack();
select(state.selected);
document.body.dataset.ready = "true";
