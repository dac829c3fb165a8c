"""What the Java agent costs javac, beyond frame pointers."""

import statistics
import zipfile
from pathlib import Path

from measure import BUILD, Command, take_turns, verdict

JDK = Path("/usr/lib/jvm/default-java")
MODULE = "java.net.http"
ROUNDS = 5


def javac(output: str, *jvm_flags: str) -> Command:
    flags = [f"-J{flag}" for flag in ("-XX:+PreserveFramePointer", *jvm_flags)]
    flags += [
        "-nowarn",
        "-XDsuppressNotes",
        "-XDignore.symbol.file",
        "--patch-module",
        f"{MODULE}={MODULE}",
    ]
    return [JDK / "bin/javac", *flags, "-d", output, "@sources"]


def main() -> None:
    with zipfile.ZipFile(JDK / "lib/src.zip") as archive:
        sources = [name for name in archive.namelist() if name.startswith(f"{MODULE}/j")]
        archive.extractall(members=sources)
    Path("sources").write_text("\n".join(name for name in sources if name.endswith(".java")))
    commands = [
        javac("plain"),
        javac("watched", f"-agentpath:{BUILD}/libperfloom-jvm.so=dump,dir=."),
    ]
    elapsed, cpu = [], []
    for number in range(ROUNDS):
        order = 1 if number % 2 else -1
        plain, watched = take_turns(commands[::order])[::order]
        print(f"  without {plain}   with {watched}", flush=True)
        elapsed.append(100 * (watched.seconds / plain.seconds - 1))
        cpu.append(100 * (watched.cpu_seconds / plain.cpu_seconds - 1))
        for dump in Path().glob("jit-*.dump"):
            size = dump.stat().st_size
            dump.unlink()
    print(f"  a dump of {size / 1e6:.0f} MB; {statistics.median(cpu):.1f}% more CPU time")
    print(f"  elapsed time from {min(elapsed):.1f}% to {max(elapsed):.1f}% more")
    verdict("percent more elapsed time", statistics.median(elapsed), at_least=-100, at_most=3)


if __name__ == "__main__":
    main()
