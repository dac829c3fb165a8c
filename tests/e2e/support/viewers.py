"""Other people's readers of our exports, and the data inside a page."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, locked, perfloom, run, tool

PPROF = "/usr/lib/go-1.19/pkg/tool/linux_amd64/pprof"
SPEEDSCOPE = "speedscope@1.25.0"


def page_data(*command):
    page = perfloom(*command, "--format", "html").stdout
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.S)[1])


def pprof(*flags):
    return run(tool(PPROF), *flags, "profile.pb.gz", env={"HOME": Path.cwd()})


def pprof_samples(*flags):
    """Each sample as Go's pprof reads it: its values, its frames from the leaf, its labels."""
    perfloom("report", "--format", "pprof", "-o", "profile.pb.gz", *flags)
    samples, locations = re.split(
        r"^(?:Samples:|Locations|Mappings)\n", pprof("-raw").stdout, flags=re.M
    )[1:3]
    frames = {
        number: re.findall(r" *(.*) s=\d+.*\n", lines)
        for number, lines in re.findall(
            r"^ +(\d+): 0x\w+ M=\d+ (.*\n(?: {8,}.*\n)*)", locations, re.M
        )
    }
    return [
        (
            [int(value) for value in values.split()],
            [frame for number in numbers.split() for frame in frames[number]],
            dict(re.findall(r"(\w+):\[(.*?)\](?= \w+:|$)", labels, re.M)),
        )
        for values, numbers, labels in re.findall(
            r"^([ \d]+): ([ \d]+)\n((?: +[a-z].*\n)*)", samples, re.M
        )
    ]


def flamegraph(folded):
    script = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
    return run(tool("perl"), script if script.exists() else tool("flamegraph.pl"), input=folded)


def install_speedscope(folder):
    flags = ["--no-save", "--no-audit", "--ignore-scripts", "--fetch-retries=0"]
    flags += ["--fetch-timeout=30000", "--prefix", Path("npm").resolve()]
    result = run(tool("npm"), "install", *flags, SPEEDSCOPE, status=None)
    if result.returncode != 0:
        pytest.skip(f"npm could not install {SPEEDSCOPE}: {result.stderr.strip()[:200]}")
    shutil.move("npm/node_modules/speedscope/dist/release", f"{folder}.new")
    Path(f"{folder}.new").rename(folder)


def speedscope():
    """The path of its page. The first call installs it into the build folder."""
    folder = BUILD / SPEEDSCOPE
    with locked(f"{folder}.lock"):
        if not folder.exists():
            install_speedscope(folder)
    return folder / "index.html"
