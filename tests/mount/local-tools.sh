# tools= on the local driver: toolchains work inside, and their owner's credentials stay outside.
. "$SOURCE/tests/support/local.sh"

# shells: sh usersh

# usage: put FILE LINE...
put() {
    mkdir -p "${1%/*}"
    file=$1
    shift
    printf '%s\n' "$@" >"$file"
}

put_program() {
    put "$1" '#!/bin/sh' "$2"
    chmod 755 "$1"
}

# The layouts of rustup, pyenv, nvm, conda and pipx, with a credential wherever each keeps one.
make_toolchains() {
    put_program ~/.cargo/bin/rustup 'exec "$RUSTUP_HOME/toolchains/stable/bin/${0##*/}"'
    ln -s rustup ~/.cargo/bin/cargo
    put_program ~/.rustup/toolchains/stable/bin/cargo 'mkdir -p ~/.cargo/registry && echo cargo'
    put ~/.cargo/credentials.toml 'token = "swordfish"'
    put_program ~/.pyenv/shims/python3 "exec $HOME/.pyenv/libexec/pyenv"
    put_program ~/.pyenv/libexec/pyenv 'exec "$PYENV_ROOT/versions/3/bin/python3"'
    put_program ~/.pyenv/versions/3/bin/python3 'echo python'
    put ~/.pyenv/versions/3/pip.conf 'index-url = https://me:swordfish@example.org/simple'
    put ~/.pyenv/.git/config swordfish
    put_program ~/.nvm/v20/lib/node_modules/npm/cli.js 'echo npm'
    put ~/.nvm/v20/etc/npmrc '//example.org/:_authToken=swordfish'
    mkdir ~/.nvm/v20/bin
    ln -s ../lib/node_modules/npm/cli.js ~/.nvm/v20/bin/npm
    ln -s v20 ~/.nvm/current
    put_program ~/conda/bin/conda 'cat "${0%/*}/../lib/name" "${0%/*}/../etc/plain.conf"'
    put ~/conda/lib/name conda
    put ~/conda/etc/plain.conf settings
    put ~/conda/.condarc swordfish
    put ~/conda/etc/closed swordfish
    chmod 600 ~/conda/etc/closed
    put ~/conda/conf/settings.xml '<password>swordfish</password>'
    put_program ~/.local/share/pipx/black/bin/black 'cat "$(dirname "$(realpath "$0")")/../lib/name"'
    put ~/.local/share/pipx/black/lib/name black
    put ~/.local/share/keyrings/login swordfish
    mkdir ~/.local/bin ~/.local/lib
    ln -s ~/.local/share/pipx/black/bin/black ~/.local/bin/
    put_program ~/bin/mine 'echo mine'
    put_program ~/bin/deploy 'export API_KEY=swordfish-0123456789'
    put ~/bin/notes swordfish
    put ~/.ssh/id swordfish
    ln -s ~/.ssh/id ~/bin/link
    put_program ~/app/bin/task 'echo task'
    put ~/app/lib/.keep ''
    put ~/app/.git/HEAD ''
    put ~/app/production.yml swordfish
    TOOLS=$HOME/.cargo/bin:$HOME/.pyenv/shims:$HOME/.nvm/current/bin:$HOME/conda/bin
    TOOLS=$TOOLS:$HOME/.local/bin:$HOME/bin:$HOME/app/bin:$HOME:$HOME/absent
}

assert_toolchains_work() {
    assert_eq "$(run 'cargo; python3; npm; conda; black; mine; task' | xargs)" \
        'cargo python npm conda settings black mine task'
    assert_eq "$(run "grep -Rl swordfish $HOME 2>&-; :")" ''
}

test_toolchains_work_without_their_credentials() {
    make_toolchains
    create local/a "tools=$TOOLS"
    assert_toolchains_work
    assert_eq "$(run 'command -v npm')" "$HOME/.nvm/current/bin/npm"
    for place in "$HOME" "$HOME/.cargo/bin" "$HOME/conda" "$HOME/conda/lib"; do
        assert_fails 'Read-only file system' run "touch $place/new"
    done
    put ~/conda/condarc 'password: swordfish'
    put ~/conda/conf/new '<password>swordfish</password>'
    mv ~/conda/conf/new ~/conda/conf/settings.xml
    assert_toolchains_work
}

test_host_is_the_path_of_the_daemon_that_made_it() {
    make_toolchains
    start_daemon_through env "PATH=$TOOLS:.:$PATH"
    create local/a tools=HOST
    start_daemon_through env
    remount_sbxfs
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    assert_toolchains_work
    ctl "$SB/ctl/fork" b
    SB=$MNT/local/b
    assert_toolchains_work
}

test_link_made_in_a_volume_brings_nothing_in() {
    put_program ~/private/bin/program swordfish
    put ~/private/lib/data swordfish
    mkdir -p shared/bin
    create local/a "tools=$SCRATCH/shared/bin" "volume=$SCRATCH/shared:/shared"
    run "ln -s $HOME/private/bin/program /shared/bin/"
    ctl "$SB/ctl/stop" stop
    ctl "$SB/ctl/start" start
    refute run "test -e $HOME/private"
}

test_volume_at_the_same_path() {
    put ~/data/file given
    put_program ~/bin/mine 'echo mine'
    mkdir out
    create local/a 'volume=~/data/:ro' "volume=$SCRATCH/out" 'tools=~/bin'
    run "{ mine; cat $HOME/data/file; } >$SCRATCH/out/file"
    assert_eq "$(xargs <out/file)" 'mine given'
    assert_fails 'Read-only file system' run "touch $HOME/data/new"
}

test_ensure_takes_host_for_any_path() {
    create local/a tools=/usr/bin
    echo kept >"$SB/workspace/file"
    ctl "$MNT/ctl/ensure" local/a tools=host replace
    assert_file "$SB/workspace/file" kept
    assert_errno EEXIST ctl "$MNT/ctl/ensure" local/a tools=none
    create local/b
    ctl "$MNT/ctl/ensure" local/b tools=NONE
    assert_errno EEXIST ctl "$MNT/ctl/ensure" local/b tools=host
}

test_mistakes_are_refused() {
    mount_sbxfs
    assert_refused EINVAL "not 'hots'" tools=hots
    assert_refused EINVAL "not 'bin'" tools=/usr/bin:bin
    assert_refused EINVAL tools=none tools=host "image=$SCRATCH"
    assert_refused EINVAL 'absolute paths' volume=data:ro
}
