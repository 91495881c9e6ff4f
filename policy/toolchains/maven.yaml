# Maven's own repository is in the cache. It takes what the host has from the host's, as from any other.
when: [pom.xml, ~/.m2]
marker: boot
parts: [boot, conf/logging, conf/toolchains.xml]
read: [~/.m2/wrapper/dists/*, ~/.m2/toolchains.xml]
records_urls: [~/.m2/repository]
withheld: [~/.mavenrc]
packages: ~/.m2/repository
cache:
  MAVEN_OPTS: ${MAVEN_OPTS} -Daether.offline.protocols=file
settings:
  # The global settings are in the copy too. Maven would stop at their file, where that exists and cannot be read.
  - format: properties
    to: ~/.mavenrc
    add: |
      set -- "$@" -gs "$HOME/.m2/settings.xml"
  - format: xml
    from: [~/.m2/settings.xml, "${MARKED_PREFIX}/conf/settings.xml", /etc/maven/settings.xml]
    to: ~/.m2/settings.xml
    keys: [settings.activeProfiles.*, settings.interactiveMode, settings.mirrors.*, settings.offline, settings.pluginGroups.*,
           settings.profiles.profile.id, settings.profiles.profile.activation.*, settings.profiles.profile.repositories.*,
           settings.profiles.profile.pluginRepositories.*, settings.profiles.profile.properties.maven.*,
           settings.profiles.profile.properties.project.*, settings.profiles.profile.properties.skip*,
           settings.profiles.profile.properties.download*]
    ignore: [settings.localRepository, settings.proxies.*, settings.servers.*, settings.profiles.profile.properties.*password*,
             settings.profiles.profile.properties.*passphrase*, settings.profiles.profile.properties.*token*]
    add: |
      <settings>
        <localRepository>${user.home}/.cache/maven</localRepository>
        <mirrors>
          <mirror><id>aasm-host</id><mirrorOf>aasm-host</mirrorOf><url>file://${HOME}/.m2/repository</url></mirror>
        </mirrors>
        <profiles>
          <profile>
            <id>aasm-host</id>
            <activation><activeByDefault>true</activeByDefault></activation>
            <repositories>
              <repository>
                <id>aasm-host</id>
                <url>file://${HOME}/.m2/repository</url>
                <releases><checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy></releases>
                <snapshots><checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy></snapshots>
              </repository>
            </repositories>
            <pluginRepositories>
              <pluginRepository>
                <id>aasm-host</id>
                <url>file://${HOME}/.m2/repository</url>
                <releases><checksumPolicy>ignore</checksumPolicy><updatePolicy>always</updatePolicy></releases>
              </pluginRepository>
            </pluginRepositories>
          </profile>
        </profiles>
      </settings>
