apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: maven
  description: Download from Maven Central, and Gradle's plugins.
spec:
  network:
    http:
      - {host: "repo.maven.apache.org:443", methods: [GET]}
      - {host: "repo1.maven.org:443", methods: [GET]}
      - {host: "plugins.gradle.org:443", methods: [GET]}
      - {host: "plugins-artifacts.gradle.org:443", methods: [GET]}
      # Gradle's wrapper is sent on from here to GitHub, which takes the github profile.
      - {host: "services.gradle.org:443", methods: [GET]}
