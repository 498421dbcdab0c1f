tool_sources = files(
  'sbxfs/activity.c',
  'sbxfs/attach.c',
  'sbxfs/attend.c',
  'sbxfs/complete.c',
  'sbxfs/cleaner.c',
  'sbxfs/connection.c',
  'sbxfs/create.c',
  'sbxfs/ctl.c',
  'sbxfs/daemon_files.c',
  'sbxfs/doctor.c',
  'sbxfs/doctor_trial.c',
  'sbxfs/fstab.c',
  'sbxfs/kill.c',
  'sbxfs/logs.c',
  'sbxfs/ls.c',
  'sbxfs/main.c',
  'sbxfs/mount.c',
  'sbxfs/mount_table.c',
  'sbxfs/new_sandbox.c',
  'sbxfs/path_variables.c',
  'sbxfs/program.c',
  'sbxfs/rm.c',
  'sbxfs/run.c',
  'sbxfs/runs.c',
  'sbxfs/scratch.c',
  'sbxfs/subprocess.c',
  'sbxfs/survey.c',
  'sbxfs/table.c',
  'sbxfs/target.c',
  'sbxfs/temporary_sandbox.c',
  'sbxfs/terminal.c',
  'sbxfs/top.c',
  'sbxfs/tree.c',
  'sbxfs/unmount.c',
  'sbxfs/visible.c',
  'sbxfs/wait.c',
  'sbxfs/watchdog.c',
  'sbxfs/work.c',
  'sbxfs/work_ignored.c',
  'sbxfs/work_report.c',
)
subdir('apply')
subdir('mcp')
subdir('transfer')

sbxfs = executable(
  'sbxfs',
  tool_sources,
  dependencies: daemon,
  install: true,
)

# sbxfs looks for this program in its own directory.
executable(
  'sbxfs-gateway',
  gateway_sources,
  link_with: daemon_library,
  include_directories: root,
  dependencies: gateway_deps,
  install: true,
)

# Git looks for it on PATH, so it is built and installed beside sbxfs.
configure_file(
  input: 'remote/git-remote-sbxfs',
  output: 'git-remote-sbxfs',
  copy: true,
  install_dir: get_option('bindir'),
)

subdir('packaging')
