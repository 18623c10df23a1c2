cli_sources += files('metrics.c', 'request.c', 'server.c')
