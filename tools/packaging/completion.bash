# bash completion for sbxfs

_sbxfs_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Not through compgen -W, which would expand the names.
_sbxfs_ask() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(sbxfs __complete "$1" "${COMP_WORDS[COMP_CWORD]}")
    [[ ${COMPREPLY[0]-} != *[=.] ]] || compopt -o nospace 2>/dev/null
}

_sbxfs() {
    local -A options=(
        [mount]='-f --foreground --state --config -o'
        [unmount]='--force'
        [work]='-o --option --provider --apply --keep --record'
        [mcp]='-o --option --provider'
        [create]='-o --option --json'
        [fork]='-o --option --json'
        [rm]='-f --force -l --label --json'
        [ls]='-l --label --json'
        [runs]='-a --all -l --label --failed --json'
        [logs]='-f --follow'
        [wait]='-l --label --json'
        [kill]='-s --signal --grace'
        [top]='-d --delay --once'
        [run]='--rm -o --option -i --interactive -t --tty -e --env -w --cwd --timeout --record --no-record -d --detach --name --shell -u --user'
        [shell]='--rm -o --option -e --env -w --cwd --timeout --record --name -u --user'
        [diff]='--from --stat'
        [apply]='--from --ask -p --patch -n --dry-run --markers --again'
        [push]='--exclude --gitignore --delete -n --dry-run -f --force'
        [pull]='--exclude --gitignore --delete -n --dry-run -f --force'
    )
    local command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _sbxfs_offer -W 'work mount unmount create fork rm ls runs top run shell attach logs wait kill ctl push pull diff apply mcp doctor --help --version'
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        return
    elif [[ $word == -* ]]; then
        _sbxfs_offer -W "${options[$command]-} --help"
    elif [[ $command == mount && ${COMP_WORDS[COMP_CWORD - 1]} == -o ]]; then
        _sbxfs_offer -W 'timeout= destroy-timeout= retention= cache= sync=lazy symlinks=raw journal=inline allow_other log=actions log=requests debug'
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == -o || ${COMP_WORDS[COMP_CWORD - 1]} == --option ]]; then
        _sbxfs_ask options
    else
        case $command:$COMP_CWORD in
        run:* | shell:* | rm:* | runs:* | fork:2 | push:3 | pull:2 | mcp:2 | diff:2 | apply:2) _sbxfs_ask sandboxes ;;
        wait:* | attach:* | logs:* | kill:*) _sbxfs_ask runs ;;
        ctl:2) _sbxfs_ask controls ;;
        create:* | fork:* | ctl:*) _sbxfs_ask options ;;
        esac
    fi
}

complete -o default -F _sbxfs sbxfs
