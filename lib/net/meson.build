loop_library = static_library('loop', 'loop.c',
  c_args: strict, dependencies: [base, libevent, threads])
loop = declare_dependency(link_with: loop_library, dependencies: [base, libevent, threads])

net_dependencies = [base, http, loop, url, libcrypto, libssl]
net_library = static_library('net',
  'bundle.c',
  'hosts.c',
  'http1_client.c',
  'http2.c',
  'http2_client.c',
  'http2_stream.c',
  'outer_tls.c',
  'peer_user.c',
  'pool.c',
  'reserved_port.c',
  'resolv_conf.c',
  'roots.c',
  'sessions.c',
  'socket.c',
  'spare.c',
  'splice.c',
  'stream.c',
  'tls.c',
  c_args: strict, dependencies: net_dependencies)
net = declare_dependency(link_with: net_library, dependencies: net_dependencies)
