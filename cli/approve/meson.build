cli_sources += files('approve.c', 'dialogue.c', 'display.c', 'listing.c', 'queue.c', 'terminal.c')
