# The cases of other suites that CI also runs on a fork (1), or on a fork of a fork (2).

use_forks() {
    ON_FORK=$1
    . "$SOURCE/tests/support/forks.sh"
}

# usage: on_fork DEPTH AREA NAME
on_fork() {
    use_forks "$1"
    # shellcheck disable=SC1090
    . "$SOURCE/tests/mount/$2.sh"
    "test_$3"
}

test_starting_files_are_in_the_shared_layer() {
    use_forks 2
    create_linked box
    echo shared >"$REMOTE/file"
    ctl "$SB/ctl/checkpoint" start
    share_files
    echo own >"$SB/workspace/new"
    assert_eq "$(cat "$SB/workspace/file" "$SB/checkpoints/start/file" | xargs)" 'shared shared'
    use_mount forks
    changes=$STATE/local/local/lent2/files/changes
    assert_eq "$(find "$changes/workspace" -type f -printf %P)" new
    refute test -e "$changes/checkpoints/start/root"
}

test_open_files_outlive_their_names() {
    on_fork 1 workspace open_files_outlive_their_names
}

test_hard_links_and_inode_numbers() {
    on_fork 2 workspace hard_links_and_inode_numbers
}

test_shared_mappings() {
    on_fork 1 workspace shared_mappings
}

test_fcntl_locks_hold_both_ways() {
    on_fork 2 workspace fcntl_locks_hold_both_ways
}

test_extended_attributes() {
    on_fork 1 workspace extended_attributes
}

test_work_goes_on_below_a_directory_that_is_renamed() {
    on_fork 2 workspace work_goes_on_below_a_directory_that_is_renamed
}

test_a_runs_changes_show_when_it_ends() {
    on_fork 1 workspace-cache a_runs_changes_show_when_it_ends
}

test_nothing_is_stale_with_too_few_watches() {
    on_fork 2 workspace-cache nothing_is_stale_with_too_few_watches
}

test_an_editor_hears_that_its_file_was_replaced() {
    on_fork 1 workspace-cache an_editor_hears_that_its_file_was_replaced
}

test_open_files_outlast_the_worker_where_that_is_safe() {
    on_fork 2 workspace-faults open_files_outlast_the_worker_where_that_is_safe
}

test_a_write_to_a_sandbox_that_is_down_is_refused() {
    on_fork 1 workspace-faults a_write_to_a_sandbox_that_is_down_is_refused
}

test_review_and_roll_back() {
    on_fork 2 checkpoints review_and_roll_back
}

test_everything_comes_back_exactly() {
    on_fork 1 checkpoints everything_comes_back_exactly
}

test_the_view_is_true_and_read_only() {
    on_fork 2 checkpoints the_view_is_true_and_read_only
}

test_a_store_through_a_mapping_is_seen() {
    on_fork 1 checkpoints a_store_through_a_mapping_is_seen
}

test_chosen_paths() {
    on_fork 2 restores chosen_paths
}

test_undo() {
    on_fork 1 restores undo
}

test_a_pause_a_snapshot_and_a_fork_wait() {
    on_fork 1 restores a_pause_a_snapshot_and_a_fork_wait
}
