connector_dependencies = [worker, libcares]
connector_library = static_library('connector',
  'approved.c',
  'dialer.c',
  'dns_client.c',
  'host_network.c',
  'login.c',
  'own_addresses.c',
  'policies.c',
  'proxy_connect.c',
  'resolver.c',
  'server.c',
  'service_tls_absent.c',
  c_args: strict, dependencies: connector_dependencies)
connector = declare_dependency(link_with: connector_library, dependencies: connector_dependencies)
