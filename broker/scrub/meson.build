broker_sources += files('alphabet.c', 'compressed.c', 'decoder.c', 'escapes.c', 'fields.c',
  'frames.c', 'grpc.c', 'patterns.c', 'range.c', 'reply.c', 'scanner.c', 'search.c', 'sieve.c',
  'valve.c', 'wraps.c')
