cli_sources += files('command.c', 'event.c', 'files.c', 'input.c', 'issue.c', 'revoke.c')
