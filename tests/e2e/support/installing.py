"""Installing perfloom outside the checkout, and following the guides with that copy."""

import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, SANITIZED, run, tool
from profiles import namespaces

plain_build_only = pytest.mark.skipif(SANITIZED, reason="packages are made of the plain build")


def make(*arguments):
    """Takes the build as it is, since other tests are using it."""
    flags = ("-C", ROOT, "--assume-old=all", f"BUILD={BUILD}")
    return run(tool("make"), *flags, *arguments, env={"MAKEFLAGS": "", "DESTDIR": ""})


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """It is moved after installing, which nothing in it may mind."""
    folder = tmp_path_factory.mktemp("installed")
    make("install", f"PREFIX={folder}/first place")
    return (folder / "first place").rename(folder / "prefix")


def library_folder(prefix):
    return next(prefix.glob("lib*/**/pkgconfig")).parent


def as_its_user(prefix, script):
    """Runs a shell script with the prefix on every path, and with the checkout out of reach."""
    hide = f"mount -t tmpfs none '{BUILD}'\nmount -t tmpfs none '{ROOT}'\n"
    libraries = library_folder(prefix)
    env = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
        "LD_LIBRARY_PATH": libraries,
        "CMAKE_PREFIX_PATH": prefix,
        "MANPATH": prefix / "share/man",
        "HOME": Path.cwd(),
    }
    return run(*namespaces("-m"), "sh", "-ec", hide + script, env=env)


def code_blocks(guide, language):
    text = (ROOT / "docs/guides" / guide).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
