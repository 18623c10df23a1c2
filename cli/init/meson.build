cli_sources += files('ask.c', 'init.c')
