sandbox_sources += files(
  'bindings.c', 'finder.c', 'logins.c', 'mask.c', 'names.c', 'settings.c', 'shapes.c', 'unmask.c',
  'urls.c', 'values.c')
