postgres_dependencies = [session, libidn]
postgres_library = static_library('postgres',
  'cancel.c',
  'challenge.c',
  'client.c',
  'login.c',
  'scram.c',
  'server.c',
  c_args: strict, dependencies: postgres_dependencies)
postgres = declare_dependency(link_with: postgres_library, dependencies: postgres_dependencies)
