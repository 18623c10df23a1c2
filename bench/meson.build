executable('bench-scrub', 'scrub.c', dependencies: broker, c_args: strict)
executable('bench-decide', 'decide.c', dependencies: config, c_args: strict)
