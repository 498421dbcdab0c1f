# Each mistake has its errno and its sentence, and changes nothing.

check_name_taken() {
    assert_errno EEXIST create main
    assert_errno EEXIST mkdir "$SB"
    assert_eq "$(run 'echo unharmed')" unharmed
}

check_bad_name() {
    assert_errno EINVAL ctl "$MNT/ctl/create" "$PROVIDER/-$TAG"
    assert_error "$MNT" "-$TAG"
}

check_bad_options() {
    assert_errno EINVAL create typo tll=1h
    assert_error "$MNT" ttl
    assert_errno EINVAL create typo ttl=soon
    refute is_listed typo
}

check_no_such_sandbox() {
    assert_errno ENOENT cat "$MNT/$PROVIDER/$TAG-none/status"
    destroy none
}

check_not_lost_by_accident() {
    assert_errno EPERM rmdir "$SB"
    assert_errno EBUSY ctl "$SB/ctl/forget" ''
    assert_errno EINVAL ctl "$SB/ctl/destroy" please
    assert_file "$SB/status" running
}
