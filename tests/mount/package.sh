# What is installed, used away from the checkout.

commands() {
    sbxfs --help | sed -n 's/^  \([a-z]*\) .*/\1/p'
}

# Each command's long options, as "COMMAND --OPTION" lines.
long_options() {
    for command in $(commands); do
        sbxfs "$command" --help | sed -n "s/^  .\\{4\\}\\(--[a-z-]*\\).*/$command \\1/p"
    done
}

complete_bash() {
    bash -c '. "$0"; read -ra COMP_WORDS <<<"$1"; [[ $1 != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sbxfs; echo "${COMPREPLY[*]}"' \
        "$SOURCE/tools/packaging/completion.bash" "$1"
}

complete_fish() {
    fish --no-config -c 'source $argv[1]; complete -C $argv[2]' "$SOURCE/tools/packaging/completion.fish" "$1" |
        cut -f 1 | xargs
}

test_the_manual_and_completions_know_every_option() {
    need man
    MANWIDTH=200 man -l "$BUILD/tools/packaging/sbxfs.1" >manual
    for command in $(commands); do
        assert grep -q "sbxfs $command" manual
        assert_contains "$(complete_bash 'sbxfs ')" "$command"
        assert grep -q "['\"]$command:" "$SOURCE/tools/packaging/completion.zsh"
        assert grep -q "^__sbxfs_command $command " "$SOURCE/tools/packaging/completion.fish"
    done
    long_options >options
    assert grep -qx 'run --timeout' options
    while read -r command option; do
        assert grep -qe "$option" manual
        assert_contains "$(complete_bash "sbxfs $command --")" "$option"
        assert grep -qe "$option" "$SOURCE/tools/packaging/completion.zsh"
        assert grep -qe "-l ${option#--} " "$SOURCE/tools/packaging/completion.fish"
    done <options
}

zsh_shows() {
    tmux -S tmux capture-pane -p | grep -q "$1"
}

test_each_shell_completes_a_sandbox() {
    need bash fish zsh tmux
    create local/demo
    export SBXFS_MOUNT="$MNT"
    mkdir "$SB/runs/job"
    for complete in complete_bash complete_fish; do
        assert_eq "$($complete 'sbxfs she')" shell
        assert_eq "$($complete 'sbxfs run --ti')" --timeout
        assert_eq "$($complete 'sbxfs run -i local/')" local/demo
        assert_eq "$($complete 'sbxfs logs local/demo/runs/j')" local/demo/runs/job
        assert_eq "$($complete 'sbxfs ctl local/demo/ctl/ki')" local/demo/ctl/kill
        assert_eq "$($complete 'sbxfs ctl local/demo/runs/job/ctl/si')" local/demo/runs/job/ctl/signal
        assert_eq "$($complete 'sbxfs work -o mem')" memory=
    done

    mkdir functions
    cp "$SOURCE/tools/packaging/completion.zsh" functions/_sbxfs
    echo 'fpath=($PWD/functions $fpath); autoload compinit; compinit -uD; PS1="ready> "' >"$HOME/.zshrc"
    defer tmux -S "$SCRATCH/tmux" kill-server
    tmux -S tmux -f /dev/null new-session -d zsh -d
    wait_until zsh_shows 'ready>'
    tmux -S tmux send-keys 'sbxfs run ' --int Tab loc Tab
    wait_until zsh_shows 'sbxfs run --interactive local/demo'
}

test_the_service_is_told_when_the_mount_is_ready() {
    spawn python3 -c '
import os, socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind("notify")
print(listener.recv(64).decode(), os.path.exists("mounts/first/mnt/providers"))' >told
    wait_until test -S notify
    export NOTIFY_SOCKET="$SCRATCH/notify"
    mount_sbxfs
    wait_for told 'READY=1 True'
}

holds() {
    python3 -c 'import sys; whole, part = (open(f, "rb").read() for f in sys.argv[1:]); sys.exit(part not in whole)' "$@"
}

# dpkg installs it over a private copy of /usr, with a database of its own.
test_the_debian_package_does_the_main_job() { # timeout: 120
    need_root
    package=$("$SOURCE/tools/packaging/deb" 2>logs/deb)
    assert_contains "$(dpkg-deb -f "$package" Depends)" libfuse3
    dpkg-deb -x "$package" unpacked
    assert test -x unpacked/usr/bin/git-remote-sbxfs
    assert grep -q '^profile "/usr/bin/sbxfs" ' unpacked/usr/share/sbxfs/apparmor
    for helper in "$BUILD"/providers/guest/sbxfs-guest "$BUILD"/providers/guest/sbxfs-guest-*64; do
        [ ! -f "$helper" ] || assert holds unpacked/usr/bin/sbxfs "$helper"
    done
    mkdir upper work database
    cp /var/lib/dpkg/status database
    cat >job <<'END'
mount -t overlay -o lowerdir=/usr,upperdir=upper,workdir=work overlay /usr
mkdir etc etc.work
mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work overlay /etc
mkdir -p /etc/apparmor.d/abi && touch /etc/apparmor.d/abi/4.0
rm -f /usr/bin/aa-enabled /usr/sbin/aa-enabled # so that no profile is loaded into this machine
dpkg --admindir="$PWD/database" --log=logs/dpkg --path-include='*' --no-triggers -i "$1" >>logs/dpkg 2>&1
mount -t tmpfs checkout "$SOURCE"
PATH=/usr/bin:/usr/sbin:/bin:/sbin
export SBXFS_MOUNT=$PWD/sbx
mkdir sbx
mount -t fuse.sbxfs -o "config=$2,timeout=5,nofail" "$PWD/state" sbx
trap 'sbxfs unmount sbx' EXIT
findmnt -no SOURCE sbx
echo 'int main(void) { return 42; }' | sbxfs run --rm -i local/demo sh -c 'cc -xc - && ./a.out' || echo $?
grep -q userns /etc/apparmor.d/usr.bin.sbxfs
man -w 7 sbxfs
grep ^ExecStart /usr/lib/systemd/user/sbxfs.service
cd /usr/share
ls bash-completion/completions/sbxfs fish/vendor_completions.d/sbxfs.fish zsh/vendor-completions/_sbxfs >/dev/null
cd "$OLDPWD"
END
    unshare -m sh -e job "$package" "$CONFIG" >said
    assert_file said "$SCRATCH/state
42
/usr/share/man/man7/sbxfs.7.gz
ExecStart=\"/usr/bin/sbxfs\" mount -f %h/sbx"
}

AS_USER='setpriv --reuid 65534 --regid 65534 --clear-groups'

as_user() {
    $AS_USER env -i "HOME=$HOME" PATH=/usr/bin:/bin "$@"
}

# What is committed, built without the cross compiler. The machine's /dev/fuse may be root's alone, so
# the user gets one in a namespace of its own, with the mode that distributions give it.
test_a_user_installs_it_from_a_clone() { # timeout: 600
    need_root
    git clone -q --bare --no-local "$SOURCE" "$HOME/origin.git"
    printf '%s\n' '[binaries]' "aarch64-linux-gnu-gcc = 'false'" "x86_64-linux-gnu-gcc = 'false'" >native
    chown -R 65534:65534 "$HOME"
    as_user sh -ec 'git clone -q file://$HOME/origin.git ~/src && cd ~/src
        meson setup --prefix ~/.local --buildtype plain --native-file "$0" build
        meson install -C build
        rm -rf ~/src ~/origin.git' "$SCRATCH/native" >logs/install 2>&1

    installed=$HOME/.local
    assert_eq "$(as_user "MANPATH=$installed/share/man" man -w 1 sbxfs)" "$installed/share/man/man1/sbxfs.1"
    assert grep -qF "ExecStart=\"$installed/bin/sbxfs\"" "$installed/share/systemd/user/sbxfs.service"
    assert test -x "$installed/share/sbxfs/examples/sbxfs-provider-dir"
    assert test -x "$installed/bin/git-remote-sbxfs"
    cat >job <<'END'
mkdir ~/sbx && sbxfs mount --config "$1" ~/sbx
trap 'cd; sbxfs unmount ~/sbx' EXIT
echo local/demo >~/sbx/ctl/create && cd ~/sbx/local/demo
echo 'int main(void) { return 42; }' >workspace/a.c
echo 'cc a.c && ./a.out' >ctl/run && cat wait
echo 'echo ready; sleep 600' >ctl/run && head -n 1 runs/last/follow
echo kill >ctl/kill && cat exit
stat -c %u workspace/a.out
cd && echo destroy >~/sbx/local/demo/ctl/destroy
END
    mkdir devices
    # shellcheck disable=SC2086
    unshare -m sh -ec 'mount -t tmpfs devices devices && mknod -m 666 devices/fuse c 10 229
        mount --bind devices/fuse /dev/fuse && exec "$@"' - \
        $AS_USER env -i "HOME=$HOME" "PATH=$installed/bin:/usr/bin:/bin" sh -e job "$CONFIG" >said
    assert_eq "$(xargs <said)" '42 ready 137 65534'
}
