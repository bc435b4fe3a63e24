// A table that can be sorted, filtered, and walked with the arrow keys.

import { byId, element } from "./dom.js";
import { on, select, state } from "./state.js";

const compareTexts = new Intl.Collator("en", { numeric: true }).compare;

export const textColumn = (title, value, className = "") => ({
  title,
  value,
  text: value,
  className,
});

/** With `isSummed`, the table's last row has the column's total. */
export function numberColumn(title, value, digits, isSummed = false) {
  return {
    title,
    value,
    text: (item) => value(item).toFixed(digits),
    className: "number",
    digits,
    isSummed,
  };
}

function addHeadings(table, columns, rows) {
  const headings = table.createTHead().insertRow();
  for (const column of columns) {
    const isNumber = column.className === "number";
    const heading = element("th", headings, "", { className: column.className });
    element("button", heading, column.title, { type: "button" });
    heading.addEventListener("click", () => {
      const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
      for (const other of headings.cells) other.ariaSort = null;
      heading.ariaSort = descends ? "descending" : "ascending";
      const compare = isNumber ? (a, b) => a - b : compareTexts;
      rows.sort(
        (a, b) => (descends ? -1 : 1) * compare(column.value(a.item), column.value(b.item)),
      );
      for (const { row } of rows) table.tBodies[0].append(row);
    });
  }
}

function addTotals(table, columns, items) {
  const totals = table.createTFoot().insertRow();
  for (const { isSummed, value, digits, className } of columns) {
    const sum = isSummed
      ? items.reduce((total, item) => total + value(item), 0).toFixed(digits)
      : "";
    element("td", totals, sum, { className });
  }
  totals.cells[0].textContent = "all";
}

function walk(event, rows) {
  const shown = rows.filter(({ row }) => !row.hidden).map(({ row }) => row);
  const at = shown.indexOf(event.target);
  const next =
    shown[
      { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: shown.length - 1, Enter: at }[event.key]
    ];
  if (!next) return;
  event.preventDefault();
  next.click();
  next.focus();
}

/**
 * `runOf` gives the run that a click on an item selects, `holds` says whether an item stands for a
 * run, and `wordsOf` gives what the filter looks in.
 */
export function makeTable(panel, id, columns, items, { runOf, holds, wordsOf }) {
  const table = element("table", panel, "", { id });
  const body = table.createTBody();
  const rows = items.map((item) => {
    const row = element("tr", body, "", { tabIndex: -1 });
    for (const { text, className, toneOf } of columns) {
      element("td", row, text(item), { className: `${className} ${toneOf?.(item) ?? ""}` });
    }
    row.addEventListener("click", () => select(runOf(item)));
    return { row, item };
  });
  addHeadings(table, columns, rows);
  if (columns.some(({ isSummed }) => isSummed)) addTotals(table, columns, items);
  body.addEventListener("keydown", (event) => walk(event, rows));

  function markSelected() {
    const shown = rows.filter(({ row }) => !row.hidden);
    const first = shown.find(({ item }) => state.selected && holds(item, state.selected));
    for (const { row, item } of rows) {
      row.classList.toggle("selected", Boolean(state.selected && holds(item, state.selected)));
      row.tabIndex = row === (first ?? shown[0])?.row ? 0 : -1;
    }
    if (first && !panel.hidden && !body.contains(document.activeElement)) scrollTo(first.row);
  }

  // scrollIntoView would also move the page, where the layout is narrow.
  function scrollTo(row) {
    const top = table.offsetTop - panel.offsetTop + row.offsetTop;
    const isInView =
      top >= panel.scrollTop + row.offsetHeight &&
      top + row.offsetHeight <= panel.scrollTop + panel.clientHeight;
    if (!isInView) panel.scrollTop = top - panel.clientHeight / 2;
  }

  on("selection", markSelected);
  byId("filter").addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    for (const { row, item } of rows) {
      row.hidden = !wordsOf(item).some((word) => word.toLowerCase().includes(wanted));
    }
    markSelected();
  });
}
