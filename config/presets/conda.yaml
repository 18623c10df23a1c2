# Installs from a conda channel, for conda, mamba and micromamba. Name the preset once for each.
host:
  hint: "`conda info` prints the URLs of your channels"
  several: true
allow:
  - "GET,HEAD {url}/**"
variables:
  CONDARC: "{files}/condarc"
files:
  # The second list makes `-c NAME` lead to the same place.
  condarc: |
    channels:
      {each}- "{url}"
    custom_channels:
      {each}"{name}": "{parent}"
    notify_outdated_conda: false
