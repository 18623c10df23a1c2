cli_sources += files('announcer.c', 'gateway.c', 'serve.c')
