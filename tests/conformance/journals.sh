# Every byte of output arrives, once.

check_exact_bytes() {
    start_run 'head -c 3000000 /dev/urandom | tee out; head -c 70001 /dev/urandom | tee err >&2'
    cat "$RUN/follow" >followed
    assert_ended 0 exited
    sums=$(md5sum <"$RUN/journal/stdout" && md5sum <"$RUN/journal/stderr")
    assert cmp followed "$RUN/journal/stdout"
    assert_eq "$sums" "$(run 'md5sum <out; md5sum <err; rm out err')"
}

check_live() {
    start_run 'printf unfinished; sleep 600'
    wait_for "$RUN/journal/stdout" unfinished
    wait_for_text "$SB/journal/output" "${RUN##*/} | unfinished"
    assert_file "$RUN/status" running
    assert_file "$RUN/exit" ''
}

check_merged_output() {
    assert_status 3 run 'echo one; echo two >&2; exit 3'
    id=${RUN##*/}
    for line in '$ echo one; echo two >&2; exit 3' '| one' '! two' '= exit 3'; do
        assert grep -aqxF "$id $line" "$SB/journal/output"
    done
}

check_events() {
    assert_status 9 run 'exit 9'
    grep "\"${RUN##*/}\"" "$SB/journal/events" >mine
    assert grep -q '"run.started"' mine
    grep '"run.ended"' mine >ended
    assert_eq "$(json_field ended exit) $(json_field ended sandbox)" "9 $NAME"
    sed 's/.*"seq": *\([0-9]*\).*/\1/' "$SB/journal/events" | assert sort -cnu
}

check_output_limit() {
    start_run yes output-limit=64K
    assert_ended failed failed
}
