cli_sources += files('apply.c', 'diff.c', 'session.c', 'undo.c')
