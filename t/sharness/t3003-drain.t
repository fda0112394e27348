#!/bin/bash
test_description='jobs and drains, as the resource commands show them'
. "$(dirname "$0")/lib.sh"

job() { fluxres jobs --json "$1" | jq -r ".[0] | $2"; }
squeezed() { "$@" >wide.out && tr -s ' ' <wide.out | sed 's/^ //; s/ $//' | paste -sd,; }

test_expect_success 'start an instance with a job on n1' '
	start_instance --size 2 --conf "resource.config=[{hosts=\"n[0-1]\", cores=\"0-3\", gpus=\"0\"}]" &&
	fluxres submit --quiet --requires host:n1 -c3 -g1 sh -c "until test -e go; do sleep 0.05; done" &&
	wait_for prints running job 1 .state
'
test_expect_success 'resource list shows free and allocated' '
	prints "free 2 5 1 n[0-1],allocated 1 3 1 n1,down 0 0 0" squeezed fluxres resource list -n
'
test_expect_success FLUX 'so does stock flux' '
	prints "free 5 1,allocated 3 1,down 0 0" \
		squeezed flux resource list -no "{state} {ncores} {ngpus}"
'
test_expect_success 'a drained node with a job is draining' '
	fluxres resource drain n1 bad fan &&
	prints "avail ✔ 1 n0,draining ✔ 1 n1" squeezed fluxres resource status -n
'
test_expect_success FLUX 'stock flux calls it draining too' '
	prints "avail n0,draining n1" squeezed flux resource status -no "{state} {nodelist}"
'
test_expect_success 'a drain lets the job finish, and starts no other' '
	fluxres submit --quiet --requires host:n1 sh -c "touch began; exec sleep 1000" &&
	touch go && wait_for prints completed job 1 .state &&
	job 2 .reason | grep "waits for nodes that are down" &&
	prints "avail ✔ 1 n0,drained ✔ 1 n1" squeezed fluxres resource status -n
'
test_expect_success 'an undrain starts the job that waited' '
	fluxres resource undrain n1 && wait_for test -e began
'
test_expect_success 'down fails a job on a draining node, with the reason' '
	fluxres resource drain n1 smoke && reason=$(printf "fire\n\033[31m") &&
	fluxres resource down n1 "$reason" && wait_for prints failed job 2 .state &&
	prints "rank 1 (n1) was put down: $reason" job 2 .reason
'
test_expect_success 'the table shows that reason as inert text' '
	fluxres jobs -n 2 >table && test $(wc -l <table) = 1 && ! grep "$(printf "\033")" table
'
test_expect_success 'nothing stays allocated' '
	prints "allocated 0 0 0" squeezed fluxres resource list -n -s allocated && stop_instance
'

test_done
