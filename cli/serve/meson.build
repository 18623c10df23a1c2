cli_sources += files('gateway.c', 'serve.c')
