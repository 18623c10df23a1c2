filter_dependencies = [worker]
filter_library = static_library('filter',
  'admit.c',
  'approve.c',
  'authorize.c',
  'chain.c',
  'credential.c',
  'exchange.c',
  'graphql.c',
  'hold.c',
  'limit.c',
  'operation.c',
  'pace.c',
  'record.c',
  'review.c',
  c_args: strict, dependencies: filter_dependencies)
filter = declare_dependency(link_with: filter_library, dependencies: filter_dependencies)
