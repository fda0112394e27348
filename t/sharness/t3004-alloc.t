#!/bin/bash
test_description='fluxres alloc: instances that nest'
. "$(dirname "$0")/lib.sh"

cat >describe <<'EOF'
#!/bin/sh
# Prints this instance's level, hosts and ids, and then runs its arguments.
fluxres resource R | jq -j --arg level "$(fluxres getattr instance-level)" '.execution |
	"\($level) \(.nodelist[]) \(.R_lite[] | "\(.rank):\(.children.core):\(.children.gpu)")\n"'
exec "$@"
EOF
chmod +x describe
mkfifo fifo

expiration() { jq -r .execution.expiration; }

test_expect_success 'start an instance whose first core and GPU are busy' '
	start_instance --size 4 --conf \
		"resource.config=[{hosts=\"n[0-3]\", cores=\"0-7\", gpus=\"0-2\", memory=\"16G\"}]" &&
	fluxres submit --quiet -N4 -n4 -g1 sleep 1000
'
test_expect_success 'three levels each see their own resources, with the ids of the top' '
	fluxres alloc -N3 -n3 -c4 -g2 --requires "not host:n0" ./describe \
		fluxres alloc -N2 -n2 -c2 -g1 --requires "not host:n1" --sched fcfs ./describe \
		fluxres alloc -g1 --requires host:n3 --sched topo ./describe \
		fluxres run -g1 printenv FLUXRES_TASK_CORES CUDA_VISIBLE_DEVICES >out &&
	printf "%s\n" "1 n[1-3] 0-2:1-4:1-2" "2 n[2-3] 0-1:1-2:1" "3 n3 0:1:1" 1 1 >expected &&
	test_cmp expected out
'
test_expect_success 'a child runs no probe: one here would never end' '
	prints "1 Nodes, 2 Cores, 0 GPUs" env HWLOC_XMLFILE="$PWD/fifo" \
		fluxres alloc -n2 --conf resource.probe-timeout=1d fluxres run fluxres resource info
'
test_expect_success 'a child refuses what its allocation lacks' '
	fails_with "3 cores, and there are 2" fluxres alloc -n2 fluxres run -n3 true &&
	fails_with "no node has more than 2G" fluxres alloc -n2 --mem 1G fluxres run --mem 3G true
'
test_expect_success 'the status of the command is that of alloc, and of its job' '
	test_expect_code 7 fluxres alloc sh -c "exit 7" &&
	fluxres jobs -a --json | prints "alloc failed 7" jq -r "last | \"\(.name) \(.state) \(.status)\""
'
test_expect_success 'a child that cannot start gives its allocation back' '
	fails_with "no scheduler" fluxres alloc --sched fifo true &&
	fails_with "none of the allocation" fluxres alloc --requires host:n0 \
		--conf "resource.config=[{hosts=\"n0\", cores=\"0\"}]" true &&
	fluxres jobs -n >active && test $(wc -l <active) = 1
'
test_expect_success 'alloc works on any rank, and inside a job' '
	prints 1 on_rank 2 fluxres alloc fluxres getattr instance-level &&
	prints hi fluxres run fluxres alloc fluxres run echo hi
'
test_expect_success 'the expiration is inherited, and caps a longer limit' '
	fluxres alloc -t 1h fluxres alloc -t 2h fluxres resource R | expiration >inner &&
	fluxres jobs -a --json | jq -r last.expiration >outer && test_cmp outer inner
'
test_expect_success 'resources that are discovered again keep the expiration and the ids' '
	HWLOC_SYNTHETIC="core:8 pu:1" fluxres alloc -t 1h -c3 --conf resource.rediscover=true \
		fluxres resource R >R &&
	fluxres jobs -a --json | jq -r last.expiration >outer && expiration <R >inner &&
	test_cmp outer inner && prints 1-3 jq -r ".execution.R_lite[].children.core" R
'
test_expect_success 'a child ends when its time is up' '
	! fluxres alloc -t 1s sleep 1000 2>err && grep "timeout: its time limit" err &&
	stop_instance
'

test_done
