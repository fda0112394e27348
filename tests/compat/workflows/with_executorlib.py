import os
import subprocess
import time

from executorlib import FluxJobExecutor


def fail():
    raise KeyError("no luck")


def cancel_itself():
    subprocess.run(["flux", "cancel", os.environ["FLUX_JOB_ID"]], check=True)
    time.sleep(600)


with FluxJobExecutor(hostname_localhost=True) as executor:
    assert executor.submit(sum, [executor.submit(sum, [1, 2]), 4]).result() == 7
with FluxJobExecutor(hostname_localhost=True) as executor:
    assert isinstance(executor.submit(fail).exception(), KeyError)
with FluxJobExecutor(hostname_localhost=True) as executor:
    assert executor.submit(cancel_itself).exception()
