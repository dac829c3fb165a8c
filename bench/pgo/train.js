// What Duktape is trained on: trees, a sieve, sorting, words, closures and JSON.
function tree(depth) {
  return depth ? { left: tree(depth - 1), right: tree(depth - 1) } : { left: null, right: null };
}
function size(node) {
  return node.left ? 1 + size(node.left) + size(node.right) : 1;
}
function sieve(limit) {
  var crossed = [], count = 0, i, j;
  for (i = 0; i <= limit; i++) crossed[i] = false;
  for (i = 2; i <= limit; i++) {
    if (crossed[i]) continue;
    count++;
    for (j = i * 2; j <= limit; j += i) crossed[j] = true;
  }
  return count;
}
function Random(seed) {
  this.state = seed;
}
Random.prototype.below = function (limit) {
  this.state = (this.state * 1103 + 12345) & 0xfffff;
  return (this.state >> 3) % limit;
};
function sorted(random, count) {
  var items = [];
  while (items.length < count) items.push(random.below(10000));
  return items.sort(function (a, b) { return a - b; })[count >> 1];
}
function words(random, count) {
  var seen = {};
  for (var i = 0; i < count; i++) {
    var word = "";
    for (var n = 1 + random.below(3); n > 0; n--) word += "etaoinsh".charAt(random.below(8));
    seen[word] = (seen[word] || 0) + word.charCodeAt(0);
  }
  return Object.keys(JSON.parse(JSON.stringify(seen))).join(" ").length;
}
function integral(f, steps) {
  var sum = 0;
  for (var i = 0; i < steps; i++) sum += f(i / steps) / steps;
  return sum;
}
var random = new Random(1);
[
  size(tree(12)),
  sieve(50000),
  sorted(random, 2000),
  words(random, 5000),
  integral(function (x) { return 4 * Math.sqrt(1 - x * x); }, 25000),
].join();
