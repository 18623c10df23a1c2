# Modules from Go's public proxy, and their checksums.
# The proxy fetches from whatever host a module's path names, so a path can carry data out.
allow:
  - GET,HEAD proxy.golang.org
  - GET,HEAD sum.golang.org
  - GET,HEAD storage.googleapis.com/proxy-golang-org-prod/**  # large modules are redirected here
