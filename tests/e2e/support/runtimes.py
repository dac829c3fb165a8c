"""One program in the language of each runtime, and what a recording says of it. In each, `hot`
does nearly all the work, three quarters of it for `major` and the rest for `minor`."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "programs/runtimes"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "perfloom/runtimes")
# No runtime is to call home, or to need a locale's data.
QUIET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DENO_NO_UPDATE_CHECK": "1",
    "DO_NOT_TRACK": "1",
    "npm_config_update_notifier": "false",
}


def call(*command: str | Path) -> str:
    environment = {**os.environ, **QUIET}
    return subprocess.check_output(command, text=True, env=environment, stderr=subprocess.DEVNULL)


def compile_java(java: Path, source: Path) -> None:
    call(java.resolve().with_name("javac"), "-J-XX:TieredStopAtLevel=1", "-d", ".", source)


def compile_erlang(erl: Path, source: Path) -> None:
    call(erl.with_name("erlc"), source)


def compile_csharp(dotnet: Path, source: Path) -> None:
    home = dotnet.resolve().parent
    libraries = max(home.glob("shared/Microsoft.NETCore.App/*"))
    used = (
        f"-r:{libraries}/System.{name}.dll" for name in ["Private.CoreLib", "Runtime", "Console"]
    )
    compiler = max(home.glob("sdk/*/Roslyn/bincore/csc.dll"))
    call(dotnet, "exec", compiler, "-nologo", "-optimize", "-out:Split.dll", *used, source)
    framework = {"name": libraries.parent.name, "version": libraries.name}
    options = {"runtimeOptions": {"framework": framework}}
    Path("Split.runtimeconfig.json").write_text(json.dumps(options))


@dataclass(frozen=True)
class Runtime:
    programs: str  # any of these; a path is below CACHE
    source: str
    arguments: str  # the number of rounds follows
    compile: Callable[[Path, Path], None] | None = None
    has_stacks: bool = True
    has_lines: bool = True
    inlines_unseen: bool = False  # it soon inlines `hot`, and does not say so
    inner_file: str = ""  # the hot line calls into this file, whose lines take its place

    def program(self) -> Path | None:
        paths = (
            shutil.which(CACHE / name if "/" in name else name) for name in self.programs.split()
        )
        # A version manager's stub may stand there with no Python behind it.
        return next((Path(path) for path in paths if path and self.works(path)), None)

    def works(self, path: str) -> bool:
        is_python = self.source.endswith(".py")
        return not is_python or not subprocess.run([path, "-V"], capture_output=True).returncode

    def prepare(self, program: Path) -> list[str]:
        """The command, with all that it needs put in the current folder."""
        shutil.copy(SOURCES / self.source, ".")
        if self.compile:
            self.compile(program, Path(self.source))
        return [str(program), *self.arguments.split()]

    def hot_line(self) -> str:
        lines = (SOURCES / self.source).read_text().splitlines()
        return next(f"{self.source}:{n}" for n, line in enumerate(lines, 1) if "hot line" in line)


RUNTIMES = {
    "node": Runtime("node", "split.js", "split.js"),
    "java": Runtime("java", "Split.java", "Split", compile_java),
    "python": Runtime(
        "python3.13 python3.14 python/bin/python3.14", "split.py", "split.py", has_lines=False
    ),
    "erlang": Runtime("erl", "split.erl", "-noshell -run split main", compile_erlang),
    "php": Runtime("php", "split.php", "split.php", has_stacks=False, has_lines=False),
    "dotnet": Runtime(
        "dotnet-sdk/lib/dotnet/dotnet dotnet",
        "Split.cs",
        "exec Split.dll",
        compile_csharp,
        has_lines=False,
    ),
    "deno": Runtime("deno/bin/deno deno", "split.js", "run split.js", inlines_unseen=True),
    "bun": Runtime("bun/bin/bun bun", "split.js", "split.js", has_lines=False, inlines_unseen=True),
    "julia": Runtime("julia/bin/julia julia", "split.jl", "split.jl", inner_file="int.jl"),
    "ruby": Runtime("ruby/bin/ruby", "split.rb", "split.rb", has_stacks=False, has_lines=False),
}


@dataclass(frozen=True)
class Outcome:
    hot: int  # samples in it, or below it
    named: float  # their share of those in or below any of the three functions, or in unnamed code
    inlined: float  # the share that is in a caller itself
    called: float  # the share of `hot` that has one of its two callers
    major: float  # and of that, the first one's
    stray: float  # the share of `hot` that has neither, and is not marked as lacking a caller
    line: str  # the hottest of `hot`, or nothing


def has_frame(stack: str, name: str) -> bool:
    return bool(re.search(rf"[;:. ]{name}\b(?![^;]*\[uncertain\])", stack))


def outcome(perfloom: Path) -> Outcome:
    """Of perf.data."""
    report = (perfloom, "report", "--fold-tiers", "--hide-interpreter", "--format")
    counts: Counter[str] = Counter()
    for line in call(*report, "folded").splitlines():
        stack, _, count = line.rpartition(" ")
        found = [name for name in ("hot", "major", "minor") if has_frame(stack, name)]
        counts["own"] += int(count) * bool(found or stack.endswith(";[jit]"))
        is_marked = re.search(r";(\[jit\]|Interpreter);[^;]*\bhot\b", stack)
        counts["stray"] += int(count) * (found == ["hot"] and not is_marked)
        counts["inlined"] += int(count) * (bool(found) and "hot" not in found)
        counts.update(dict.fromkeys(found if "hot" in found else [], int(count)))
    lines: Counter[str] = Counter()
    for row in json.loads(call(*report, "json"))["events"][0]["rows"]:
        for at in row["lines"]:
            if at["file"] and has_frame(f";{at['symbol']}", "hot"):
                lines[f"{Path(at['file']).name}:{at['line']}"] += at["samples"]
    hot = max(counts["hot"], 1)
    return Outcome(
        counts["hot"],
        hot / max(counts["own"], 1),
        counts["inlined"] / max(counts["own"], 1),
        (counts["major"] + counts["minor"]) / hot,
        counts["major"] / max(counts["major"] + counts["minor"], 1),
        counts["stray"] / hot,
        max(lines, key=lines.__getitem__, default=""),
    )
