# The podman driver, against the real engine.
# shellcheck disable=SC2034
ENGINE=podman
. "$SOURCE/tests/engines/cases.sh"

test_conformance() { # timeout: 300
    case_conformance
}

test_options() { # timeout: 120
    case_options
}

test_copies() { # timeout: 120
    case_copies
}

test_copies_are_true() { # timeout: 120
    case_copies_are_true
}

test_workspace() { # timeout: 120
    case_workspace
}

test_set_and_ensure() { # timeout: 120
    case_set_and_ensure
}

test_own_process() { # timeout: 120
    case_own_process
}

test_the_helper_leaves_nothing_behind() { # timeout: 120
    case_the_helper_leaves_nothing_behind
}

test_settings_of_the_docker_command() { # timeout: 120
    case_settings_of_the_docker_command
}

test_command() { # timeout: 120
    case_command
}

test_made_elsewhere() { # timeout: 120
    case_made_elsewhere
}

test_helper_goes_anywhere() { # timeout: 120
    case_helper_goes_anywhere
}

test_pull() { # timeout: 120
    case_pull
}

test_logins_from_the_environment() { # timeout: 120
    case_logins_from_the_environment
}

test_stopped_while_unmounted() { # timeout: 120
    case_stopped_while_unmounted
}

test_engine_restart() { # timeout: 120
    case_engine_restart
}

test_a_login_stays_with_its_repository_and_registry() { # timeout: 120
    start_engine
    start_registry
    start_front
    export XDG_RUNTIME_DIR="$SCRATCH/runtime" XDG_CONFIG_HOME="$SCRATCH/settings"
    unset REGISTRY_AUTH_FILE
    mkdir -p runtime/containers settings/containers
    echo "{\"auths\": {\"$PRIVATE\": {}}}" >runtime/containers/auth.json
    logins "$PRIVATE" guessing "$PRIVATE"/team open-sesame "$PRIVATE"/team/closed guessing \
        docker.io/library/short hub-secret >settings/containers/auth.json
    create front/allowed "image=$PRIVATE/team/app:1" network=none
    for image in team/closed:1 teammate/app; do
        assert_errno EACCES ctl "$MNT/ctl/create" front/no "image=$PRIVATE/$image"
    done

    # Podman may look for a short name in any registry. The front keeps this pull from it.
    echo '/images/create 500 {"message": "held back"}' >rules
    assert_errno EREMOTEIO ctl "$MNT/ctl/create" front/no image=short
    assert_eq "$(sed -n 's/.*fromImage=short[^ ]* //p' requests | jq -c 'map_values(.password)')" \
        '{"docker.io":"hub-secret"}'
}

test_a_runtime_that_is_ignored_is_refused() { # timeout: 120
    start_engine
    create box/plain runtime=runc network=none
    assert_errno EOPNOTSUPP ctl "$MNT/ctl/create" box/isolated runtime=runsc network=none
    assert_error "$MNT" "gives the runtime 'runc' in place of 'runsc'"
    ctl "$SB/ctl/destroy" destroy
    assert_nothing_left
}
