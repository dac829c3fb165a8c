function hot(n) {
  let x = 1;
  for (let i = 0; i < n; i++)
    x = (Math.imul(x, 1103) + 12345) % 1000003; // the hot line
  return x;
}
function major() { return hot(300000) + 1; }
function minor() { return hot(100000) + 1; }
let sum = 0;
for (let round = Number(process.argv.at(-1)); round > 0; round--) sum += major() + minor();
console.log(sum);
