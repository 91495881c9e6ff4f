apiVersion: agent-assembly/v1
kind: Policy
metadata:
  name: maven
  description: Reach Maven Central, and Gradle's plugins.
spec:
  network:
    allowlist:
      - repo.maven.apache.org:443
      - repo1.maven.org:443
      - plugins.gradle.org:443
      - plugins-artifacts.gradle.org:443
      # Gradle's wrapper is sent on from here to GitHub, which takes the github profile.
      - services.gradle.org:443
