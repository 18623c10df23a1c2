ticket_library = static_library('ticket', 'key.c', 'revocations.c', 'ticket.c', 'verifier.c',
  c_args: strict, dependencies: base)
ticket = declare_dependency(link_with: ticket_library, dependencies: base)
