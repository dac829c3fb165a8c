// The source and the disassembly of a function, with its samples.
import { data, functions, shortName } from "./data.js";
import {
  button,
  byId,
  choice,
  counted,
  element,
  formatCount,
  formatShare,
  withPart,
} from "./dom.js";

const LINES_AROUND = 3;
const MNEMONIC_WIDTH = 7;
const KEYWORDS = `auto bool break case catch char class const continue def do double else enum fn for
  function if in inline int let long match mut new return static struct switch template then throw
  try unsigned var void while`;
const TOKENS = new RegExp(
  [
    String.raw`(//.*|/\*.*?(?:\*/|$)|#\s.*)`,
    String.raw`("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b\d[\w.]*)`,
    String.raw`\b(${KEYWORDS.split(/\s+/).join("|")})\b`,
  ].join("|"),
);
const TOKEN_CLASSES = ["", "comment", "literal", "keyword"];

/** Rough colouring that suits most languages. */
function coloured(text) {
  return text.split(TOKENS).flatMap((part, i) => {
    const className = TOKEN_CLASSES[i % TOKEN_CLASSES.length];
    return part ? [className ? element("span", className, part) : part] : [];
  });
}

const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function unpack(body) {
  const positions = [];
  for (const [parent, file, line, name] of body.positions) {
    positions.push({ parent: positions[parent], file: data.files[file], line, name });
  }
  const rows = body.rows.map((row) => {
    if (!Array.isArray(row)) return { folded: row, samples: 0, inCalls: 0 };
    const [address, text, at, samples, inCalls, target, taken, reached] = row;
    return { address, text, position: positions[at], samples, inCalls, target, taken, reached };
  });
  return { ...body, rows };
}

/** The level of an inline stack that belongs to `fn`, if there is one. */
function levelOf(fn, position) {
  let level = position;
  while (level && (fn.isInlined ? level.name !== fn.name : level.parent)) level = level.parent;
  return level;
}

function textRow(className, ...children) {
  const cell = element("td", "", ...children);
  cell.colSpan = 2;
  const blanks = [0, 1, 2].map(() => element("td"));
  return element("tr", className, ...blanks, cell);
}

/** Heat goes by a row's own samples, and half as much by those in its calls. */
class Listing {
  constructor(body, tallies) {
    this.body = body;
    this.most = tallies.reduce((most, one) => Math.max(most, one.samples), 1);
    this.mostInCalls = tallies.reduce((most, one) => Math.max(most, one.inCalls), this.most);
    this.rows = element("tbody");
    this.greatestHeat = 0;
  }

  add({ samples, inCalls }, place, ...text) {
    const row = element(
      "tr",
      "",
      element("td", "number", samples ? formatShare(samples / this.body.samples) : ""),
      element("td", "number", samples ? formatCount(samples) : ""),
      element("td", "number faint", inCalls ? formatCount(inCalls) : ""),
      element("td", "number place", place),
      element("td", "text", ...text),
    );
    const heat = Math.max(samples / this.most, inCalls / this.mostInCalls / 2);
    if (heat > this.greatestHeat) Object.assign(this, { hottest: row, greatestHeat: heat });
    this.rows.append(withPart(row, heat));
    return row;
  }

  table(placeTitle) {
    const amount = data.events[0].isCounted ? "Count" : "Samples";
    const titles = ["Share", amount, "In calls", placeTitle];
    const headings = titles.map((title) => element("th", "number", title));
    const head = element("tr", "", ...headings, element("th", "text", "Code"));
    return element("table", "", element("thead", "", head), this.rows);
  }
}

/** By file, then by line. */
function tallyLines(fn, body) {
  const files = new Map();
  for (const row of body.rows) {
    const level = levelOf(fn, row.position);
    if (!level?.file) continue;
    if (!files.has(level.file)) files.set(level.file, new Map());
    const lines = files.get(level.file);
    const { samples, inCalls } = lines.get(level.line) ?? { samples: 0, inCalls: 0 };
    lines.set(level.line, { samples: samples + row.samples, inCalls: inCalls + row.inCalls });
  }
  return files;
}

function addFile(listing, file, lines) {
  listing.rows.append(textRow("file", baseName(file.path), file.problem && `: ${file.problem}`));
  listing.rows.lastChild.title = file.path;
  const shown = new Set(lines.keys());
  for (const line of lines.keys()) {
    for (let near = line - LINES_AROUND; near <= line + LINES_AROUND; near++) {
      if (near in file.lines) shown.add(near);
    }
  }
  [...shown]
    .sort((a, b) => a - b)
    .forEach((line, i, all) => {
      const text = file.lines[line];
      if (i && text !== undefined && line > all[i - 1] + 1)
        listing.rows.append(textRow("fold", "⋯"));
      const row = listing.add(
        lines.get(line) ?? { samples: 0, inCalls: 0 },
        line,
        ...coloured(text ?? ""),
      );
      row.classList.toggle("elsewhere", !lines.has(line));
    });
}

function sourceListing(fn, body) {
  const files = tallyLines(fn, body);
  const listing = new Listing(
    body,
    [...files.values()].flatMap((lines) => [...lines.values()]),
  );
  for (const [file, lines] of files) addFile(listing, file, lines);
  return listing;
}

function instructionText(row, jump) {
  const [mnemonic, ...operands] = row.text.split(" ");
  const parts = [element("span", "mnemonic", `${mnemonic} `.padEnd(MNEMONIC_WIDTH))];
  if (row.target) {
    const arrow = BigInt(`0x${row.target}`) <= BigInt(`0x${row.address}`) ? "↑" : "↓";
    parts.push(button(() => jump(row.target), `${operands.join(" ")} ${arrow}`));
  } else {
    parts.push(operands.join(" "));
  }
  if (row.reached) {
    const counts = `${formatCount(row.taken)} of ${formatCount(row.reached)}`;
    const note = `  taken ${formatShare(row.taken / row.reached)} (${counts})`;
    parts.push(element("span", "comment", note));
  }
  return parts;
}

function originRow({ file, line, name }) {
  const where = `${baseName(file.path)}:${line}${name && ` in ${shortName({ name })}`}  `;
  return textRow(
    "origin",
    element("span", "faint", where),
    ...coloured(file.lines[line]?.trim() ?? ""),
  );
}

function disassemblyListing(fn, body) {
  const listing = new Listing(body, body.rows);
  const targets = new Set(body.rows.map((row) => row.target));
  const byAddress = new Map();
  const jump = (address) => byAddress.get(address)?.focus();
  body.rows.forEach((row, i) => {
    if (row.folded) {
      listing.rows.append(
        textRow("fold", `⋯ ${counted(row.folded, "instruction")} without samples`),
      );
      return;
    }
    const isNewLine = row.position.file && row.position !== body.rows[i - 1]?.position;
    if (isNewLine) listing.rows.append(originRow(row.position));
    const added = listing.add(row, row.address, ...instructionText(row, jump));
    added.classList.toggle("elsewhere", !levelOf(fn, row.position));
    if (!targets.has(row.address)) return;
    added.querySelector(".place").classList.add("target");
    added.tabIndex = -1;
    byAddress.set(row.address, added);
  });
  return listing;
}

export class CodeView {
  constructor() {
    this.wanted = null;
    this.press = choice("code-views", (mode) => this.choose(mode));
    byId("version").addEventListener("change", () => this.draw());
  }

  /** The bodies that hold the function's code, with the most samples first. */
  bodiesOf(fn, event) {
    if (!fn.isInlined) return event.bodies.filter((body) => body.function === fn.label).map(unpack);
    const weightIn = (body) =>
      body.rows.reduce(
        (sum, row) => sum + (levelOf(fn, row.position) ? row.samples + row.inCalls : 0),
        0,
      );
    return event.bodies
      .filter((body) => functions[body.function].module === fn.module)
      .filter((body) => body.positions.some((position) => position.at(-1) === fn.name))
      .map(unpack)
      .filter(weightIn)
      .sort((a, b) => weightIn(b) - weightIn(a));
  }

  show(fn, event) {
    Object.assign(this, { fn, event, bodies: this.bodiesOf(fn, event) });
    const options = this.bodies.map((body, i) => {
      const host = `Inlined in ${shortName(functions[body.function])}`;
      return element(
        "option",
        "",
        fn.isInlined ? host : `Version ${i + 1} of ${this.bodies.length}`,
      );
    });
    byId("version").replaceChildren(...options);
    byId("version").hidden = options.length < (fn.isInlined ? 1 : 2);
    this.draw();
  }

  choose(mode) {
    this.wanted = mode;
    if (this.fn) this.draw();
  }

  draw() {
    const view = byId("listing");
    const body = this.bodies[byId("version").selectedIndex];
    this.press(this.wanted ?? "source");
    byId("code-facts").textContent = body
      ? `${counted(body.samples, this.event.noun)} in ${counted(body.size, "byte")}`
      : "";
    if (!body) {
      const why =
        this.fn.name === "[unknown]" || this.fn.kind === "thread"
          ? "There is no code to show."
          : "This page holds the code of the hottest functions. 'perfloom annotate' shows any other.";
      view.replaceChildren(element("p", "empty", why));
      return;
    }
    const files = [...tallyLines(this.fn, body).keys()];
    const hasLines = files.length > 0;
    const hasText = files.some((file) => Object.keys(file.lines).length > 0);
    const isSource = this.wanted ? this.wanted === "source" && hasLines : hasText;
    const listing = (isSource ? sourceListing : disassemblyListing)(this.fn, body);
    this.press(isSource ? "source" : "disassembly");
    if (!hasLines) byId("code-facts").append(", without line information");
    view.replaceChildren(listing.table(isSource ? "Line" : "Address"));
    if (body.problem)
      view.prepend(element("p", "empty", `Instructions are missing: ${body.problem}.`));
    view.scrollTo(0, (listing.hottest?.offsetTop ?? 0) - view.clientHeight / 2);
  }
}
