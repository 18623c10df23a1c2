filter_dependencies = [worker]
filter_library = static_library('filter',
  'ask.c',
  'credential.c',
  'early_record.c',
  'exchange.c',
  'graphql.c',
  'hold.c',
  'meter.c',
  'pace.c',
  'review.c',
  c_args: strict, dependencies: filter_dependencies)
filter = declare_dependency(link_with: filter_library, dependencies: filter_dependencies)
