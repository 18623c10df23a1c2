# Downloads from an apt mirror. Name the preset once for each mirror.
host:
  hint: "`apt-get indextargets --no-release-info --format '$(SITE)'` prints yours"
  several: true
  # apt checks signatures, and most sources are cleartext. Write https://HOST to rule that out.
  cleartext: true
allow:
  - "GET,HEAD {url_and_below}"
variables:
  APT_CONFIG: "{files}/apt.conf"
files:
  # As root, apt would switch to a user that the sandbox does not have.
  apt.conf: 'APT::Sandbox::User "root";'
