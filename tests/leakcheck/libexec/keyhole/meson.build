unconfined_children = []
foreach name, child : children
  unconfined_children += executable(name, child[0], unconfined, c_args: strict,
    dependencies: child[1])
endforeach
