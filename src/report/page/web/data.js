// What page.c and page_code.c wrote into the page. It is private to the page.
//
// functions   [name, module, kind, is inlined], by label; threads are of the kind "thread"
// events      each with a call tree in preorder, as columns: labels, sizes of subtrees, and two own
//             amounts. These are the period and the samples, or the new period and the old one.
// bodies      of an event: compiled functions, each with its
//   positions   [parent, file, line, inlined function]; -1 is none
//   rows        [address, text, position, samples, samples in calls, target, taken, reached],
//               or the number of rows that were left out
// files       each with its path, a problem, and some of its lines by number
// comparison  only in a diff: its scale, its limits of noise, and a letter for each verdict

export const data = JSON.parse(document.getElementById("data").textContent);

export const functions = data.functions.map(([name, module, kind, isInlined], label) => ({
  label,
  name,
  module,
  kind: kind === "vdso" ? "native" : kind,
  isInlined: Boolean(isInlined),
}));

const LONG_NAME = 30;
const OPERATOR_OR_BRACKET = /(operator(?:<=>|<<?=?|>>?=?|->)|[<>])/;

function withoutTemplateArguments(name) {
  let depth = 0;
  let kept = "";
  for (const part of name.split(OPERATOR_OR_BRACKET)) {
    if (part === ">" && --depth < 0) return name;
    if (depth === 0) kept += part === "<" ? "<…" : part;
    if (part === "<") depth++;
  }
  return depth === 0 ? kept : name;
}

/** For where room is short: without a script's folder, and without long template arguments. */
export function shortName({ name, module, kind }) {
  if (name === "[unknown]") return `${name} in ${module}`;
  const short = kind === "jit" ? name.replace(/([ :])(file:\/\/)?\/[^<>]*\//, "$1") : name;
  return short.length > LONG_NAME ? withoutTemplateArguments(short) : short;
}

/** The short name as its namespaces and classes, and the rest. */
export function splitScope(fn) {
  const short = shortName(fn);
  const [scope] = /^(?:(?:\w+|\(anonymous namespace\))(?:<[^<>]*>)?::)*/.exec(short);
  return [scope, short.slice(scope.length)];
}

/** The short name, without as many outer scopes as it takes to fit. */
export function fittedName(fn, characters) {
  const [scope, own] = splitScope(fn);
  const scopes = scope.split(/(?<=::)(?![^<]*>)/);
  while (scopes.length && scopes.join("").length + own.length > characters) scopes.shift();
  return scopes.join("") + own;
}
