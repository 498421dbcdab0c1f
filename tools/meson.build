tool_sources = files(
  'sbxfs/attend.c',
  'sbxfs/connection.c',
  'sbxfs/ctl.c',
  'sbxfs/daemon_files.c',
  'sbxfs/ls.c',
  'sbxfs/main.c',
  'sbxfs/mount.c',
  'sbxfs/mount_table.c',
  'sbxfs/run.c',
  'sbxfs/survey.c',
  'sbxfs/table.c',
  'sbxfs/terminal.c',
  'sbxfs/tree.c',
  'sbxfs/unmount.c',
  'sbxfs/wait.c',
  'sbxfs/watchdog.c',
)
subdir('transfer')

sbxfs = executable(
  'sbxfs',
  tool_sources,
  dependencies: daemon,
  link_args: ['-Wl,--unresolved-symbols=ignore-all', '-no-pie'], # SCAFFOLD
  install: true,
)
