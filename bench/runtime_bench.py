"""What `record -g`, with no other flag, gives for each runtime, and what it costs."""

import os
import sys
from functools import partial

from measure import PERFLOOM, ROOT, interleave, measure, verdict

sys.path.append(str(ROOT / "tests/e2e/support"))
from runtimes import QUIET, RUNTIMES, Runtime, outcome  # noqa: E402

ROUNDS = "200"


def judge(runtime: Runtime, command: list[str]) -> None:
    record = [str(PERFLOOM), "record", "-g"]
    unswitched = [*record, "--runtime=none", "-o", "none.data"]
    costs = interleave(
        {
            "alone": partial(measure, command),
            "record -g --runtime none": partial(measure, [*unswitched, *command]),
            "record -g": partial(measure, [*record, *command]),
        },
        rounds=3,
    )
    ratio = costs["record -g"].cpu_seconds / costs["record -g --runtime none"].cpu_seconds
    print(f"  CPU time, against a recording with --runtime none: {ratio:.2f} times")
    found = outcome(PERFLOOM)
    inlined = found.inlined if runtime.inlines_unseen else 0
    print(f"  percent of the program's samples in hot: {100 * found.named:.4g}")
    verdict("and with those where it was inlined", 100 * (found.named + inlined), at_least=90)
    if runtime.has_stacks:
        print(f"  percent of those with a caller: {100 * found.called:.4g}")
        verdict("points off 75% for the first caller", abs(100 * found.major - 75), at_most=4)
    if runtime.has_lines:
        is_right = found.line == runtime.hot_line() or (
            found.line.partition(":")[0] == runtime.inner_file != ""
        )
        print(f"  its hottest line: {found.line} ({'met' if is_right else 'SHORT'})")


def main() -> None:
    os.environ.update(QUIET)
    for name in sys.argv[1:] or RUNTIMES:
        runtime = RUNTIMES[name]
        program = runtime.program()
        print(f"{name}{'' if program else ': skipped, since it is not installed'}", flush=True)
        if program:
            judge(runtime, [*runtime.prepare(program), ROUNDS])


if __name__ == "__main__":
    main()
