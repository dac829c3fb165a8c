function hot(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (Math.imul(sum, 31) + i) % 1000003;
  return sum;
}
function outer() {
  return hot(200000) + 1;
}
const start = process.cpuUsage();
while (process.cpuUsage(start).user < 500000) outer();
