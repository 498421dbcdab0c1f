# The command driver, and the bootstrap under it.
. "$SOURCE/tests/support/ssh.sh"

# usage: refused ERRNO PART OPTION...
refused() {
    [ -e "$MNT/stats" ] || mount_sbxfs
    errno=$1 part=$2
    shift 2
    assert_errno "$errno" ctl "$MNT/ctl/create" command/bad "$@"
    assert_error "$MNT" "$part"
    refute test -e "$MNT/command/bad"
}

# usage: wrapper NAME LINE... makes the script $SCRATCH/NAME.
wrapper() {
    script=$SCRATCH/$1
    shift
    printf '%s\n' '#!/bin/sh' "$@" >"$script"
    chmod +x "$script"
}

carries_every_byte() {
    head -c 300000 /dev/urandom >bytes
    cp bytes "$SB/workspace/bytes"
    run 'cat bytes' | cmp - bytes
}

start_sleeper() {
    start_run 'echo $$ | tee pid && exec sleep 300'
    wait_until test -s "$RUN/journal/stdout"
    read -r SLEEPER <"$RUN/journal/stdout"
}

test_through_ssh_on_a_slow_link() {
    start_sshd
    create command/far "via='relay --rtt 20 $SSH box sh'" "workspace=$SCRATCH/job" "guest-dir=$SCRATCH/guest"
    assert_contains "$(run 'echo "$SSH_CONNECTION"')" "127.0.0.1 $SSH_PORT"
    carries_every_byte
    start_run 'echo before; until [ -e go ]; do sleep 0.02; done; echo after'
    id=${RUN##*/}
    unmount_sbxfs
    : >job/go
    mount_sbxfs
    assert_file "$SB/runs/$id/wait" 0
    assert_file "$SB/runs/$id/journal/stdout" 'before
after'
    start_sleeper
    ctl "$SB/ctl/destroy" destroy
    refute is_alive "$SLEEPER"
    refute test -e guest
    assert cmp bytes job/bytes
}

test_forwarded_agent_outlasts_a_remount() {
    need ssh-agent
    start_sshd
    export SSH_AUTH_SOCK="$SCRATCH/agent"
    spawn ssh-agent -D -a "$SSH_AUTH_SOCK" >/dev/null
    wait_until test -S agent
    ssh-keygen -q -t ed25519 -N '' -C forwarded -f other
    ssh-add -q other
    create command/far "via='$SSH -A box sh'" "workspace=$SCRATCH/job" "guest-dir=$SCRATCH/guest"
    assert_contains "$(run 'ssh-add -l')" forwarded
    first=$(run 'realpath "$SSH_AUTH_SOCK"')
    remount_sbxfs
    wait_until test ! -e "$first"
    assert_contains "$(run 'ssh-add -l')" forwarded
    ctl "$SB/ctl/destroy" destroy
    refute test -e guest
}

test_ssh_failures_carry_its_own_words() {
    start_sshd
    : >ssh/key.pub
    refused EACCES 'Permission denied (publickey)' "via='$SSH box sh'"
    kill "$SSHD_PID"
    wait "$SSHD_PID" || :
    refused EHOSTUNREACH 'Connection refused' "via='$SSH box sh'"
}

test_ssh_with_a_terminal() {
    start_sshd
    refused EREMOTEIO 'ssh -e none' "via='$SSH -tt box sh'"
    create command/tty "via='$SSH -tt -e none box'"
    carries_every_byte
}

test_any_shell_with_noise_or_a_terminal() {
    need busybox script
    wrapper noisy 'printf "Last login: never\n\0\377sbxfs-guest speaks 1\nno newline"' 'exec bash'
    n=0
    for via in dash "$SCRATCH/noisy" 'script -qc dash /dev/null' 'script -qc "busybox sh" /dev/null'; do
        create "command/s$((n += 1))" "via='$via'"
        carries_every_byte
    done
}

test_standard_error_stays_open() {
    wrapper strict 'exec 3>&1' "sh 2>&1 >&3 3>&- | { cat; : >$SCRATCH/closed; }"
    create command/a "via=$SCRATCH/strict"
    run true
    refute test -e closed
}

test_a_machine_with_only_busybox() {
    need busybox bwrap
    mkdir -p root/bin root/tmp root/proc root/dev
    cp "$(command -v busybox)" root/bin
    for tool in sh mkdir dd wc chmod mv rm cat; do
        ln -s busybox "root/bin/$tool"
    done
    create command/tiny "via='bwrap --bind $SCRATCH/root / --dev /dev --proc /proc --setenv PATH /bin sh'"
    assert_contains "$(json_field "$SB/info" guest_dir)" /tmp/sbxfs-tiny-
    carries_every_byte
}

test_the_helper_is_sent_once() {
    create command/a via=sh "guest-dir=$SCRATCH/guest"
    before=$(stat -c '%i %z' guest/sbxfs-guest-*)
    remount_sbxfs
    run true
    assert_eq "$(stat -c '%i %z' guest/sbxfs-guest-*)" "$before"
    assert_eq "$(stat -c %a guest)" 700
}

test_failures_name_their_cause() {
    refused EINVAL 'give via='
    refused EINVAL 'never closed' 'via="ssh \"box"'
    refused EINVAL 'cannot run nonesuch' via=nonesuch
    refused EHOSTUNREACH 'exited with status 0' via=true
    refused EREMOTEIO 'in place of a shell' via=yes
    refused EREMOTEIO 'cannot make /dev/null/x' via=sh guest-dir=/dev/null/x

    mkdir small tools
    wrapper mounting "mount -t tmpfs -o \"\$1\" none $SCRATCH/small" 'exec sh'
    refused EREMOTEIO noexec "via='unshare -Urm $SCRATCH/mounting noexec'" "guest-dir=$SCRATCH/small/g"
    refused EREMOTEIO 'No space left' "via='unshare -Urm $SCRATCH/mounting size=16k'" "guest-dir=$SCRATCH/small/g"

    via="via='env PATH=$SCRATCH/tools:$PATH sh'"
    wrapper tools/head "$(command -v head) \"\$@\" | tr a b"
    refused EREMOTEIO 'did not arrive intact' "$via" "guest-dir=$SCRATCH/guest"
    wrapper tools/uname 'echo Linux riscv64'
    refused EOPNOTSUPP riscv64 "$via" "guest-dir=$SCRATCH/guest"
    wrapper tools/uname 'echo Darwin arm64'
    refused EOPNOTSUPP Darwin "$via" "guest-dir=$SCRATCH/guest"
    refute test -e guest
}

test_takes_only_what_is_true() {
    for option in network=none network=outbound profile=maximum memory=1G cpus=1 image=debian; do
        refused EOPNOTSUPP "${option%=*}" via=sh "$option"
    done
    create command/a via=sh network=host profile=development
}

test_defaults_keep_sandboxes_apart() {
    create command/a via=sh
    run 'echo mine >file'
    workspace=$(run pwd)
    assert_contains "$workspace" "$HOME/.sbxfs/a-"
    use_mount second
    create command/a via=sh
    assert_eq "$(ls "$SB/workspace")" ''
    ctl "$SB/ctl/destroy" destroy
    use_mount first
    SB=$MNT/command/a
    assert_eq "$(run 'cat file')" mine
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(ls -A "${workspace%/*}")" workspace
    assert_file "$workspace/file" mine
}

test_paths_stay_text() {
    odd='it'\''s $(touch pwned) é*'
    create command/a via=sh "guest-dir=\"~/$odd.guest\"" "workspace=\"$odd\""
    assert_eq "$(run pwd)" "$HOME/$odd"
    assert test -d "$HOME/$odd.guest"
    refute test -e "$HOME/pwned"
    refused EINVAL 'control characters' via=sh "guest-dir='a$(printf '\t')b'"
}

test_via_means_the_same_after_a_remount() {
    mkdir first second
    wrapper first/reach 'exec sh'
    wrapper second/reach 'exit 9'
    wrapper home/reach 'exec sh'
    path=$PATH
    PATH=$SCRATCH/first:$path
    create command/a via=reach
    create command/b via=~/reach
    PATH=$SCRATCH/second:$path HOME=$SCRATCH/second
    remount_sbxfs
    run true
    SB=$MNT/command/a
    run true
}

test_a_stopped_one_stays_stopped() {
    create command/a via=sh "guest-dir=$SCRATCH/guest" env.KEPT=yes
    start_sleeper
    use_mount second
    create command/a via=sh "guest-dir=$SCRATCH/guest"
    ctl "$SB/ctl/stop" stop
    refute is_alive "$SLEEPER"
    use_mount first
    SB=$MNT/command/a
    wait_for "$SB/status" stopped
    remount_sbxfs
    assert_errno EHOSTDOWN ctl "$SB/ctl/run" true
    refute test -e guest/sbxfs-running
    ctl "$SB/ctl/start" start
    assert_eq "$(run 'echo "$KEPT"; cat pid')" "yes
$SLEEPER"
}

test_a_failed_attach_erases_nothing() {
    create command/a via=sh "guest-dir=$SCRATCH/guest"
    start_sleeper
    use_mount second
    refused EINVAL "has the workspace $SCRATCH/guest/workspace" via=sh "guest-dir=$SCRATCH/guest" workspace=/dev/null/x

    # One link ends before the helper's greeting, and the other after it.
    wrapper early "sh | sed -u '/ relaying/q'"
    wrapper late "sh | sed -u '/^sbxfs-guest speaks/q'"
    for via in early late; do
        refute ctl "$MNT/ctl/create" "command/$via" "via=$SCRATCH/$via" "guest-dir=$SCRATCH/guest" create-timeout=1s
        [ ! -e "$MNT/command/$via" ] || ctl "$MNT/command/$via/ctl/destroy" force
    done
    assert is_alive "$SLEEPER"
    use_mount first
    assert_file "$RUN/status" running
}

test_a_destroy_reaches_every_mount() {
    create command/a via=sh "guest-dir=$SCRATCH/guest" "workspace=$SCRATCH/job"
    start_sleeper
    use_mount second
    create command/b via=sh "guest-dir=$SCRATCH/guest"
    assert_eq "$(run pwd)" "$SCRATCH/job"
    ctl "$SB/ctl/destroy" destroy
    refute is_alive "$SLEEPER"
    create command/c via=sh "guest-dir=$SCRATCH/guest"
    use_mount first
    wait_for "$MNT/command/a/status" gone
    ctl "$MNT/command/a/ctl/destroy" destroy
    run true
}

test_destroy_tells_unreachable_from_gone() {
    mount_sbxfs -o timeout=1s
    create_linked a
    cut_link
    refute ctl "$SB/ctl/destroy" force
    assert test -e "$REMOTE.guest/sbxfs-sandbox"
    assert test -e "$SB/status"
    assert_lacks "$(cat "$SB/status")" gone
    mend_link
    wait_until ctl "$MNT/ctl/destroy" command/a
    refute test -e "$REMOTE.guest"
}

test_spares_the_files_around_it() {
    mkdir -p shared/sbxfs-notes
    refused EINVAL 'sbxfs-notes is in the way' via=sh "guest-dir=$SCRATCH/shared"
    mv shared/sbxfs-notes shared/notes
    create command/a via=sh "guest-dir=$SCRATCH/shared" "workspace=$SCRATCH/job"
    ctl "$SB/ctl/destroy" destroy
    assert_eq "$(ls -A shared)" notes
}

test_a_create_that_fails_late_leaves_no_helper() {
    mount_sbxfs
    assert_fails '' ctl "$MNT/ctl/create" command/a via=sh "guest-dir=$SCRATCH/guest" workspace=/dev/null/x
    assert_error "$MNT" /dev/null/x
    wait_until not test -e guest
}

test_conformance() { # timeout: 300
    conform command via=sh "workspace=$SCRATCH/{name}" "guest-dir=$SCRATCH/{name}.guest"
}

test_a_workspace_that_holds_the_helper() {
    create command/a via=sh 'workspace=~'
    run 'echo one >file'
    ctl "$SB/ctl/checkpoint" first
    run 'echo two >file'
    assert_file "$SB/changes/first" 'M file'
    ctl "$SB/ctl/restore" first
    assert_eq "$(run 'cat file')" one
    assert_eq "$(find "$HOME" -name sbxfs-sandbox | wc -l)" 1
}
