broker_sources += files(
  'body.c', 'foreign.c', 'json.c', 'parameters.c', 'path.c', 'place.c', 'rewrite.c', 'swap.c',
)
