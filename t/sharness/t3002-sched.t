#!/bin/bash
test_description='choosing a scheduler'
. "$(dirname "$0")/lib.sh"

NODE='resource.config=[{hosts="n0", cores="0-3"}]'

mkdir -p site/picky-1.dist-info
cat >site/picky.py <<'EOF'
from fluxres.sched import Scheduler

class Picky(Scheduler):
    def schedule(self):
        for job in self.queue:
            self.deny(job, "not this one")
EOF
printf 'Metadata-Version: 2.1\nName: picky\nVersion: 1\n' >site/picky-1.dist-info/METADATA
printf '[fluxres.schedulers]\npicky = picky:Picky\n' >site/picky-1.dist-info/entry_points.txt
printf 'open(__file__ + ".log", "a").write("loaded\\n")\nimport no_such_module\n' >broken.py

status() { fluxres sched status --json | jq -r "$1"; }

test_expect_success 'a plugin is found by its path' '
	fails_with "picky.py denied it: not this one" \
		fluxres start --conf "$NODE" --sched site/picky.py fluxres run true
'
test_expect_success 'a plugin is found by its entry point' '
	fails_with "scheduler picky denied it" \
		env PYTHONPATH="$PWD/site" fluxres start --conf "$NODE" --sched picky fluxres run true
'
test_expect_success 'an unknown name is refused, with those that exist' '
	fails_with "no scheduler .fifo.: pick one of backfill, conservative" fluxres start --sched fifo true
'
test_expect_success 'a plugin that fails on import is tried once, and its line is named' '
	fails_with "broken.py:2: ModuleNotFoundError" fluxres start --sched broken.py touch ran &&
	test $(wc -l <broken.py.log) = 1 && test ! -e ran
'
test_expect_success 'the default scheduler starts with the first job' '
	start_instance --conf "$NODE" &&
	prints "default scheduler: not started" fluxres sched status &&
	fluxres run true && fluxres sched status | grep "^backfill: running, pid [0-9]"
'
test_expect_success 'the old scheduler stays if the new one does not load' '
	pid=$(status .pid) && fails_with "broken.py:2" fluxres sched use broken.py &&
	fluxres run true && prints $pid status .pid
'
test_expect_success 'sched use none stops the scheduler' '
	fluxres sched use none && is_gone $pid && stop_instance
'
test_expect_success 'with --sched none, jobs wait until there is a scheduler' '
	start_instance --conf "$NODE" --sched none && fluxres submit --quiet touch done &&
	fluxres jobs | grep "queued .* waits for a scheduler" && prints null status .pid &&
	fluxres sched use topo && wait_for test -e done && stop_instance
'

test_done
