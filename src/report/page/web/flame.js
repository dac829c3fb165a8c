// The flame graph: callers above callees, the heaviest first. Only frames that can be seen are drawn.
import { fittedName, functions } from "./data.js";
import { badge, byId, element, KINDS, kindClasses } from "./dom.js";

const ROW_HEIGHT = 20;
const ROWS_AHEAD = 40;
const NARROWEST = 3;
const NARROWEST_WITH_TEXT = 30;
const NARROWEST_WITH_LETTER = 70;
const LARGEST_GROUP = 200;
const CHARACTER_WIDTH = 7;
const TRUNK_SHARE = 0.8;

/** A small steady difference in lightness, which tells neighbours apart. */
const shadeOf = (label) => ((Math.imul(label + 1, 0x9e3779b1) >>> 24) / 255 - 0.5) * 0.06;

export class Flame {
  constructor(onSelect) {
    this.onSelect = onSelect;
    this.view = byId("flame");
    this.boxes = new Map();
    const frameOf = (event) => event.target.closest(".frame")?.frame;
    this.view.addEventListener("click", (event) => this.open(frameOf(event)));
    this.view.addEventListener("mouseover", (event) => this.describe(frameOf(event)));
    this.view.addEventListener("mouseleave", () => this.describe());
    this.view.addEventListener("keydown", (event) => this.press(event));
    this.view.addEventListener("scroll", () => {
      if (this.isCut && this.lastVisibleRow() + ROWS_AHEAD / 2 > this.depthLimit) this.draw();
    });
    new ResizeObserver(() => {
      if (this.root && this.width !== byId("frames").clientWidth) this.draw();
    }).observe(this.view);
    byId("reset").addEventListener("click", () => {
      this.zoom(this.root);
      this.view.focus();
    });
  }

  show(tree, measure, viewName) {
    Object.assign(this, { tree, measure });
    this.root = { ...tree.rootFrame(viewName), depth: 0, title: "All samples", kind: "all" };
    this.adopt(this.root, this.root.children);
    this.zoom(this.root);
    this.scrollPastTrunk();
  }

  /** A runtime's start-up calls can fill the view, and say little. */
  scrollPastTrunk() {
    let fork = this.root;
    // Helper threads may take a good part at the root, and the main thread still has its trunk.
    const least = () => (fork === this.root ? 0.5 : TRUNK_SHARE) * this.measure.size(fork);
    while (this.childrenOf(fork)[0]?.size > least()) [fork] = fork.children;
    if (fork.depth * ROW_HEIGHT < this.view.clientHeight * (2 / 3)) return;
    this.current = fork;
    this.draw();
    this.view.scrollTop = (fork.depth - 2) * ROW_HEIGHT;
  }

  adopt(frame, children) {
    for (const child of children) {
      child.parent = frame;
      child.depth = frame.depth + 1;
      child.size = this.measure.size(child);
    }
    frame.children = children.sort((a, b) => b.size - a.size);
  }

  childrenOf(frame) {
    if (!frame.children) this.adopt(frame, this.tree.childFrames(frame));
    return frame.children;
  }

  /** Frames too narrow to draw go in groups, which can be zoomed into like any frame. */
  visibleChildren(frame, pixels) {
    const children = this.childrenOf(frame);
    const visible = children.filter((child) => child.size * pixels >= NARROWEST);
    if (frame.kind === "group" && frame !== this.zoomed) return [];
    for (let first = visible.length; first < children.length; first += LARGEST_GROUP) {
      frame.groups ??= new Map();
      const members = children.slice(first, first + LARGEST_GROUP);
      if (members.reduce((sum, member) => sum + member.size, 0) * pixels < NARROWEST) break;
      if (members.length === children.length && frame.kind === "group") break;
      if (!frame.groups.has(first)) frame.groups.set(first, this.makeGroup(frame, members));
      visible.push(frame.groups.get(first));
    }
    return visible;
  }

  makeGroup(parent, members) {
    const sum = (key) => members.reduce((total, member) => total + member[key], 0);
    const group = {
      parent,
      kind: "group",
      title: `${members.length} narrow frames`,
      depth: parent.depth + 1,
      weight: sum("weight"),
      other: sum("other"),
      size: sum("size"),
    };
    // Copies, since a member has another depth inside its group.
    this.adopt(
      group,
      members.map((member) => ({
        label: member.label,
        weight: member.weight,
        other: member.other,
        nodes: member.nodes,
        leaves: member.leaves,
      })),
    );
    return group;
  }

  lastVisibleRow() {
    return (this.view.scrollTop + window.innerHeight) / ROW_HEIGHT;
  }

  draw() {
    this.width = byId("frames").clientWidth;
    this.depthLimit = Math.max(this.lastVisibleRow(), this.current.depth) + ROWS_AHEAD;
    this.isCut = false;
    this.boxes = new Map();
    const drawn = document.createDocumentFragment();
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) {
      drawn.prepend(this.makeBox(frame, 0, this.width));
      this.boxes.get(frame).classList.add("above");
    }
    const pixels = this.width / this.measure.size(this.zoomed);
    let deepest = 0;
    for (const waiting = [[this.zoomed, 0]]; waiting.length; ) {
      const [frame, left] = waiting.pop();
      drawn.append(this.makeBox(frame, left, this.measure.size(frame) * pixels));
      deepest = Math.max(deepest, frame.depth);
      this.isCut ||= frame.depth >= this.depthLimit;
      if (frame.depth >= this.depthLimit) continue;
      let next = left;
      const placed = this.visibleChildren(frame, pixels).map((child) => {
        next += child.size * pixels;
        return [child, next - child.size * pixels];
      });
      waiting.push(...placed.reverse());
    }
    // The graph never shrinks, so the panes below it keep still.
    this.tallest = Math.max(this.tallest ?? 0, deepest + 1);
    this.view.style.flexBasis = `${this.tallest * ROW_HEIGHT + 4}px`;
    byId("frames").style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
    byId("frames").replaceChildren(drawn);
    this.mark();
  }

  makeBox(frame, left, width) {
    const fn = functions[frame.label];
    const trend = frame.kind ? null : this.measure.trend(frame);
    const box = element("div", `frame ${fn ? kindClasses(fn) : frame.kind}`);
    box.frame = frame;
    box.setAttribute("role", "treeitem");
    box.setAttribute("aria-level", frame.depth + 1);
    box.style.cssText = `left:${left}px;top:${frame.depth * ROW_HEIGHT}px;width:${width - 1}px`;
    if (trend) {
      box.classList.add(trend.className);
      box.style.setProperty("--strength", trend.strength);
    } else if (fn) {
      box.style.setProperty("--shade", shadeOf(fn.label));
    }
    if (width >= NARROWEST_WITH_TEXT) {
      const text = element(
        "span",
        "",
        trend?.prefix ?? "",
        fn ? fittedName(fn, width / CHARACTER_WIDTH - 2) : frame.title,
      );
      if (fn && fn.kind !== "native" && width >= NARROWEST_WITH_LETTER) {
        text.dataset.letter = KINDS[fn.kind].letter;
      }
      if (fn?.kind === "thread") text.append(` (${fn.module})`);
      box.append(text);
    }
    this.boxes.set(frame, box);
    return box;
  }

  /** `matches` has a flag for each function, or is null; `selected` is a label. */
  highlight(matches, selected) {
    Object.assign(this, { matches, selected });
    this.mark();
  }

  mark() {
    const isMatch = (frame) => Boolean(this.matches?.[frame.label]);
    for (const [frame, box] of this.boxes) {
      const matched = frame.kind === "group" ? frame.children.some(isMatch) : isMatch(frame);
      box.classList.toggle("matched", matched);
      box.classList.toggle("unmatched", Boolean(this.matches) && !matched);
      box.classList.toggle("selected", !frame.kind && frame.label === this.selected);
    }
    this.moveTo(this.boxes.has(this.current) ? this.current : this.zoomed);
  }

  moveTo(frame) {
    this.boxes.get(this.current)?.classList.remove("current");
    this.boxes.get(this.current)?.removeAttribute("id");
    this.current = frame;
    const box = this.boxes.get(frame);
    box.classList.add("current");
    box.id = "current-frame";
    this.view.setAttribute("aria-activedescendant", box.id);
    this.describe();
    box.setAttribute("aria-label", byId("status").textContent);
  }

  describe(frame = this.current) {
    const fn = functions[frame.label];
    const facts = [this.measure.describe(frame), fn?.module];
    byId("status").replaceChildren(
      element("span", "clipped", ...(fn ? [badge(fn), fn.name] : [frame.title])),
      element("span", "faint", facts.filter(Boolean).join(" · ")),
    );
  }

  get isZoomed() {
    return this.zoomed !== this.root;
  }

  zoom(frame) {
    this.zoomed = frame;
    this.current = frame;
    byId("reset").hidden = !this.isZoomed;
    this.draw();
    const top = frame.depth * ROW_HEIGHT - this.view.scrollTop;
    if (top < 0 || top > this.view.clientHeight / 2) {
      this.view.scrollTop = (frame.depth - 2) * ROW_HEIGHT;
    }
  }

  open(frame) {
    if (!frame) return;
    this.zoom(frame);
    if (!frame.kind) this.onSelect(frame.label);
  }

  /** Where an arrow key leads from the current frame. */
  neighbour(key) {
    const { current } = this;
    if (key === "ArrowUp") return current.parent;
    const drawn = [...this.boxes.keys()];
    if (key === "ArrowDown") return drawn.find((frame) => frame.parent === current);
    const row = drawn.filter((frame) => frame.depth === current.depth);
    return row[row.indexOf(current) + (key === "ArrowRight" ? 1 : -1)];
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") {
      this.open(this.current);
    } else if (event.key.startsWith("Arrow")) {
      this.moveTo(this.neighbour(event.key) ?? this.current);
      this.boxes.get(this.current).scrollIntoView({ block: "nearest" });
    } else {
      return;
    }
    event.preventDefault();
  }
}
