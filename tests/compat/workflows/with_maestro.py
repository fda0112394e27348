import subprocess
import sys
from pathlib import Path

STEPS = {"good": "$(LAUNCHER) echo hello > out", "bad": "exit 3"}
STEPS["canceled"] = "flux --parent cancel $(flux getattr jobid); sleep 600"

Path("study.yaml").write_text(
    "description: {name: study, description: A study.}\n"
    "batch: {type: flux, host: here, bank: '', queue: ''}\nstudy:\n"
    + "".join(
        f"- {{name: {name}, description: A step., run: {{cmd: '{command}', nodes: 1, procs: 1}}}}\n"
        for name, command in STEPS.items()
    )
)
maestro = Path(sys.executable).with_name("maestro")
subprocess.run([maestro, "run", "-y", "-fg", "-s", "1", "-o", "study", "study.yaml"], timeout=90)
assert Path("study/good/out").read_text() == "hello\n"
status = Path("study/status.csv").read_text()
assert all(word in status for word in ("FINISHED", "FAILED", "CANCELLED")), status
