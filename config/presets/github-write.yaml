# Adds push and pull requests to github, in every repository that the token can write to.
presets: [github]
credential:
  names: [GITHUB_TOKEN, GH_TOKEN]
  # With no token bound, the agent could push to an account of its own.
  required: true
  to:
    - GET github.com/*/*/info/refs?service=git-receive-pack
    - POST github.com/*/*/git-receive-pack
    - POST api.github.com/repos/*/*/pulls
    - PATCH api.github.com/repos/*/*/pulls/*
    - POST api.github.com/repos/*/*/pulls/*/comments/**
    - POST api.github.com/repos/*/*/pulls/*/requested_reviewers
    - POST api.github.com/repos/*/*/issues/*/comments
  graphql_mutations:
    api.github.com:
      - createPullRequest
      - updatePullRequest
      - closePullRequest
      - reopenPullRequest
      - markPullRequestReadyForReview
      - convertPullRequestToDraft
      - requestReviews
      - requestReviewsByLogin
      - addComment
