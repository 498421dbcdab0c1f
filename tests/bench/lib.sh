# What benchmarks share. One starts with these two lines, and is then run under the warden, on a
# fresh optimised build, with all of tests/support/lib.sh:
#
#     #!/bin/bash
#     . "$(dirname "$0")/lib.sh"
#
#   timed COMMAND...               runs it, and leaves the microseconds that it took in ELAPSED
#   median NUMBER...               prints it
#   median_of N COMMAND...         runs it N times, and leaves the median in ELAPSED
#   heading TITLE PEER             starts a table
#   row LABEL OURS PEER [TARGET]   two times, and how many times as fast sbxfs is and should be
#   limit LABEL VALUE MOST UNIT    a figure, and the most that it should be
#   peak_memory                    prints the daemon's, in MiB
#   make_files DIR COUNT [PER]     mostly small text files, ten (or PER) a folder; always the same
#   is_chosen WORD OTHER...        the command line names WORD, or names none of the OTHERs
#
# A missed target is printed as such. Only a wrong result makes a benchmark fail.
# shellcheck shell=bash

if [ -z "${SCRATCH-}" ]; then
    SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
    BUILD=$(realpath -m "${BUILD:-$SOURCE/build}")
    "$SOURCE/tools/setup" build run test bench || exit
    BUILD=$BUILD "$SOURCE/tests/run" --list >/dev/null || exit
    . "$SOURCE/tests/support/environment.sh"
    exec warden 1h "$(realpath "$0")" "$@" </dev/null
fi
. "$SOURCE/tests/support/lib.sh"
_arguments=" $* "

is_chosen() {
    local other
    [[ $_arguments != *" $1 "* ]] || return 0
    for other; do
        [[ $_arguments != *" $other "* ]] || return 1
    done
}

timed() {
    local start=${EPOCHREALTIME/./}
    "$@" || fail "$*"
    ELAPSED=$((${EPOCHREALTIME/./} - start))
}

median() {
    printf '%s\n' "$@" | sort -n | sed -n "$((($# + 1) / 2))p"
}

median_of() {
    local times=()
    while ((${#times[@]} < $1)); do
        timed "${@:2}"
        times+=("$ELAPSED")
    done
    ELAPSED=$(median "${times[@]}")
}

heading() {
    printf '\n%-44s %12s %12s %8s %8s\n' "$1" sbxfs "$2" ratio target
}

row() {
    awk -v label="$1" -v ours="$2" -v peer="$3" -v target="${4-}" 'BEGIN {
        printf "%-44s %9.2f ms %9.2f ms %8.2f %8s%s\n", label, ours / 1000, peer / 1000,
            peer / ours, target, (peer / ours < target + 0 ? "  MISSED" : "")
    }'
}

limit() {
    awk -v label="$1" -v value="$2" -v most="$3" -v unit="$4" 'BEGIN {
        printf "%-44s %9.2f %-16s at most %8s%s\n", label, value, unit, most,
            (value > most ? "  MISSED" : "")
    }'
}

peak_memory() {
    awk '/^VmHWM/ { print $2 / 1024 }' "/proc/$(daemon_pid)/status"
}

make_files() {
    local per=${3:-10}
    # Folder 123 is d1/d2/d3. One file in fifty is large; past 5,000 files, all are empty.
    local folder='function folder(n) { gsub(/./, "/d&", n); return root n }'
    awk -v root="$1" -v count="$2" -v per="$per" "$folder"'
        BEGIN { for (i = 0; i < count; i += per) print folder(i / per) }' | xargs -d '\n' mkdir -p
    awk -v root="$1" -v count="$2" -v per="$per" "$folder"'
        BEGIN {
            for (i = 0; i < count; i++) {
                path = folder(int(i / per)) "/file" i ".c"
                lines = count > 5000 ? 0 : i % 50 == 49 ? 2500 : 5 + i * 37 % 120
                printf "" >path
                for (n = 0; n < lines; n++)
                    printf "int %s_%d_%d = %d; /* of file %d */\n",
                        ((i + n) % 500 ? "value" : "needle"), i, n, i * n % 9973, i >path
                close(path)
            }
        }'
}
