tool_sources = files(
  'sbxfs/connection.c',
  'sbxfs/ctl.c',
  'sbxfs/daemon_files.c',
  'sbxfs/main.c',
  'sbxfs/mount.c',
  'sbxfs/mount_table.c',
  'sbxfs/tree.c',
  'sbxfs/unmount.c',
  'sbxfs/watchdog.c',
)

sbxfs = executable(
  'sbxfs',
  tool_sources,
  dependencies: daemon,
  link_args: ['-Wl,--unresolved-symbols=ignore-all', '-no-pie'], # SCAFFOLD
  install: true,
)
