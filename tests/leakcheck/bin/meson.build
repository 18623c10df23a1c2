executable('keyhole', cli_main, unconfined, c_args: strict, dependencies: cli,
  link_depends: unconfined_children)
