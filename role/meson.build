role_dependencies = [audit, ca, config, jansson, ticket, wire]
role_library = static_library('role',
  'ask.c', 'census.c', 'control.c', 'credential.c', 'delegate.c', 'early_record.c', 'edition.c', 'exchange.c',
  'gate.c', 'graphql.c', 'hold.c', 'holders.c', 'json.c',
  'ledger.c', 'meter.c', 'portion.c', 'question.c', 'realm.c', 'resolvers.c', 'review.c', 'role.c', 'tenant.c',
  'accounts.c', 'pace.c', 'trimmer.c', 'window.c', 'worker.c',
  c_args: strict, dependencies: role_dependencies)
role = declare_dependency(link_with: role_library, dependencies: role_dependencies)
