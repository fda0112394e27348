from pathlib import Path

from psij import Job, JobExecutor, JobSpec, JobState, ResourceSpecV1

executor = JobExecutor.get_instance("flux")


def submit(script, **more):
    resources = ResourceSpecV1(process_count=2, cpu_cores_per_process=1)
    executor.submit(job := Job(JobSpec("/bin/sh", ["-c", script], resources=resources, **more)))
    return job


good = submit("echo hello", stdout_path=Path("out").absolute())
bad, long = submit("exit 3"), submit("sleep 600")
assert good.wait().state == JobState.COMPLETED and Path("out").read_text() == "hello\n" * 2
assert bad.wait().state == JobState.FAILED and bad.status.exit_code
long.wait(target_states=[JobState.ACTIVE])
long.cancel()
assert long.wait().state == JobState.CANCELED
