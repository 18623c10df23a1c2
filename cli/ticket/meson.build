cli_sources += files('client.c', 'command.c', 'event.c', 'files.c', 'input.c', 'issue.c',
  'revoke.c')
