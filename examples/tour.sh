#!/bin/sh
# What `make run` shows: an instance describes this machine, and a plugin hears of a drain.
set -eu

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show fluxres resource info
show fluxres resource list

printf '\n$ python examples/watcher.py &\n'
python "$(dirname "$0")/watcher.py" | {
    read -r found && echo "$found"
    read -r up && echo "$up"
    show fluxres resource drain 2 bad fan
    read -r down && echo "$down"
    show fluxres resource drain
    show fluxres resource eventlog -H
    printf '\nFor a shell in an instance: . .venv/bin/activate; fluxres start --size 4\n'
    fluxres shutdown
}
