loop_library = static_library('loop', 'loop.c',
  c_args: strict, dependencies: [base, libevent, threads])
loop = declare_dependency(link_with: loop_library, dependencies: [base, libevent, threads])

net_dependencies = [base, config, http, loop, libcares, libcrypto, libssl]
net_library = static_library('net',
  'dialer.c', 'dns_client.c', 'envelope.c', 'hosts.c',
  'own_addresses.c', 'resolv_conf.c', 'resolver.c', 'roots.c', 'sessions.c', 'socket.c', 'spare.c',
  'http1_client.c', 'http2.c', 'http2_client.c', 'http2_stream.c',
  'passage.c', 'peer_user.c', 'pool.c', 'stream.c', 'surroundings.c', 'tls.c', 'upstream.c',
  c_args: strict, dependencies: net_dependencies)
net = declare_dependency(link_with: net_library, dependencies: net_dependencies)
