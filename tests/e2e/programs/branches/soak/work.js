// Code that is compiled, deoptimized and collected again and again: work.js SIZE
let total = 0;
for (let round = 0; round < 25 * process.argv[2]; round++) {
  const step = new Function("item", `return (item.x * ${round + 3} + item.y.length) | 0`);
  const items = Array.from({ length: 20000 }, (_, i) => ({ x: i, y: "ab".repeat(i % 5) }));
  items.push({ y: [1, 2, 3], x: 0.5 });
  for (const item of items.sort((a, b) => (a.x % 101) - (b.x % 101))) total ^= step(item) + total;
  total += JSON.stringify(items.slice(0, 500)).match(/b+a/g).length;
}
console.log(total);
