#!/bin/bash
test_description='fluxres submit, jobs and cancel'
. "$(dirname "$0")/lib.sh"

job() { fluxres jobs --json "$1" | jq -r ".[0] | $2"; }

test_expect_success 'start an instance, which has no jobs' '
	start_instance --conf "resource.config=[{hosts=\"n0\", cores=\"0-3\"}]" &&
	prints "[]" fluxres jobs -a --json && fails_with "no job 1" fluxres cancel 1
'
test_expect_success 'output goes to a file named after the job, if there is any' '
	prints 1 fluxres submit --wait sh -c "echo out; echo err >&2" &&
	prints "$(printf "err\nout")" sort fluxres-1.out &&
	prints 2 fluxres submit --wait true && test ! -e fluxres-2.out
'
test_expect_success '--cc makes a job for each id' '
	fluxres submit --cc 0,7-8 --wait --json --output "log.{cc}.{id}" \
		sh -c "echo {cc} \$FLUXRES_JOB_CC" >ids &&
	prints "[3,4,5]" jq -c . ids && prints "0 0" cat log.0.3 && prints "8 8" cat log.8.5
'
test_expect_success 'jobs may share a file, which is emptied first' '
	echo old >shared && fluxres submit --quiet --cc 1-20 --wait --output shared echo {cc} &&
	prints "$(seq 20)" sort -n shared
'
test_expect_success 'a file that cannot be written fails the job' '
	fails_with "cannot write .*/no1/out: No such file" \
		fluxres submit --quiet --cc 1 --wait --output "no{cc}/out" true &&
	test_expect_code 143 fluxres submit --quiet --wait --output /dev/full yes 2>err &&
	grep "cannot write /dev/full: No space" err
'
test_expect_success '--wait exits with the highest status, and names the failures' '
	test_expect_code 12 fluxres submit --quiet --cc 0-12 --wait sh -c "exit {cc}" 2>err &&
	grep "failed: exit status 1$" err && grep "12 jobs did not complete" err
'
test_expect_success 'jobs shows what runs, and what a queued job waits for' '
	running=$(fluxres submit -c4 --job-name "$(printf "a\n\033[2J")" sleep 1000) &&
	queued=$(fluxres submit -t 1h true) &&
	wait_for prints running job $running .state &&
	fluxres jobs >table && test $(wc -l <table) = 3 && ! grep "$(printf "\033")" table &&
	grep -E "^ *$queued +true +queued .* waits for resources: no core is free" table
'
test_expect_success 'the JSON has these keys, in every state' '
	fluxres jobs -a --json | jq -r "map(keys | join(\" \")) | unique[]" >keys &&
	prints "attempt cc expiration first_failure id item memory_bytes name ncores ngpus nnodes nodelist ntasks phase queue ranks reason state status t_end t_estimate t_start t_submit urgency userid" cat keys
'
test_expect_success 'one bad id cancels none' '
	fails_with "no job 999" fluxres cancel $queued 999 && prints queued job $queued .state
'
test_expect_success 'cancel ends queued and running jobs' '
	fluxres cancel $queued && prints "canceled null" job $queued "\"\(.state) \(.t_start)\"" &&
	fluxres cancel --all && wait_for prints canceled job $running .state &&
	prints 143 job $running .status && fails_with "over already" fluxres cancel $running
'
test_expect_success 'a time limit counts from the start, not from the submission' '
	fluxres submit --quiet -c4 -t 0.3s sleep 1000 && id=$(fluxres submit --wait -t 1h true) &&
	prints timeout job $((id - 1)) .state &&
	prints 3600 job $id ".expiration - .t_start | . * 100 | round / 100"
'
test_expect_success '--wait fails if the instance ends first' '
	in_background fluxres submit --wait sleep 1000 >id 2>err && waiter=$! &&
	wait_for test -s id && wait_for prints running job $(cat id) .state && stop_instance &&
	test_expect_code 1 wait $waiter && test $(wc -l <err) = 1
'

test_done
