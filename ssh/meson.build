ssh_dependencies = [session, libssh]
ssh_library = static_library('ssh',
  'command.c',
  'connection.c',
  'exchange.c',
  'known_hosts.c',
  'origin.c',
  'peer.c',
  'signing.c',
  c_args: strict, dependencies: ssh_dependencies)
ssh = declare_dependency(link_with: ssh_library, dependencies: ssh_dependencies)
