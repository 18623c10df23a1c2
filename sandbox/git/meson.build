sandbox_sources += files(
  'copy.c', 'export.c', 'export_checkout.c', 'export_files.c', 'export_objects.c', 'export_values.c', 'import.c',
  'repository.c', 'settings.c', 'tracked.c', 'values.c')
