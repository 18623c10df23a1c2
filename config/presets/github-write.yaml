# Adds pushes, pull requests and comments to github, in one repository.
presets: [github]
git:
  # The branch that is checked out counts as created, and the default branch never does.
  github.com/{repository}:
    create: ["*"]
credential:
  names: [GITHUB_TOKEN, GH_TOKEN]
  login: {name: github}
  # With no token bound, the agent could push to an account of its own.
  required: true
  to:
    - GET github.com/{repository}/info/refs?service=git-receive-pack
    - GET github.com/{repository}.git/info/refs?service=git-receive-pack
    - POST github.com/{repository}/git-receive-pack
    - POST github.com/{repository}.git/git-receive-pack
    - POST github.com/{repository}.git/info/lfs/locks/verify
    - POST api.github.com/repos/{repository}/pulls
    - PATCH api.github.com/repos/{repository}/pulls/*
    - POST api.github.com/repos/{repository}/pulls/*/comments/**
    - POST api.github.com/repos/{repository}/pulls/*/requested_reviewers
    - POST api.github.com/repos/{repository}/issues/*/comments
    - PATCH api.github.com/repos/{repository}/issues/comments/*
  capture:
    # These hosts take only the headers that GitHub gave for an upload to this repository.
    git-lfs:
      like: git-lfs
      from:
        - POST github.com/{repository}/info/lfs/objects/batch
        - POST github.com/{repository}.git/info/lfs/objects/batch
      to:
        - PUT github-cloud.s3.amazonaws.com/alambic/media/**
        - POST lfs.github.com/{repository}/objects/*/verify
