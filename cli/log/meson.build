cli_sources += files('cells.c', 'entry.c', 'filter.c', 'gaps.c', 'log.c', 'moment.c',
  'rows.c', 'source.c', 'totals.c', 'unfinished.c')
