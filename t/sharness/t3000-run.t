#!/bin/bash
test_description='fluxres run: tasks, their environment, input, output and status'
. "$(dirname "$0")/lib.sh"

cat >site.toml <<'EOF'
[[resource.config]]
hosts = "n0"
cores = "0-3"
memory = "8G"

[[resource.config]]
hosts = "n1"
cores = "0-3"
gpus = "0-3"
properties = ["fast"]
EOF

sorted() { "$@" >unsorted.out && sort unsorted.out; }

test_expect_success 'start an instance' 'start_instance --size 2 --config site.toml'

test_expect_success 'a task has the folder and the environment of the command' '
	mkdir "a b" && (cd "a b" && WORD=$(printf "x\ny") fluxres run sh -c "pwd -P; echo \$WORD") >out &&
	prints "$(cd "a b" && pwd -P && echo x y)" cat out
'
test_expect_success 'stdout and stderr stay apart, and the status is the highest' '
	test_expect_code 5 fluxres run -n3 sh -c "echo o; echo e >&2; exit \$((FLUXRES_TASK_RANK + 3))" \
		>out 2>err &&
	prints "o o o" xargs <out && prints "e e e" xargs <err
'
test_expect_success 'a signal gives 128 and its number' '
	test_expect_code 139 fluxres run sh -c "ulimit -c 0; kill -SEGV \$\$"
'
test_expect_success 'a program that cannot be run is named' '
	test_expect_code 127 fluxres run no-such-program 2>err && grep "cannot run .no-such-program" err &&
	test_expect_code 126 fluxres run ./site.toml 2>err && grep "Permission denied" err
'
test_expect_success 'each task knows its place, and the broker of its own rank' '
	sorted fluxres run -N2 -n3 sh -c "echo \$FLUXRES_TASK_RANK/\$FLUXRES_JOB_SIZE \
		\$FLUXRES_TASK_LOCAL_ID \$FLUX_JOB_NNODES \$(fluxres getattr rank)" >out &&
	prints "$(printf "0/3 0 2 0\n1/3 1 2 0\n2/3 0 2 1")" cat out
'
test_expect_success 'a task sees its own GPUs, or none' '
	prints "$(printf "0,1\n2,3")" sorted fluxres run -n2 -g2 printenv CUDA_VISIBLE_DEVICES &&
	prints -1 env CUDA_VISIBLE_DEVICES=0 fluxres run printenv CUDA_VISIBLE_DEVICES
'
test_expect_success '--requires picks the node' '
	prints 1 fluxres run --requires fast fluxres getattr rank &&
	prints 0 fluxres run --requires "not fast" fluxres getattr rank
'
test_expect_success '--label-io labels every line, the unfinished one too' '
	prints "$(printf "0: a\n0: b\n1: a\n1: b")" sorted fluxres run -N2 -l printf "a\nb"
'
test_expect_success 'the lines of several tasks are never mixed' '
	fluxres run -N2 -n4 seq 50000 | sort -n | uniq -c | awk "\$1 == 4" >out &&
	test $(wc -l <out) = 50000
'
test_expect_success 'every task gets stdin' '
	echo hello | prints "$(printf "hello\nhello")" fluxres run -N2 cat
'
test_expect_success 'a closed stdin, and one that is never read, do no harm' '
	prints 0 fluxres run wc -c <&- && { yes || :; } | fluxres run true
'
test_expect_success 'binary input and output of 32 MB pass unchanged, typed on any rank' '
	head -c 32M /dev/urandom >blob &&
	on_rank 1 fluxres run --requires fast cat <blob | cmp - blob
'
test_expect_success 'arguments that are not UTF-8 pass unchanged' '
	prints "$(printf "a\377")" fluxres run echo "$(printf "a\377")" && fluxres jobs -a
'
test_expect_success 'run | head ends quietly, and ends the job' '
	{ fluxres run yes 2>err; echo $? >status; } | head -1 &&
	prints 141 cat status && test_must_be_empty err &&
	wait_for eval "test -z \"\$(fluxres jobs -n)\""
'
test_expect_success 'a time limit ends the job' '
	test_expect_code 143 fluxres run -N2 -t 0.5s sleep 1000 2>err &&
	grep "timeout: its time limit of 500ms ran out" err
'

while IFS='|' read -r flags lack; do
	test_expect_success "a job that can never fit is refused: $flags" \
		'fails_with "can never run: .*$lack" fluxres submit $flags true'
done <<'EOF'
-n9|9 cores, and there are 8
-c5|5 cores on one node, and no node has more than 4
-g5|5 GPUs, and there are 4
-N3|3 nodes, and there are 2
--mem 9G|9G of memory on one node, and no node has more than 8G
--mem 1M --requires fast|memory of n1 is unknown: set memory =
--requires slow|no node satisfies .*slow
EOF

test_expect_success 'the brokers had nothing to complain of' 'stop_instance && test_must_be_empty start.err'

command -v hwloc-calc >/dev/null && test "$(nproc)" -ge 2 &&
	test "$(nproc)" = "$(hwloc-calc -N pu all)" && test "$(hwloc-calc -N core all)" -ge 2 &&
	test_set_prereq TWO_CORES

test_expect_success TWO_CORES 'tasks are bound to their cores, unless this machine lacks them' '
	cores=$(hwloc-calc -N core all) &&
	fluxres start --conf "resource.config=[{hosts=\"n0\", cores=\"0-1,$cores\"}]" \
		fluxres run -n3 -l hwloc-bind --get | sort >out &&
	printf "0: %s\n1: %s\n2: %s\n" $(hwloc-calc core:0) $(hwloc-calc core:1) $(hwloc-calc all) >expected &&
	test_cmp expected out
'
test_expect_success TWO_CORES 'a child instance binds to the cores of its parent' '
	prints "$(hwloc-calc core:1)" fluxres start sh -c \
		"fluxres submit --quiet sleep 1000 && fluxres alloc fluxres run hwloc-bind --get"
'
test_expect_success TWO_CORES 'a confined instance binds within its confinement' '
	prints "$(hwloc-calc core:1)" hwloc-bind core:1 -- fluxres start fluxres run hwloc-bind --get
'
test_expect_success 'a simulated cluster runs its tasks here' '
	prints "$(printf "0: hi\n1: hi")" sorted fluxres start --simulate --config site.toml \
		fluxres run -N2 -l echo hi
'

test_done
