# Lets aasm's two helpers use user namespaces where AppArmor restricts those, as on Ubuntu 24.04.
# The program that aasm runs inherits the profile, but its seccomp filter keeps it from creating a user namespace.
#
# It needs AppArmor 4. The Debian package loads it. Otherwise, copy it to /etc/apparmor.d/aasm, and run:
#   apparmor_parser -r /etc/apparmor.d/aasm
abi <abi/4.0>,

profile aasm /usr/local/libexec/aasm/aasm-{launch,netns} flags=(unconfined) {
  userns,

  include if exists <local/aasm>
}
