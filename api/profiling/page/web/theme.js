// The colours, and the choice between the light and the dark theme.

import { byId } from "./dom.js";
import { announce } from "./state.js";

export const CAUSE_COLOURS = {
  s: "#9aa4b5",
  v: "#4dbb88",
  m: "#ea7b5e",
  mte1: "#e3b032",
  mte2: "#6aa5e6",
  mte3: "#b58ce0",
  fix: "#de87b7",
  latency: "#c5ccd7",
  flag: "#d8c9a3",
  barrier: "#d9a066",
  counter: "#c7b45a",
  event: "#a9c46c",
  link: "#45c1c9",
  code: "#b9a18c",
  launch: "#aeb8e8",
  unknown: "#e9ecf0",
};
const UNIT_COLOURS = { cube: "#f3b29f", vector: "#a3dcc0", mix: "#f5d98b", combined: "#f5d98b" };
export const unitColour = (run) => UNIT_COLOURS[run?.unit] ?? "#c5ccd7";

/** The style sheet's colours, for the canvases. */
export const ink = {};

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
  const style = getComputedStyle(document.documentElement);
  for (const name of ["text", "quiet", "line", "chosen", "wait"]) {
    ink[name] = style.getPropertyValue(`--${name}`);
  }
  announce("view");
}

export function startTheme() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.addEventListener("change", () => setTheme(preference.matches));
  byId("theme").addEventListener("click", () =>
    setTheme(document.documentElement.dataset.theme !== "dark"),
  );
  setTheme(preference.matches);
}
