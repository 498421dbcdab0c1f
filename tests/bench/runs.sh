# What the two benchmarks of a run's output share.
# shellcheck shell=bash disable=SC2034

FLOOD=${FLOOD:-1G}
LINE='[ 42%] Building C object providers/guest/CMakeFiles/guest.dir/runs/spool.c.o'

# Before each side of a comparison. Neither should pay for the other's dirty pages, nor for memory
# that a virtual machine has given back to its host, which is several times dearer to touch.
level_the_field() {
    local wanted spare
    wanted=$(($(numfmt --from=iec "$FLOOD") * 5 / 1024))
    spare=$(awk '/^MemFree/ { print int($2 / 2) }' /proc/meminfo)
    sync -f .
    dd if=/dev/zero of=/dev/null bs=$((wanted < spare ? wanted : spare))K count=1 iflag=fullblock \
        status=none
}

discard_sandbox() {
    ctl "$SB/ctl/destroy" destroy
    ctl "$MNT/ctl/prune" older-than=0
}
