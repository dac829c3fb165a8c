#!/usr/bin/env python3
"""Checks that includes under src/ go down the rows of docs/architecture.md, never up or across."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    {"base"},
    {"formats", "kernel"},
    {"code"},
    {"translate", "space"},
    {"record", "report", "pgo", "history"},
    {"remote"},
    {"cli"},
]
PUBLIC = "perfloom"
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"/]+)/|<(perfloom)/)', re.MULTILINE)


def allowed_folders() -> dict[str, set[str]]:
    allowed = {"jit": {PUBLIC}, "object": {PUBLIC, "code", "formats", "base"}}
    below = {PUBLIC}
    for row in ROWS:
        allowed |= {folder: set(below) for folder in row}
        below |= row
    return allowed


def violations(source: Path) -> Iterator[str]:
    allowed = allowed_folders()
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        if folder not in allowed:
            yield f"{path}: {folder}/ is on no row of the design"
            continue
        text = path.read_text()
        for match in INCLUDE.finditer(text):
            target = match[1] or match[2]
            if target != folder and target not in allowed[folder]:
                line = text.count("\n", 0, match.end()) + 1
                yield f"{path}:{line}: {folder}/ may not include {target}/"


def main() -> int:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    found = list(violations(source))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
