marker: release
parts: [release, conf, jmods, jre]
prefixes: ["${JAVA_HOME}"]
settings:
  - format: environment
    keys: [JAVA_OPTS, JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS, MAVEN_ARGS, MAVEN_OPTS, MVNW_REPOURL, GRADLE_OPTS]
    paths: [CLASSPATH]
