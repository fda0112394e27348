import subprocess
import sys
from pathlib import Path

Path("Snakefile").write_text("""
rule all:
    input: "upper", "bad"
rule lower:
    output: "lower"
    shell: "echo hello > {output}"
rule upper:
    input: "lower"
    output: "upper"
    shell: "tr a-z A-Z < {input} > {output}"
rule bad:
    output: "bad"
    shell: "exit 3"
rule canceled:
    output: "canceled"
    shell: "flux cancel $FLUX_JOB_ID; sleep 600"
""")
flags = "--executor flux --jobs 4 --keep-going --seconds-between-status-checks 1"
for target in ("all", "canceled"):
    assert subprocess.run([sys.executable, "-m", "snakemake", target, *flags.split()]).returncode
assert Path("upper").read_text() == "HELLO\n"
