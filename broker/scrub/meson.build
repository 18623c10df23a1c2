broker_sources += files('alphabet.c', 'compressed.c', 'escapes.c', 'frames.c', 'grpc.c',
  'patterns.c', 'reply.c', 'scanner.c', 'search.c', 'sieve.c')
