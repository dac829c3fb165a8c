"""Threads, signals, exceptions and children, with a result that must not vary: work.py SIZE"""

import hashlib
import json
import re
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor


def digest(seed):
    text = json.dumps({str(key): [key * seed % 97, f"{key / 7:.3f}"] for key in range(3000)})
    total = 0
    for word in re.findall(r"[\w.]+", zlib.decompress(zlib.compress(text.encode())).decode()):
        try:
            total += int(word)
        except ValueError:
            total += 1
    return hashlib.sha256(f"{total}{sorted(json.loads(text))}".encode()).hexdigest()


signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
with ThreadPoolExecutor(3) as pool:
    digests = "".join(pool.map(digest, range(20 * int(sys.argv[1]))))
signal.setitimer(signal.ITIMER_REAL, 0)
print(subprocess.run(["cksum"], input=digests, capture_output=True, text=True).stdout)
