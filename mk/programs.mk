# The programs, and the sources of each. Objects are linked directly, so a program holds nothing that is not listed.
PROGRAMS := bin/aasm bin/aasm-run bin/aasm-oci bin/aa-proxy \
	$(addprefix libexec/aasm/,aasm-launch aasm-launch-sandlock aasm-relay aasm-guest aasm-netns aa-proxy-tls aasm-systemd aasm-jq aasm-git aasm-github aasm-sign libaasm-shim.so)
INSTALLED_SCRIPTS := libexec/aasm/aasm-vm-image
# Debian has no static libmnl, libjq or libsystemd, and libgit2 needs many more libraries, so these are always linked dynamically.
DYNAMIC_PROGRAMS := bin/aa-proxy $(addprefix libexec/aasm/,aasm-netns aa-proxy-tls aasm-systemd aasm-jq aasm-git aasm-sign)
EXECUTABLES := $(filter-out %.so,$(PROGRAMS))
LAUNCHERS := $(filter libexec/aasm/aasm-launch%,$(PROGRAMS))
# These run inside someone else's container image, which may have any C library or none, or in an initramfs.
GUEST_PROGRAMS := bin/aasm-oci bin/aasm-run $(LAUNCHERS) libexec/aasm/aasm-guest
# The deb sets STATIC_GUESTS_ONLY, so that the other programs get Debian's library updates.
WANTED_STATIC := $(if $(STATIC_GUESTS_ONLY),$(GUEST_PROGRAMS),$(filter-out $(DYNAMIC_PROGRAMS),$(EXECUTABLES)))
STATIC_PROGRAMS := $(if $(STATIC),$(WANTED_STATIC))
# What `aasm-run --install-to` copies. aasm-run is last, so that it never appears before its helpers.
VOLUME_PROGRAMS := $(LAUNCHERS) libexec/aasm/libaasm-shim.so bin/aa-proxy bin/aasm bin/aasm-run
GENERATOR := $(BUILD)/obj/generate
GENERATED := $(addprefix $(BUILD)/gen/,filters.inc syscall_table.inc syscall_allowed.inc profiles.inc toolchains.inc proxy_filter.inc revision.inc volume_programs.inc)

folders = $(wildcard $(addsuffix /*.c,$(1)))
files = $(addprefix $(1)/,$(addsuffix .c,$(2)))

BASE := $(call files,base,arena error fd number path pattern text)
POLICY := $(call folders,policy policy/*)
PROXY_CLIENT := $(call files,netns,broker_discovery event login_store protocol proxy_client sockets tcp_table)

GUEST_LINK := $(call files,backends/guest,link ports)

# aasm, aasm-run and aasm-oci, less their entry points.
SUPERVISOR := $(call folders,base base/* cgroup) $(POLICY) $(PROXY_CLIENT) \
	$(call folders,backends backends/common backends/ns backends/native backends/sandlock backends/gvisor backends/microvm) \
	$(filter-out $(GUEST_LINK),$(call folders,backends/guest)) \
	$(call folders,backends/changes backends/changes/history backends/changes/stage backends/linux backends/linux/guard backends/linux/mediator backends/linux/no_namespaces) \
	$(filter-out %/generate.c,$(call folders,backends/linux/seccomp)) backends/linux/launch/plan.c backends/linux/file_mediator/protocol.c \
	$(call folders,runner runner/attestation runner/control runner/exec runner/explain runner/learn runner/live runner/receipts runner/report runner/run runner/run/tool runner/supervisor) \
	$(call files,runner/cli,jq options)
COMMANDS := $(call folders,runner/cli/commands)
OCI := $(filter-out oci/main.c,$(call folders,oci oci/runtime oci/monitor oci/guest))
SUPERVISOR_LIBS := -lyaml -ljson-c -lexpat -lseccomp -lmd -levent_core

# Both launchers, less their entry points.
LAUNCHER := $(filter-out %/main.c,$(call folders,backends/linux/launch)) $(BASE) base/format/codec.c \
	$(call folders,backends/linux/file_mediator backends/linux/file_mediator/*) $(call files,backends/linux/seccomp,built_in credentials notif) \
	$(call files,base/format,change_log git_config git_index git_secrets url) $(call files,base/os,atomic_file descendants directory_lock proc process random resolved_path)
RELAY := $(filter-out %/main.c,$(call folders,backends/guest/relay)) $(GUEST_LINK) backends/guest/plans.c backends/linux/launch/plan.c \
	backends/linux/file_mediator/protocol.c $(BASE) base/format/codec.c $(call files,base/os,process spawn)
NETNS := $(call folders,netns/setup) $(BASE) netns/sockets.c policy/net/address.c

# aa-proxy and aa-proxy-tls, less their entry points. The policy is for a standalone proxy, which reads its own.
PROXY := $(filter-out %/main.c,$(call folders,netns/proxy $(addprefix netns/proxy/,accept broker dial dns git http relay))) \
	netns/proxy/tls/client_hello.c $(call files,netns,broker_discovery event login_store protocol proxy_client sockets) $(POLICY) \
	$(BASE) base/screen.c base/version.c $(call files,base/format,base64 codec git_config git_secrets json json_read json_write pem toml url) $(call files,base/os,atomic_file install landlock path_search random resolved_path)
INTERCEPT := $(call folders,netns/proxy/intercept) $(call files,netns/proxy/tls,authority openssl)
INTERCEPT_LIBS := -lssl -lcrypto -lnghttp2 -lz
PROXY_LIBS := -lyaml -ljson-c -levent_core -lcares -lmnl

JQ := runner/log.c $(BASE)
GIT := $(call folders,backends/changes/git) backends/changes/git_protocol.c $(BASE) base/format/codec.c base/format/git_config.c base/os/landlock.c
SYSTEMD := cgroup/systemd/main.c $(BASE) base/os/random.c

# Libraries refer to glibc's NSS functions in code that we never call. NSS does not work in a static program.
unreachable = $(if $(filter -pie,$(PIE)),,$(foreach name,$(1),-Xlinker --wrap=$(name) -Xlinker --defsym=__wrap_$(name)=abort))
NAME_SERVICES := getaddrinfo getprotobynumber getservbyname getservbyname_r getservbyport_r
USER_SERVICES := $(foreach name,getpwnam getpwuid getgrnam getgrgid,$(name) $(name)_r) getgrouplist initgroups

$(BUILD)/bin/aasm: $(call objects,runner/cli/aasm.c $(COMMANDS) $(SUPERVISOR))
$(BUILD)/bin/aasm-run: $(call objects,runner/cli/aasm_run.c $(COMMANDS) $(SUPERVISOR))
$(BUILD)/bin/aasm-oci: $(call objects,oci/main.c $(OCI) $(SUPERVISOR))
$(addprefix $(BUILD)/bin/,aasm aasm-run aasm-oci): private LIBS = $(SUPERVISOR_LIBS) $(call unreachable,$(NAME_SERVICES))

$(BUILD)/libexec/aasm/aasm-launch: $(call objects,backends/linux/launch/main.c $(LAUNCHER))
$(BUILD)/libexec/aasm/aasm-launch-sandlock: $(call objects,backends/sandlock/launch/main.c $(LAUNCHER))
$(BUILD)/libexec/aasm/aasm-guest: $(call objects,$(call folders,backends/guest/init) $(GUEST_LINK) backends/guest/plans.c $(LAUNCHER))
$(addprefix $(BUILD)/,$(LAUNCHERS) libexec/aasm/aasm-guest): private LIBS = -lcap-ng -lutf8proc $(call unreachable,$(USER_SERVICES))

$(BUILD)/libexec/aasm/aasm-relay: $(call objects,backends/guest/relay/main.c $(RELAY))

$(BUILD)/libexec/aasm/aasm-vm-image: backends/microvm/aasm-vm-image
	install -D $< $@

$(BUILD)/libexec/aasm/aasm-netns: $(call objects,$(NETNS))
$(BUILD)/libexec/aasm/aasm-netns: private LIBS = -lnl-route-3 -lnl-3 -lmnl

$(BUILD)/bin/aa-proxy: $(call objects,netns/proxy/main.c $(PROXY))
$(BUILD)/bin/aa-proxy: private LIBS = $(PROXY_LIBS)

$(BUILD)/libexec/aasm/aa-proxy-tls: $(call objects,netns/proxy/tls/main.c $(INTERCEPT) $(PROXY))
$(BUILD)/libexec/aasm/aa-proxy-tls: private LIBS = $(PROXY_LIBS) $(INTERCEPT_LIBS)

$(BUILD)/libexec/aasm/aasm-jq: $(call objects,runner/cli/aasm_jq.c $(JQ))
$(BUILD)/libexec/aasm/aasm-jq: private LIBS = -ljq

$(BUILD)/libexec/aasm/aasm-git: $(call objects,$(GIT))
$(BUILD)/libexec/aasm/aasm-git: private LIBS = -lgit2 -lseccomp

$(BUILD)/libexec/aasm/aasm-sign: $(call objects,runner/attestation/sign/main.c $(BASE) $(call files,base/format,codec digest))
$(BUILD)/libexec/aasm/aasm-sign: private LIBS = -lcrypto -lmd

$(BUILD)/libexec/aasm/aasm-github: $(call objects,$(call folders,oci/ci/aasm-github) runner/log.c base/os/random.c $(BASE))

$(BUILD)/libexec/aasm/aasm-systemd: $(call objects,$(SYSTEMD))
$(BUILD)/libexec/aasm/aasm-systemd: private LIBS = -lsystemd

$(addprefix $(BUILD)/,$(STATIC_PROGRAMS)): private PIE = $(STATIC)
# The linker lists the files that it read, from which scripts/describe-parts makes the SBOM.
$(addprefix $(BUILD)/,$(EXECUTABLES)): $(LINK_INPUTS)
	@mkdir -p $(@D)
	$(LINK) -Wl,--dependency-file=$(BUILD)/obj/$(@F).inputs -o $@ $(filter %.o,$^) $(LIBS)

# Preloaded into every program in the sandbox, which may use any C library, so it links to none. It has as few ELF
# segments as possible, because mapping each one slows every exec.
$(BUILD)/libexec/aasm/libaasm-shim.so: $(wildcard shim/*.[ch]) base/os/raw_syscall.h Makefile | $(FIRST)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -Os -U_FORTIFY_SOURCE -ffreestanding -fno-stack-protector -fvisibility=hidden \
		-fPIC -fno-plt -shared -nostdlib -Wl,-z,noexecstack,-z,noseparate-code,-z,norelro,-z,now -o $@ $(filter %.c,$^) -lgcc

$(call objects,policy/parse/load.c policy/parse/values.c $(call files,backends/linux/seccomp,built_in policy_filter)): \
	$(filter-out %/revision.inc %/volume_programs.inc,$(GENERATED))
$(call objects,base/version.c): $(BUILD)/gen/revision.inc
$(call objects,runner/cli/commands/install.c): $(BUILD)/gen/volume_programs.inc

# It runs during the build. For another architecture, EMULATOR runs it.
$(GENERATOR): $(call objects,backends/linux/seccomp/generate.c base/arena.c base/text.c) $(PACKAGE_DATABASE)
	$(LINK) -o $@ $(filter %.o,$^) -lseccomp

$(BUILD)/gen/filters.inc: $(GENERATOR)
	@mkdir -p $(@D)
	$(EMULATOR) $< filters >$@

$(BUILD)/gen/syscall_%.inc: $(GENERATOR)
	@mkdir -p $(@D)
	$(EMULATOR) $< $* >$@

$(call objects,netns/proxy/confine.c): $(BUILD)/gen/proxy_filter.inc
$(BUILD)/gen/proxy_filter.inc: $(call objects,netns/proxy/seccomp/generate.c) $(INSTALLED)
	@mkdir -p $(@D)
	$(LINK) -o $(BUILD)/obj/generate-proxy-filter $< -lseccomp
	$(EMULATOR) $(BUILD)/obj/generate-proxy-filter >$@

$(BUILD)/gen/profiles.inc: scripts/embed-profiles $(wildcard policy/profiles/*.yaml)
	@mkdir -p $(@D)
	$^ >$@

$(BUILD)/gen/revision.inc: always
	@$(call record,'"$(REVISION)"')

$(BUILD)/gen/volume_programs.inc: always
	@$(call record,'$(foreach program,$(VOLUME_PROGRAMS),"$(program)"$(COMMA))')

# The built-in toolchain entries, encoded at build time. For another architecture, EMULATOR runs the generator.
$(call objects,policy/setup/setup.c): $(BUILD)/gen/toolchains.inc
$(BUILD)/obj/generate-toolchains: $(call objects,policy/setup/generate/main.c policy/setup/entry.c policy/parse/yaml_tree.c policy/diagnostics.c base/format/codec.c $(BASE))
	$(LINK) -o $@ $^ -lyaml
$(BUILD)/gen/toolchains.inc: $(BUILD)/obj/generate-toolchains $(sort $(wildcard policy/toolchains/*.yaml))
	$(EMULATOR) $^ >$@
