"""The long form of the soak test, which samples real programs at a high rate."""

import os
import subprocess
import sys

from measure import ROOT

TEST = ROOT / "tests" / "e2e" / "engine" / "test_record_soak.py"

if __name__ == "__main__":
    settings = {"PERFLOOM_SOAK": "12", **os.environ}
    command = [sys.executable, "-m", "pytest", "-s", str(TEST), *sys.argv[1:]]
    sys.exit(subprocess.run(command, env=settings).returncode)
