# The executables that keyhole starts. It finds them in ../libexec/keyhole from its own folder, and
# this file's place gives the build tree that shape. supervisor/executables.c lists the same names.
children = {
  'keyhole-broker': [files('../../broker/main.c'), broker],
  'keyhole-ca': [files('../../ca/main.c'), credentials],
  'keyhole-connector': [files('../../connector/main.c'), connector],
  'keyhole-postgres': [files('../../postgres/main.c'), postgres],
  'keyhole-proxy': [files('../../proxy/main.c'), proxy],
  'keyhole-signer': [files('../../signer/main.c'), signer],
  'keyhole-ssh': [files('../../ssh/main.c'), ssh],
  'keyhole-token': [files('../../credentials/token/main.c'), credentials],
  'keyhole-via': [files('../../connector/main.c', '../../connector/service_tls.c'), connector],
}

child_executables = []
child_libraries = []
foreach name, child : children
  child_libraries += child[1]
  child_executables += executable(name, child[0], sanitizer_options,
    c_args: strict, dependencies: [child[1], confine],
    link_args: '-Wl,-Map=' + meson.current_build_dir() / name + '.map',
    install: true, install_dir: get_option('bindir') / '../libexec/keyhole')
endforeach
