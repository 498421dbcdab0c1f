# Follows a page of the manual in a real terminal, as its reader would.
#
#   follow_page PAGE [SED_SCRIPT]   PAGE is below docs/, and the script adapts its text to the case
#
# The page's `sh` blocks run in one bash, from the current directory, with the case's mount at ~/sbx,
# and its `ini` blocks are the configuration. The lines of its `text` blocks must appear on the
# terminal in their order. Where such a line is a question with its answer, the answer is typed.
# Each command that fails leaves its first two words in $SCRATCH/failures.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/terminal.sh"

QUESTION='? \[[a-z|]*\]'

# usage: blocks_of LANGUAGE
blocks_of() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/ { /^\`\`\`/!p; }" "$SCRATCH/page"
}

without_invented_names() {
    sed -E 's/-[0-9a-f]{6}\b/-NAME/g; s/ +$//'
}

read_terminal() {
    in_tmux capture-pane -p -J -S - | without_invented_names >"$SCRATCH/logs/terminal"
}

# usage: terminal_has COUNT PATTERN
terminal_has() {
    read_terminal
    [ "$(grep -c "$2" "$SCRATCH/logs/terminal")" -ge "$1" ]
}

answer_questions() {
    _asked=0
    for _answer in $(blocks_of text | sed -n "s/.*$QUESTION //p"); do
        wait_until terminal_has $((_asked += 1)) "$QUESTION"
        type_line "$_answer"
    done
}

assert_terminal_is_as_shown() {
    blocks_of text | without_invented_names >"$SCRATCH/shown"
    _missing=$(awk '
        NR == FNR { shown[count++] = $0; next }
        $0 "" == shown[found + 0] { found++ }
        END { print shown[found + 0] }' "$SCRATCH/shown" "$SCRATCH/logs/terminal")
    [ -z "$_missing" ] || fail "the page shows a line that was not printed: $_missing"
}

follow_page() {
    need bash git
    sed "${2-}" "$SOURCE/docs/$1" >"$SCRATCH/page"
    CONFIG=$XDG_CONFIG_HOME/sbxfs/config.ini
    mkdir -p "${CONFIG%/*}"
    blocks_of ini >"$CONFIG"
    mount_sbxfs
    ln -s "$MNT" "$HOME/sbx"
    git config --global user.name Tester
    git config --global user.email tester@example.org

    : >"$SCRATCH/failures"
    {
        echo 'trap '\''echo "$BASH_COMMAND" | head -n 1 | cut -d " " -f 1,2 >>"$SCRATCH/failures"'\'' ERR'
        blocks_of sh
    } >"$SCRATCH/commands"
    export SBXFS_MOUNT="$MNT" PAGER=cat
    _directory=$PWD
    cd "$SCRATCH" || exit
    open_terminal env -C "$_directory" "PATH=$HOME/bin:$BUILD/tools:/usr/bin:/bin" bash "$SCRATCH/commands"
    answer_questions
    wait_until terminal_has 1 '^restored'
    assert_terminal_is_as_shown
    cd "$_directory" || exit
}
