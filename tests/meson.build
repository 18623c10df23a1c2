subdir('unit')

# A whole installation with leak detection in place of confinement.
unconfined = files('leakcheck/unconfined.c')
subdir('leakcheck/libexec/keyhole')
subdir('leakcheck/bin')

# The lab's use_puppet(NAME) runs puppet-NAME in place of keyhole-NAME.
foreach name : ['broker', 'proxy']
  executable('puppet-' + name, 'puppet.c', sanitizer_options, dependencies: [worker, confine],
    c_args: strict)
endforeach
