// Ties the parts of the page together: the event, the view, the search and the selected function.
import { CodeView } from "./code.js";
import { data, functions } from "./data.js";
import { showDetail } from "./detail.js";
import { byId, choice, counted, element, formatShare, KINDS } from "./dom.js";
import { Flame } from "./flame.js";
import { FunctionTable } from "./functions.js";
import { ComparisonMeasure, ProfileMeasure } from "./measure.js";
import { Tree } from "./tree.js";

/** Text in any case, or a /regular expression/. Throws if that is malformed. */
function makeMatcher(query) {
  const pattern = /^\/(.+)\/(i?)$/.exec(query);
  if (!pattern) return (name) => name.toLowerCase().includes(query.toLowerCase());
  const expression = new RegExp(pattern[1], pattern[2]);
  return (name) => expression.test(name);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

function switchExpansion() {
  byId("expand").setAttribute("aria-pressed", document.body.classList.toggle("expanded"));
}

class Page {
  constructor() {
    const select = (label) => this.select(label);
    this.flame = new Flame(select);
    this.table = new FunctionTable(select);
    this.code = new CodeView();
    this.view = "down";
    this.pressView = choice("views", (view) => this.showView(view));
    byId("event").addEventListener("change", () => this.showEvent());
    byId("search").addEventListener("input", () => this.search());
    document.addEventListener("keydown", (event) => this.press(event));
    this.showEvent();
  }

  showEvent() {
    this.event = data.events[byId("event").selectedIndex];
    this.tree = new Tree(this.event);
    const Measure = data.comparison ? ComparisonMeasure : ProfileMeasure;
    this.measure = new Measure(this.event, this.tree.whole, data.comparison);
    byId("totals").textContent = this.measure.describeWhole();
    this.showView(this.view);
    this.table.show(this.tree, this.measure);
    this.search();
    this.select(this.table.all[0].fn.label);
  }

  showView(view) {
    if (view === "threads" && data.comparison) return;
    this.view = view;
    this.pressView(view);
    this.flame.show(this.tree, this.measure, view);
  }

  select(label) {
    this.selected = label;
    this.flame.highlight(this.matches, label);
    this.table.reveal(label);
    showDetail(label, this.tree, this.measure, (next) => this.select(next));
    if (!data.comparison) this.code.show(functions[label], this.event);
  }

  search() {
    const query = byId("search").value;
    try {
      const isMatch = makeMatcher(query);
      this.matches = query ? functions.map((fn) => fn.kind !== "thread" && isMatch(fn.name)) : null;
    } catch {
      byId("matches").value = "Not a regular expression";
      return;
    }
    this.table.filter(this.matches);
    this.flame.highlight(this.matches, this.selected);
    byId("matches").value = query && this.describeMatches();
  }

  describeMatches() {
    const { measure, tree } = this;
    const share = measure.size(tree.sumMatches(this.matches)) / measure.size(tree.whole);
    return `${counted(this.table.rows.length, "function")}, in ${formatShare(share)} of the stacks`;
  }

  escape() {
    if (byId("search").value) {
      byId("search").value = "";
      this.search();
    } else if (document.activeElement === byId("search")) {
      byId("flame").focus();
    } else if (this.flame.isZoomed) {
      this.flame.zoom(this.flame.root);
    }
  }

  press(event) {
    const inSearch = { Escape: () => this.escape(), Enter: () => this.table.open(0) };
    const elsewhere = {
      Escape: () => this.escape(),
      1: () => this.showView("down"),
      2: () => this.showView("inverted"),
      3: () => this.showView("threads"),
      "/": () => byId("search").select(),
      "?": () => byId("keys").togglePopover(),
      g: () => byId("flame").focus(),
      f: () => this.table.focus(),
      c: () => byId("listing").focus(),
      s: () => this.code.choose("source"),
      d: () => this.code.choose("disassembly"),
      e: switchExpansion,
      t: switchTheme,
    };
    const action = (event.target === byId("search") ? inSearch : elsewhere)[event.key];
    const closesPopover = event.key === "Escape" && document.querySelector(":popover-open");
    if (!action || closesPopover || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}

function showLegend() {
  const kinds = new Set(functions.map((fn) => fn.kind));
  const neutral = data.comparison ? "level" : "";
  const sample = (classes, title, letter) => {
    const text = element("span", "", title);
    if (letter) text.dataset.letter = letter;
    return element("li", `frame ${classes}`, text);
  };
  const samples = ["native", "jit", "kernel"]
    .filter((kind) => kinds.has(kind) && !(neutral && kind === "native"))
    .map((kind) =>
      sample(`${kind} ${neutral}`, KINDS[kind].title, kind !== "native" && KINDS[kind].letter),
    );
  if (functions.some((fn) => fn.isInlined)) samples.push(sample(`inlined ${neutral}`, "Inlined"));
  if (neutral) {
    samples.unshift(
      sample("up", "▲ Slower"),
      sample("down", "▼ Faster"),
      sample("level", "Within noise"),
    );
  }
  byId("legend").append(...samples);
}

function showHeader() {
  const title = data.recordings.join(data.comparison ? " → " : " + ");
  document.title = `${title} – perfloom`;
  byId("title").textContent = title;
  byId("event").append(...data.events.map((event) => element("option", "", event.name)));
  byId("event").hidden = data.events.length < 2;
  byId("notes").lastElementChild.append(...data.notes.map((note) => element("li", "", note)));
  byId("show-notes").hidden = data.notes.length === 0;
  byId("theme").addEventListener("click", switchTheme);
  byId("expand").addEventListener("click", switchExpansion);
  if (!data.comparison) return;
  byId("summary").textContent = data.comparison.summary.join(" ");
  byId("summary").hidden = false;
  byId("views").lastElementChild.hidden = true;
  byId("code").hidden = true;
  document.body.classList.add("compared");
}

showHeader();
showLegend();
if (data.events.length) {
  new Page();
} else {
  document
    .querySelector("main")
    .replaceWith(element("p", "empty", "There are no samples to show."));
}
