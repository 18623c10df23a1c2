cli_sources += files('announcer.c', 'gateway.c', 'monitoring.c', 'serve.c')
