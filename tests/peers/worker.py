"""A worker that hands each firing to `script.sh`, and answers with its exit status and its report."""

import json
import os
import subprocess
import sys
import tempfile

with open("workers", "a") as started:
    print(os.getpid(), file=started)
with open(3, "w") as answers:
    for firing in map(json.loads, sys.stdin.buffer):
        payload = sys.stdin.buffer.read(firing["payload_bytes"])
        facts = {f"ROWCALL_{name.upper()}": str(fact) for name, fact in firing.items()}
        with tempfile.NamedTemporaryFile(dir=".") as report:
            env = os.environ | facts | {"ROWCALL_REPORT": report.name}
            code = subprocess.run(["./script.sh"], input=payload, env=env, check=False).returncode
            answer = {"firing_id": firing["firing_id"], "exit": code, "rejected": list(map(json.loads, report))}
        print(json.dumps(answer), file=answers, flush=True)
