when: ["${GRADLE_USER_HOME}", build.gradle, build.gradle.kts, settings.gradle, settings.gradle.kts]
locations:
  GRADLE_USER_HOME: ~/.gradle
read:
  - ${GRADLE_USER_HOME}/caches/modules-2/files-*
  - ${GRADLE_USER_HOME}/caches/modules-2/metadata-*/descriptors
  - ${GRADLE_USER_HOME}/caches/modules-2/metadata-*/module-*.bin
hide: ["${GRADLE_USER_HOME}/caches/modules-2/metadata-*/resource-at-url.bin"]
withheld: ["${GRADLE_USER_HOME}/init.gradle*", "${GRADLE_USER_HOME}/init.d/*"]
cache:
  GRADLE_USER_HOME: ${CACHE}/gradle
  GRADLE_RO_DEP_CACHE: ${PACKAGES}
packages: ${GRADLE_USER_HOME}/caches
settings:
  - format: properties
    from: ["${GRADLE_USER_HOME}/gradle.properties"]
    to: ~/.gradle/gradle.properties
    in_cache: gradle/gradle.properties
    variables: ORG_GRADLE_PROJECT_
    keys: [org.gradle.*, android.*, kotlin.*, "*mirror*", "*url", systemProp.file.encoding, systemProp.user.*]
    ignore: ["*password*", "*token*", "*secret*", "*user", "*username", "*key", "signing*", systemProp.*.proxy*,
             systemProp.*.nonProxyHosts]
