# The pages of docs/guides, taken from the pages themselves.
# shellcheck disable=SC2016
. "$SOURCE/tests/support/network.sh"
. "$SOURCE/tests/support/pages.sh"
. "$SOURCE/tests/support/ssh.sh"

# usage: install_agent LINE...
install_agent() {
    mkdir -p "$HOME/bin"
    printf '%s\n' '#!/bin/sh -e' "$@" >"$HOME/bin/agent"
    chmod +x "$HOME/bin/agent"
}

# usage: enter_project RULE..., the lines of its Makefile
enter_project() {
    need git make
    git init -q app
    cd app || exit
    printf '%s\n' "$@" >Makefile
    echo wrong >answer
    echo '*.bin' >.gitignore
}

test_an_agent_with_a_key() {
    start_internet
    enter_project
    cp "$NET/authority.pem" .
    install_agent 'curl -fsS -H "X-Key: $LLM_KEY" https://api.test/' \
        'curl -fsS --cacert authority.pem https://other.test/' 'echo "$1" >>answer'
    export LLM_KEY=sk-real-4f9a7c21e8
    follow_page guides/agent-with-a-key.md 's/llm.example.org/api.test/g; s/packages.example.org/other.test/g'
    assert_file ../failures 'sbxfs work'
    assert_eq "$(xargs <answer)" 'wrong Fix the tests Update the dependencies'
    assert_eq "$(jq -r '.headers["x-key"] // empty' "$NET/requests" | xargs)" "$LLM_KEY $LLM_KEY $LLM_KEY"
    assert_eq "$(ls "$MNT/local")" ''
}

test_best_of_n() {
    enter_project 'deps: ; touch deps.bin' 'test: ; test -e deps.bin && grep -q right answer'
    install_agent 'case $1 in *1.) echo worse ;; *2.) echo right ;; *) echo right too; echo a >extra ;; esac >answer'
    follow_page guides/best-of-n.md
    assert_file ../failures ''
    assert_file answer right
    assert_eq "$(ls "$MNT/local")" ''
    assert_contains "$(cat "$MNT/journal/local/try-3/diff")" '+right too'
}

test_evaluations() {
    for task in easy hard; do
        mkdir -p tasks/$task/repo
        echo "an $task task" >tasks/$task/prompt
        echo wrong >tasks/$task/repo/answer
        echo 'grep -q right answer' >tasks/$task/check.sh
    done
    install_agent 'case $1 in *easy*) echo right >answer ;; esac'
    follow_page guides/evaluations.md
    assert_file failures 'sbxfs run'
    assert_eq "$(ls "$MNT/local")" ''
}

test_a_remote_machine() {
    start_sshd
    enter_project 'results: ; echo $$SSH_CONNECTION >results' 'train: ; echo trained | tee weights.bin'
    follow_page guides/remote-machine.md "s|ssh gpu-box|$SSH box|"
    assert_file ../failures ''
    assert_contains "$(cat results)" "127.0.0.1 $SSH_PORT"
    assert_file weights.bin trained
    assert_file "$HOME/model/weights.bin" trained
    assert_eq "$(ls "$MNT/gpu")" ''
}
