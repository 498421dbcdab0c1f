drivers += 'openshell'
daemon_sources += files('connect.c', 'create.c', 'failure.c', 'openshell.c', 'report.c', 'task.c')
