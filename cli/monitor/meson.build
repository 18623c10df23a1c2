cli_sources += files('request.c', 'server.c')
