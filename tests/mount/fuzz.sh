# The fuzz targets, for a fixed number of runs.

test_every_target_holds() { # timeout: 600
    need clang ld.lld
    TMPDIR=$SCRATCH "$SOURCE/tests/fuzz/run"
}
