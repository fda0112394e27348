#!/bin/bash
test_description='Subscribers on every rank hear of drains and deaths'
. "$(dirname "$0")/lib.sh"

RANKS="0 1 2 3 4 5 6"

# all_heard COUNT PATTERN FILE...
all_heard() {
	local count=$1 pattern=$2 file && shift 2
	for file; do
		test "$(grep -c "$pattern" "$file")" = "$count" || return 1
	done
}

logged() {
	fluxres resource eventlog -f json | jq -e -s "any(.name == \"$1\" and ($2))" >/dev/null
}

test_expect_success 'seven brokers in a binary tree each have a subscriber' '
	start_instance --size 7 --fanout 2 && fluxres resource info &&
	for rank in $RANKS; do
		on_rank $rank in_background fluxres resource monitor >monitor.$rank 2>/dev/null
	done &&
	on_rank 3 in_background python "$ROOT/examples/watcher.py" >watcher &&
	WATCHER=$! &&
	wait_for all_heard 1 "up 0-6" monitor.? watcher
'

for rank in $RANKS; do
	test_expect_success "a drain and an undrain typed on rank $rank reach all of them" '
		on_rank $rank fluxres resource drain 4 typed on $rank &&
		wait_for all_heard $((rank + 1)) "down 4 (drained" monitor.? watcher &&
		on_rank $rank fluxres resource undrain 4 &&
		wait_for all_heard $((rank + 1)) "up 4" monitor.? watcher
	'
done

test_expect_success 'they hear that a leaf was killed' '
	kill -9 $(broker_pid 6) &&
	wait_for all_heard 1 "down 6 (offline" monitor.[0-5] watcher
'

test_expect_success 'the closed link told of it, and no time-out' '
	logged offline ".context.idset == \"6\" and .context.cause == \"link closed\"" &&
	logged down ".context.idset == \"6\" and .context.cause == \"offline\""
'

test_expect_success 'the plugin ends cleanly with the instance' '
	stop_instance && wait $WATCHER && test_must_be_empty start.err
'

test_done
