broker_sources += files('format.c', 'key.c', 'prompt.c', 'seal.c', 'store.c', 'update.c')
