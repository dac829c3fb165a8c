// Building elements. Text goes in as text nodes only, so that no name can become markup.
import { splitScope } from "./data.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function button(onClick, ...children) {
  const made = element("button", "", ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/** Sets how much of a meter or of a row's heat shows, from 0 to 1. */
export function withPart(target, part) {
  target.style.setProperty("--part", part || 0);
  return target;
}

/** Wires a group of buttons of which one is pressed. Returns a function that shows which. */
export function choice(id, onChoose) {
  const buttons = [...byId(id).children];
  for (const one of buttons) one.addEventListener("click", () => onChoose(one.value));
  return (value) => {
    for (const one of buttons) one.setAttribute("aria-pressed", one.value === value);
  };
}

export const KINDS = {
  native: { letter: "N", title: "Native" },
  jit: { letter: "J", title: "JIT" },
  kernel: { letter: "K", title: "Kernel" },
  thread: { letter: "T", title: "Thread" },
  unknown: { letter: "?", title: "Unknown" },
};

export const kindClasses = (fn) => (fn.isInlined ? `${fn.kind} inlined` : fn.kind);
export const kindTitle = (fn) => KINDS[fn.kind].title + (fn.isInlined ? ", inlined" : "");

export function badge(fn) {
  const made = element(
    "span",
    `badge ${kindClasses(fn)}`,
    fn.isInlined ? "i" : KINDS[fn.kind].letter,
  );
  made.title = kindTitle(fn);
  return made;
}

/** The badge and the name. Where room is short, the scope gives way first. */
export function nameTag(fn) {
  const [scope, own] = splitScope(fn);
  const faint = scope ? [element("span", "scope clipped", scope)] : [];
  return element("span", "name-tag", badge(fn), ...faint, element("span", "clipped", own));
}

export const formatCount = new Intl.NumberFormat("en").format;
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatShare(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}
