signer_dependencies = [ipc, libcrypto, libsodium]
signer_library = static_library('signer',
  'private_key.c',
  'request.c',
  'user_agent.c',
  c_args: strict, dependencies: signer_dependencies)
signer = declare_dependency(link_with: signer_library, dependencies: signer_dependencies)
