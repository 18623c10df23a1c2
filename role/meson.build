role_library = static_library('role',
  'control.c', 'credential.c', 'exchange.c', 'hold.c', 'role.c', 'worker.c',
  c_args: strict, dependencies: [audit, ca, config, wire])
role = declare_dependency(link_with: role_library, dependencies: [audit, ca, config, wire])
