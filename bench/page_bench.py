"""How long the HTML report takes to open in Chromium, for 200,000 samples of 20,000 functions."""

import importlib
import importlib.util
import json
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from measure import PERFLOOM, ROOT, measure, verdict

sys.path.append(str(ROOT / "tests/e2e/support"))

SAMPLES, FUNCTIONS, ROUNDS = 200_000, 20_000, 5

# The second animation frame starts once the first has been painted.
TIME_UNTIL_PAINTED = """
    const [action, done] = arguments;
    const start = action ? performance.now() : 0;
    new Function(action)();
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
"""
ACTIONS = {
    "open": "",
    "invert": "document.querySelector('[value=inverted]').click()",
    "search": "search.value = 'f12'; search.dispatchEvent(new Event('input'))",
    "select": "document.querySelectorAll('#functions tr')[5].click()",
}


def record_node() -> None:
    workload = ["node", "--perf-prof", "--no-opt", str(ROOT / "bench/many_functions.js")]
    measure([PERFLOOM, "record", "-F", "25000", "-g", "--", *workload, str(FUNCTIONS), "9"])


def make_up_worst_case() -> None:
    """No two stacks share more than their start, so the tree has over two million nodes."""
    chance = random.Random(1)
    names = [f"module{i % 90}::Class{i % 700}::f{i}" for i in range(FUNCTIONS)]
    recording = importlib.import_module("made_up").Recording()
    for _ in range(SAMPLES):
        trunk = [names[chance.randrange(4 * level + 1)] for level in range(5)]
        recording.sample(trunk + chance.choices(names, k=chance.randrange(2, 20)))
    recording.write()


def time_page(driver: Any) -> None:
    cost = measure([PERFLOOM, "report", "--format", "html", "-o", "page.html"])
    measure([PERFLOOM, "report", "--format", "json", "--children"], stdout="report.json")
    [event] = json.loads(Path("report.json").read_text())["events"]
    size = Path("page.html").stat().st_size / 1e6
    print(f"  {event['samples']} samples, {len(event['rows'])} functions, {size:.1f} MB")
    print(f"  {'writing the page':<44}{cost}")
    times: dict[str, list[float]] = {name: [] for name in ACTIONS}
    for _ in range(ROUNDS):
        driver.get("about:blank")
        driver.get(Path("page.html").resolve().as_uri())
        for name, action in ACTIONS.items():
            times[name].append(driver.execute_async_script(TIME_UNTIL_PAINTED, action) / 1000)
    for name, seconds in times.items():
        print(f"  {name:<44}{statistics.median(seconds):8.3f} s")
    verdict("seconds to open", statistics.median(times["open"]), at_most=2)


def main() -> None:
    if not shutil.which("chromedriver") or not importlib.util.find_spec("selenium"):
        print("  SKIPPED: it needs chromium-driver and python3-selenium")
        return
    browser = importlib.import_module("browser")
    with tempfile.TemporaryDirectory() as folder, browser.start_chromium(folder) as driver:
        for title, prepare in ("node", record_node), ("stacks that all differ", make_up_worst_case):
            print(f"  {title}:")
            prepare()
            time_page(driver)


if __name__ == "__main__":
    main()
