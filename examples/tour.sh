#!/bin/sh
# What `make run` shows: this machine's resources, a drain, a scheduler plugin, and some jobs.
set -eu
cd "$(dirname "$0")/.."

# Prints a command as one would type it, and runs it.
show() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

show "fluxres resource info"
show "fluxres resource drain 2 bad fan"
show "fluxres resource drain"
show "fluxres resource list"

printf '\n# A plugin that starts the shortest job first replaces the scheduler.'
show "fluxres sched use examples/shortest.py"
show "fluxres run -N 3 --label-io sh -c 'echo on rank \$(fluxres getattr rank)' | sort"

printf '\n# These jobs each need all four nodes, so they wait for the drained one.'
show "fluxres submit -N 4 -t 1h --job-name long --output /dev/null true"
show "fluxres submit -N 4 -t 1m --job-name short --output /dev/null true"
show "fluxres jobs"
show "fluxres resource undrain 2 fan replaced"
show "fluxres queue drain"
show "fluxres jobs -a"

printf '\nFor a shell in an instance: . .venv/bin/activate; fluxres start --size 4\n'
