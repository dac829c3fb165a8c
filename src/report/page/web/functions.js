// The sortable table of functions. Rows are added as it is scrolled.
import { button, byId, element, nameTag } from "./dom.js";

const ROWS_AT_ONCE = 100;
const KEY_STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };

const TEXT_COLUMNS = [
  {
    title: "Function",
    className: "name",
    value: (row) => row.fn.name,
    cell: ({ fn }) => element("td", "", nameTag(fn)),
  },
  {
    title: "Module",
    className: "module",
    value: (row) => row.fn.module,
    cell: ({ fn }) => element("td", "clipped faint", fn.module),
  },
];

export class FunctionTable {
  constructor(onSelect) {
    this.onSelect = onSelect;
    this.view = byId("functions");
    this.body = this.view.querySelector("tbody");
    this.body.addEventListener("click", (event) => {
      const line = event.target.closest("tr");
      if (line) this.open(line.sectionRowIndex);
    });
    this.body.addEventListener("keydown", (event) => this.press(event));
    this.view.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.view;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.extend(this.body.rows.length);
    });
  }

  show(tree, measure) {
    this.all = tree.rows.filter((row) => row.fn.kind !== "thread" && measure.size(row.total) > 0);
    this.columns = [...measure.columns, ...TEXT_COLUMNS];
    const headings = this.columns.map((column) => {
      const sorter = button(() => this.sortBy(column), column.title);
      const heading = element("th", column.className ?? "number", sorter);
      heading.scope = "col";
      return heading;
    });
    this.view.querySelector("thead").replaceChildren(element("tr", "", ...headings));
    this.sortBy(this.columns[0]);
  }

  sortBy(column) {
    const isAscending = column === this.sorted ? !this.isAscending : Boolean(column.className);
    Object.assign(this, { sorted: column, isAscending });
    const sign = isAscending ? 1 : -1;
    for (const row of this.all) row.key = column.value(row);
    this.all.sort((a, b) =>
      a.key < b.key ? -sign : a.key > b.key ? sign : b.total.weight - a.total.weight,
    );
    this.view.querySelectorAll("th").forEach((heading, i) => {
      if (this.columns[i] !== column) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    });
    this.filter(this.matches);
  }

  filter(matches) {
    this.matches = matches;
    this.rows = matches ? this.all.filter((row) => matches[row.fn.label]) : this.all;
    this.body.replaceChildren();
    this.view.scrollTop = 0;
    this.extend(0);
  }

  /** Makes sure that the row at `index` and those after it are there. */
  extend(index) {
    for (const row of this.rows.slice(this.body.rows.length, index + ROWS_AT_ONCE)) {
      const line = element("tr", "", ...this.columns.map((column) => column.cell(row)));
      line.title = row.fn.name;
      this.body.append(line);
    }
    this.mark(this.selected);
  }

  /** One row takes part in the tab order: the selected one, or else the first. */
  mark(label) {
    this.selected = label;
    const lines = [...this.body.rows];
    const current = lines[this.rows.findIndex((row) => row.fn.label === label)];
    for (const line of lines) {
      line.setAttribute("aria-current", line === current);
      line.tabIndex = line === (current ?? lines[0]) ? 0 : -1;
    }
    return current;
  }

  reveal(label) {
    const line = this.mark(label);
    const { scrollTop, clientHeight } = this.view;
    if (!line) return;
    const isVisible =
      line.offsetTop >= scrollTop + line.offsetHeight &&
      line.offsetTop + line.offsetHeight <= scrollTop + clientHeight;
    if (!isVisible && line !== document.activeElement)
      this.view.scrollTop = line.offsetTop - clientHeight / 2;
  }

  focus() {
    this.body.querySelector("[tabindex='0']")?.focus();
  }

  open(index) {
    if (!this.rows[index]) return;
    if (index >= this.body.rows.length) this.extend(index);
    this.body.rows[index].focus();
    this.onSelect(this.rows[index].fn.label);
  }

  press(event) {
    const at = event.target.sectionRowIndex;
    const wanted = { Home: 0, Enter: at }[event.key] ?? at + KEY_STEPS[event.key];
    if (Number.isNaN(wanted)) return;
    event.preventDefault();
    this.open(Math.max(0, Math.min(wanted, this.rows.length - 1)));
  }
}
