#!/bin/bash
test_description='An acknowledged drain survives a crash, and a full disk harms nothing'

# A mount that only this script sees goes away with it.
if test -z "$HAS_OWN_MOUNTS" && unshare --map-root-user --mount true 2>/dev/null; then
	HAS_OWN_MOUNTS=1 exec unshare --map-root-user --mount bash "$0" "$@"
fi
. "$(dirname "$0")/lib.sh"

mkdir disk
if test -n "$HAS_OWN_MOUNTS" && mount -t tmpfs -o size=4m tmpfs disk 2>/dev/null; then
	test_set_prereq TMPFS_MOUNT
	cleanup 'umount --lazy disk'
fi

cat >drain-and-kill.py <<'END'
import os, signal
from fluxres.client import Client

with Client() as client:
    leader = int(client.attribute("broker.pid", rank=0))
    for rank in range(200):
        client.rpc("resource.drain", {"targets": f"n{rank}", "reason": f"reason {rank}"})
    os.kill(leader, signal.SIGKILL)
END

drains() {
	fluxres resource drain --json | jq -r '.[] | "\(.nodelist) \(.reason)"'
}

start_cluster() {
	start_instance --size 3 --hosts "n[0-199]" --statedir "$1"
}

test_expect_success 'rank 0 is killed right after its 200th drain' '
	start_cluster state &&
	on_rank 2 python drain-and-kill.py &&
	test_expect_code 137 wait $START_PID && grep "rank 0 was killed" start.err
'

test_expect_success 'after a restart all 200 are there' '
	start_cluster state &&
	prints "$(seq 0 199 | sed "s/.*/n& reason &/")" eval "drains | sort -V"
'

test_expect_success 'a second instance on that folder is refused, and the first goes on' '
	ln -s state link &&
	fails_with "state is in use" fluxres start --size 2 --statedir state true &&
	fails_with "link is in use" fluxres start --statedir link true &&
	fluxres resource undrain "n[1-199]"
'

test_expect_success 'the folder is free as soon as shutdown returns' '
	fluxres shutdown &&
	fluxres start --statedir state true &&
	stop_instance
'

test_expect_success TMPFS_MOUNT 'on a full disk a drain fails clearly, and changes nothing' '
	start_cluster disk/state && fluxres resource drain n0 before && drains &&
	in_background fluxres resource monitor >monitor && wait_for grep "up 1-2" monitor &&
	fluxres resource eventlog >log.before &&
	! cat /dev/zero >disk/filler &&
	fails_with "nothing was changed.*disk is full" fluxres resource drain n1 during &&
	fails_with "nothing was changed.*disk is full" on_rank 1 fluxres resource undrain n0 &&
	prints "n0 before" drains &&
	prints "$(cat log.before)" fluxres resource eventlog &&
	test "$(wc -l <monitor)" = 1
'

test_expect_success TMPFS_MOUNT 'subscribers still hear of a dead rank' '
	kill -9 $(broker_pid 2) &&
	wait_for grep "down 2 (offline" monitor &&
	fluxres resource eventlog | grep " offline "
'

test_expect_success TMPFS_MOUNT 'no instance starts there' '
	fails_with "disk/other" fluxres start --statedir disk/other true
'

test_expect_success TMPFS_MOUNT 'with space again, drains work, and nothing was lost' '
	rm disk/filler &&
	fluxres resource drain n1 after && fluxres dmesg | grep "can be written again" &&
	fluxres resource eventlog >log.before &&
	kill -9 $(broker_pid 0) && test_expect_code 137 wait $START_PID &&
	start_cluster disk/state &&
	prints "n0 before${LF}n1 after" drains &&
	prints "$(cat log.before)" eval "fluxres resource eventlog | sed -n 1,$(wc -l <log.before)p" &&
	stop_instance
'

test_done
