criterion = dependency('criterion', required: false)
if not criterion.found()
  message('The tests are left out: they need Criterion (libcriterion-dev)')
  subdir_done()
endif

# tests/run compares this list with the folders, and configures again when a file comes or goes.
sources = run_command('support/list-sources', check: true).stdout().split()
configure_file(output: 'sources', command: [files('support/list-sources')], capture: true)

unit_sources = []
programs = {'warden': ['support/warden.c']}
foreach source : sources
  parts = source.split('/')
  if parts[0] == 'unit'
    unit_sources += source
  else
    name = fs.stem(parts[1])
    programs += {name: programs.get(name, []) + source}
  endif
endforeach

test_programs = []
foreach name, program_sources : programs
  test_programs += executable(name, program_sources, dependencies: daemon)
endforeach

cases = custom_target(
  output: 'cases.c',
  depfile: 'cases.d',
  command: [find_program('support/list-cases'), '@OUTPUT@', '@DEPFILE@'],
)

suite = executable(
  'suite',
  ['support/case.c', cases, unit_sources],
  c_args: [
    '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DBUILD_DIR="@0@"'.format(meson.project_build_root()),
  ],
  dependencies: [daemon, criterion],
)
test('suite', suite, depends: test_programs, timeout: 0)
