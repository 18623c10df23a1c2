broker_library = static_library('broker',
  'broker.c', 'exchange.c', 'foreign.c', 'mint.c', 'swap.c', 'vault.c',
  c_args: strict, dependencies: role)
broker = declare_dependency(link_with: broker_library, dependencies: role)
