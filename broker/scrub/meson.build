broker_sources += files('alphabet.c', 'compressed.c', 'escapes.c', 'patterns.c', 'reply.c',
  'scanner.c', 'search.c')
