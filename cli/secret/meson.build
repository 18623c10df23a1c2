cli_sources += files('actions.c', 'dotenv.c', 'secret.c')
