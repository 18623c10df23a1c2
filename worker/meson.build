worker_dependencies = [ipc]
worker_library = static_library('worker',
  'asker.c',
  'child_process.c',
  'connect_client.c',
  'gate.c',
  'policy_context.c',
  'policy_version.c',
  'rate_limiter.c',
  'startup.c',
  'tenant.c',
  'tenant_quota.c',
  'ticket_cache.c',
  'trimmer.c',
  'upstream.c',
  'window.c',
  'worker.c',
  c_args: strict, dependencies: worker_dependencies)
worker = declare_dependency(link_with: worker_library, dependencies: worker_dependencies)
