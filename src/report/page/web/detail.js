// The selected function: its amounts, its callers and its callees.
import { functions } from "./data.js";
import { badge, button, byId, element, kindTitle, nameTag } from "./dom.js";

const MOST_NEIGHBOURS = 50;

function neighbourList(title, tallies, measure, onSelect) {
  tallies.sort((a, b) => measure.size(b) - measure.size(a));
  const links = tallies.slice(0, MOST_NEIGHBOURS).map((one) => {
    const fn = functions[one.label];
    const link = button(
      () => {
        onSelect(one.label);
        // The button is gone now, and the keyboard should not lose its place.
        byId("neighbours").querySelector("button")?.focus({ preventScroll: true });
      },
      nameTag(fn),
      element("span", "faint", measure.brief(one)),
    );
    link.title = `${fn.name}\n${measure.describe(one)}`;
    return link;
  });
  const hidden = tallies.length - links.length;
  const rest =
    hidden || !links.length ? [element("p", "empty", hidden ? `${hidden} more` : "None")] : [];
  return element("div", title.toLowerCase(), element("h3", "", title), ...links, ...rest);
}

export function showDetail(label, tree, measure, onSelect) {
  const { fn, self, total } = tree.rows[label];
  const facts = [
    kindTitle(fn),
    fn.kind === "jit" ? "" : fn.module,
    `self ${measure.describe(self)}`,
    `total ${measure.describe(total)}`,
  ];
  byId("heading").replaceChildren(
    element("h2", "", badge(fn), fn.name),
    element("p", "faint", facts.filter(Boolean).join(" · ")),
  );
  const { callers, callees } = tree.neighbours(label);
  byId("neighbours").replaceChildren(
    neighbourList("Callers", callers, measure, onSelect),
    neighbourList("Callees", callees, measure, onSelect),
  );
}
