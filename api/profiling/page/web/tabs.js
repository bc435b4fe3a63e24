// A row of tabs, each with its panel.

import { element } from "./dom.js";

export class Tabs {
  constructor(bar, panels, onOpen = () => {}) {
    Object.assign(this, { bar, panels, onOpen, entries: [] });
    bar.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const shown = this.entries.filter(({ tab }) => !tab.hidden);
      const next = shown[shown.indexOf(this.current) + direction];
      if (!next) return;
      this.open(next);
      next.tab.focus();
    });
  }

  /** Returns the new tab with its panel. */
  add(title, tag = "div") {
    const tab = element("button", this.bar, title, { role: "tab", type: "button" });
    const panel = element(tag, this.panels, "", { role: "tabpanel", ariaLabel: title });
    const entry = { tab, panel };
    tab.addEventListener("click", () => this.open(entry));
    this.entries.push(entry);
    this.open(this.entries[0]);
    return entry;
  }

  open(chosen) {
    this.current = chosen;
    for (const entry of this.entries) {
      entry.tab.ariaSelected = String(entry === chosen);
      entry.tab.tabIndex = entry === chosen ? 0 : -1;
      entry.panel.hidden = entry !== chosen;
    }
    this.onOpen();
  }
}
