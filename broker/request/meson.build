broker_sources += files(
  'basic.c', 'body.c', 'foreign.c', 'json.c', 'multipart.c', 'parameters.c', 'path.c', 'place.c',
  'rewrite.c', 'swap.c',
)
