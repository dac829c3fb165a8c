// Fills V8's code space with functions, lets them be collected, and runs another in their place.
function optimized(name) {
  const made = new Function(`return function ${name}(n) {
    let x = 1;
    for (let i = 0; i < n; i++) x = (Math.imul(x, 31) + 7) % 1000003;
    return x;
  }`)();
  %PrepareFunctionForOptimization(made);
  made(5), made(5);
  %OptimizeFunctionOnNextCall(made);
  made(5);
  return made;
}
for (let i = 0; i < 400; i++) optimized(`collected${i}`);
gc(), gc(), gc();
const survivor = optimized("survivor");
require("fs").writeSync(1, "ready\n");
const used = process.cpuUsage().user;
while (process.argv[2] !== "die" || process.cpuUsage().user < used + 300000) survivor(1e6);
process.kill(process.pid, "SIGKILL");
