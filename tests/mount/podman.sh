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

test_engine_restart() { # timeout: 120
    case_engine_restart
}
