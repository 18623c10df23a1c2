ipc_dependencies = [policy, net]
ipc_library = static_library('ipc',
  'admission.c',
  'approval_request.c',
  'audit_ration.c',
  'audit_record.c',
  'connect.c',
  'connection_stats.c',
  'control.c',
  'created_refs.c',
  'frame.c',
  'mint.c',
  'policy_file.c',
  'session_opening.c',
  'signer.c',
  'wire.c',
  c_args: strict, dependencies: ipc_dependencies)
ipc = declare_dependency(link_with: ipc_library, dependencies: ipc_dependencies)
