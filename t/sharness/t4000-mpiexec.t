#!/bin/bash
test_description='MPICH mpiexec starts an instance, and leaves nothing behind'
. "$(dirname "$0")/lib.sh"

MPIEXEC=$(command -v mpiexec.hydra) || {
	skip_all='mpiexec.hydra, of MPICH, is not installed'
	test_done
}

# `note` writes down every broker's folder, and its process with the two above it.
cat >note <<'END'
#!/bin/bash
parent() { ps -o ppid= -p $1; }
for ((rank = 0; rank < $(fluxres getattr size); rank++)); do
	fluxres getattr --rank $rank rundir >>rundirs
	pid=$(fluxres getattr --rank $rank broker.pid)
	echo $pid >pid.$rank
	echo $pid $(parent $pid) $(parent $(parent $pid)) >>pids
done
echo $FLUXRES_URI >uri
END
chmod +x note

nothing_is_left() {
	wait_for is_gone $(cat pids) &&
		for dir in $(cat rundirs); do ! test -e $dir || return 1; done &&
		rm pids rundirs
}

# launch SIZE FLAGS...: an instance whose command has a child, and runs until it is ended.
launch() {
	rm -f uri
	in_background $MPIEXEC -n "$1" fluxres start "${@:2}" \
		sh -c 'sleep 600 & echo $$ $! >>pids; ./note; wait' >out 2>errors
	LAUNCHER=$!
	wait_for test -s uri && export FLUXRES_URI=$(cat uri)
}

has_up() {
	test "$(fluxres resource monitor --count 1 --json | jq -r .up)" = "$1"
}

test_expect_success 'the command runs once, on every rank joined, and gives its status' '
	test_expect_code 7 $MPIEXEC -n 3 fluxres start \
		sh -c "./note; fluxres run -N 3 printenv FLUXRES_TASK_RANK; env >env; exit 7" >out &&
	prints "$(seq 0 2)" sort out &&
	! grep ^PMI_FD= env &&
	nothing_is_left
'

test_expect_success 'a fault that only rank 0 can see ends every rank' '
	test_must_fail $MPIEXEC -n 2 fluxres start --conf resource.path=absent true 2>errors &&
	grep "^fluxres: .*absent" errors && ! grep Traceback errors
'

test_expect_success 'the death of a router costs one rank' '
	launch 4 --conf tbon.topo=kary:1 &&
	prints kary:1 fluxres getattr tbon.topo &&
	kill -KILL $(cat pid.1) &&
	wait_for has_up 0,2-3 &&
	fluxres run -N 3 true
'

test_expect_success 'a node joins, and the dead one comes back' '
	in_background fluxres join --host extra >/dev/null && echo $! >>pids &&
	in_background fluxres join --rank 1 >/dev/null && echo $! >>pids &&
	wait_for has_up 0-4 &&
	fluxres run -N 5 true
'

test_expect_success 'the death of rank 0 ends the launch' '
	kill -KILL $(cat pid.0) &&
	test_expect_code 137 wait $LAUNCHER &&
	grep "^fluxres: rank 0 was killed" errors &&
	nothing_is_left
'

test_expect_success 'Ctrl-C ends the launch' '
	launch 3 &&
	kill -INT $LAUNCHER &&
	{ wait $LAUNCHER; ! grep Traceback errors; } &&
	nothing_is_left
'

test_expect_success 'so does the death of the launcher' '
	launch 3 &&
	kill -KILL $LAUNCHER &&
	nothing_is_left
'

test_expect_success 'srun without PMI is told what to add' '
	unset FLUXRES_URI &&
	fails_with "add --mpi=pmi2" env SLURM_STEP_NUM_TASKS=4 fluxres start true
'

test_expect_success 'PMI variables that no launcher gave are named' '
	fails_with "PMI_FD.*unset them" env PMI_FD=99 PMI_RANK=0 PMI_SIZE=2 fluxres start true
'

test_done
