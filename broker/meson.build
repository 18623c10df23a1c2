broker_sources = files('broker.c', 'exchange.c', 'keyring.c', 'login.c', 'mint.c', 'signer.c',
  'pasted_key.c', 'supply.c', 'value.c')
foreach folder : ['aws', 'request', 'scrub', 'store', 'token']
  subdir(folder)
endforeach

broker_dependencies = [role, jansson, zlib, libbrotlidec, libzstd]
broker_library = static_library('broker', broker_sources,
  c_args: strict, dependencies: broker_dependencies)
broker = declare_dependency(link_with: broker_library, dependencies: broker_dependencies)
