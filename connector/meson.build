connector_dependencies = [policy, net, libcares]
connector_library = static_library('connector',
  'dialer.c',
  'dns_client.c',
  'hosts.c',
  'own_addresses.c',
  'proxy_connect.c',
  'resolv_conf.c',
  'resolver.c',
  'surroundings.c',
  c_args: strict, dependencies: connector_dependencies)
connector = declare_dependency(link_with: connector_library, dependencies: connector_dependencies)
