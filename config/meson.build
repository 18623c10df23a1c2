config_library = static_library('config',
  'address.c', 'destination.c', 'url.c',
  c_args: strict, dependencies: [base, libyaml])
config = declare_dependency(link_with: config_library, dependencies: [base, libyaml])
