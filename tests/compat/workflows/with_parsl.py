import parsl
from parsl.app.errors import BashExitFailure
from parsl.executors import FluxExecutor


@parsl.python_app
def double(number):
    return 2 * number


@parsl.bash_app
def shell(script):
    return script


# By default the executor starts an instance of Flux. Without `flux start`, it uses this one.
executor = FluxExecutor(launch_cmd="{python} {manager} {protocol} {hostname} {port}")
with parsl.load(parsl.Config([executor], initialize_logging=False, usage_tracking=0)):
    assert double(double(3)).result() == 12
    assert isinstance(shell("exit 3").exception(), BashExitFailure)
    assert shell("flux cancel $FLUX_JOB_ID; sleep 600").exception()
