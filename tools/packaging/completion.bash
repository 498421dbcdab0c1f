# bash completion for sbxfs

_sbxfs_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Not through compgen -W, which would expand the names.
_sbxfs_sandboxes() {
    local name
    while read -r name _; do
        [[ $name == */* && $name == "${COMP_WORDS[COMP_CWORD]}"* ]] && COMPREPLY+=("$name")
    done < <(sbxfs ls 2>/dev/null)
}

_sbxfs() {
    local -A options=(
        [mount]='-f --foreground --state --config -o'
        [unmount]='--force'
        [ls]='--json'
        [top]='-d --delay --once'
        [run]='--rm -o --option -i --interactive -t --tty -e --env -w --cwd --timeout --record --no-record'
        [shell]='--rm -o --option -e --env -w --cwd --timeout --record'
        [diff]='--from --stat'
        [apply]='--from --ask -p --patch -n --dry-run --markers --again'
        [push]='--exclude --gitignore --delete -n --dry-run -f --force'
        [pull]='--exclude --gitignore --delete -n --dry-run -f --force'
    )
    local command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _sbxfs_offer -W 'mount unmount ls top run shell wait ctl push pull diff apply doctor --help --version'
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif [[ $word == -* ]]; then
        _sbxfs_offer -W "${options[$command]-} --help"
    elif [[ $command == mount && ${COMP_WORDS[COMP_CWORD - 1]} == -o ]]; then
        _sbxfs_offer -W 'timeout= destroy-timeout= retention= cache= sync=lazy symlinks=raw journal=inline allow_other log=actions log=requests debug'
    else
        case $command:$COMP_CWORD in
        run:* | shell:* | wait:2 | push:3 | pull:2 | diff:2 | apply:2) _sbxfs_sandboxes ;;
        esac
    fi
}

complete -o default -F _sbxfs sbxfs
