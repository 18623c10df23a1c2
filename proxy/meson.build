proxy_library = static_library('proxy',
  'acceptor.c', 'admission.c', 'arrival.c', 'balancer_header.c',
  'client.c', 'client_hello.c', 'dns_answer.c', 'dns_names.c', 'dns_stub.c', 'exchange.c',
  'http1_server.c', 'leaves.c', 'password.c', 'proxy.c', 'record_budget.c', 'refusal.c', 'refused_ports.c',
  'reset.c', 'route.c', 'seat.c', 'socks.c', 'tunnel.c', 'tunnel_splice.c', 'unbound.c',
  c_args: strict, dependencies: role)
proxy = declare_dependency(link_with: proxy_library, dependencies: role)
