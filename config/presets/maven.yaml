# Downloads from Maven Central, under both of its names. No deployment.
allow:
  - GET,HEAD repo.maven.apache.org/maven2/**
  - GET,HEAD repo1.maven.org/maven2/**
