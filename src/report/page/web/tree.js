// One event's call tree, and the frames of its flame graphs. A frame's children are worked out
// only when it is wide enough to show them, so opening a page costs little however large it is.
import { functions } from "./data.js";

/** A pair of amounts of one function. data.js says what the two are. */
function tally(tallies, label) {
  let found = tallies.get(label);
  if (!found) {
    found = { label, weight: 0, other: 0, until: 0, nodes: [], leaves: [] };
    tallies.set(label, found);
  }
  return found;
}

function runningSums(values) {
  const sums = new Float64Array(values.length + 1);
  for (let i = 0; i < values.length; i++) sums[i + 1] = sums[i] + values[i];
  return sums;
}

export class Tree {
  constructor({ labels, sizes, weights, others }) {
    Object.assign(this, { labels, sizes, weights, others });
    this.weightsBefore = runningSums(weights);
    this.othersBefore = runningSums(others);
    this.whole = { weight: this.weightsBefore.at(-1), other: this.othersBefore.at(-1) };
    this.parents = new Int32Array(labels.length).fill(-1);
    for (let node = 0; node < labels.length; node++) {
      const end = node + sizes[node];
      for (let child = node + 1; child < end; child += sizes[child]) this.parents[child] = node;
    }
    this.rows = this.sumFunctions();
  }

  addSubtree(sum, node) {
    const end = node + this.sizes[node];
    sum.weight += this.weightsBefore[end] - this.weightsBefore[node];
    sum.other += this.othersBefore[end] - this.othersBefore[node];
  }

  /** For nodes that come in order: skips one inside an earlier one, so recursion counts once. */
  addOutermost(sum, node) {
    if (node < sum.until) return;
    sum.until = node + this.sizes[node];
    this.addSubtree(sum, node);
  }

  sumFunctions() {
    const rows = functions.map((fn) => ({
      fn,
      self: { weight: 0, other: 0 },
      total: { weight: 0, other: 0, until: 0 },
    }));
    for (let node = 0; node < this.labels.length; node++) {
      const row = rows[this.labels[node]];
      row.self.weight += this.weights[node];
      row.self.other += this.others[node];
      this.addOutermost(row.total, node);
    }
    return rows;
  }

  /** Of the stacks that hold any function for which `isWanted` is set. */
  sumMatches(isWanted) {
    const sum = { weight: 0, other: 0, until: 0 };
    for (let node = 0; node < this.labels.length; node++) {
      if (isWanted[this.labels[node]]) this.addOutermost(sum, node);
    }
    return sum;
  }

  neighbours(label) {
    const callers = new Map();
    const callees = new Map();
    for (let node = 0; node < this.labels.length; node++) {
      if (this.parents[node] < 0) continue;
      const above = this.labels[this.parents[node]];
      if (this.labels[node] === label) this.addOutermost(tally(callers, above), node);
      if (above === label) this.addOutermost(tally(callees, this.labels[node]), node);
    }
    return { callers: [...callers.values()], callees: [...callees.values()] };
  }

  isThread(node) {
    return functions[this.labels[node]].kind === "thread";
  }

  /** The frame at the top of a view: "down", "inverted" or "threads". */
  rootFrame(view) {
    const nodes = [];
    if (view === "inverted") {
      for (let node = 0; node < this.labels.length; node++) {
        if (this.weights[node] || this.others[node]) nodes.push(node);
      }
      return { ...this.whole, children: this.groupLeaves(nodes, nodes) };
    }
    for (let node = 0; node < this.labels.length; ) {
      const isSkipped = view === "down" && this.isThread(node);
      if (!isSkipped) nodes.push(node);
      node += isSkipped ? 1 : this.sizes[node];
    }
    return { ...this.whole, children: this.groupSubtrees(nodes) };
  }

  /** Frames for the callees of a frame, or in the inverted view for its callers. */
  childFrames({ nodes, leaves }) {
    if (leaves.length) {
      const callers = nodes.map((node) => this.parents[node]);
      return this.groupLeaves(callers, leaves);
    }
    const children = [];
    for (const node of nodes) {
      const end = node + this.sizes[node];
      for (let child = node + 1; child < end; child += this.sizes[child]) children.push(child);
    }
    return this.groupSubtrees(children);
  }

  groupSubtrees(nodes) {
    const frames = new Map();
    for (const node of nodes) {
      const frame = tally(frames, this.labels[node]);
      frame.nodes.push(node);
      this.addSubtree(frame, node);
    }
    return [...frames.values()];
  }

  /** Each node stands for the samples of the leaf from which it was reached. */
  groupLeaves(nodes, leaves) {
    const frames = new Map();
    nodes.forEach((node, i) => {
      if (node < 0 || this.isThread(node)) return;
      const frame = tally(frames, this.labels[node]);
      frame.nodes.push(node);
      frame.leaves.push(leaves[i]);
      frame.weight += this.weights[leaves[i]];
      frame.other += this.others[leaves[i]];
    });
    return [...frames.values()];
  }
}
