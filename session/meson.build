session_dependencies = [credentials]
session_library = static_library('session', 'session.c',
  c_args: strict, dependencies: session_dependencies)
session = declare_dependency(link_with: session_library, dependencies: session_dependencies)
