executable('bench-scrub', 'scrub.c', dependencies: broker, c_args: strict)
