# Builds into $(BUILD), laid out as an install is. docs/architecture.md lists the targets.
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
# The system's interpreter, which is the one that `make deps` installs pytest for.
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 600
IMAGE ?= localhost/aasm:dev
JOBS ?= $(shell nproc)
# Tests spend part of their time waiting.
WORKERS ?= 3
# Loading shared libraries would add a fifth to each start. Set this empty to link dynamically all the same.
STATIC ?= -static-pie -Wl,-z,pack-relative-relocs
VERSION := $(shell sed -n 's/.*AASM_VERSION "\(.*\)"/\1/p' base/version.h)
REVISION ?= $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null || echo unknown)

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wmissing-prototypes $(if $(WERROR),-Werror)
# Before version 16, clang rejects this one. It is tried at its first use, by when `make deps` has installed a compiler.
if_accepted = $(shell $(CC) $(1) -E -x c /dev/null >/dev/null 2>&1 && echo $(1))
ZERO_LOCALS = $(eval ZERO_LOCALS := $(call if_accepted,-ftrivial-auto-var-init=zero))$(ZERO_LOCALS)
HARDENING = -U_FORTIFY_SOURCE $(if $(SANITIZE),,-D_FORTIFY_SOURCE=3) -fstack-protector-strong \
	-fstack-clash-protection $(ZERO_LOCALS) -fvisibility=hidden -fPIE
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/gen -isystem /usr/include/libnl3 $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(SANITIZE) -ffunction-sections $(CFLAGS)
PIE = -pie
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(PIE) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections $(LDFLAGS)
LIBS := -lyaml -ljson-c -lseccomp -lmd
PROXY_LIBS := -levent_core -lcares -lhttp_parser
# Libraries refer to name service functions in code that we never call. Those cannot be linked statically.
unreachable = $(if $(STATIC),$(foreach name,$(1),-Xlinker --wrap=$(name) -Xlinker --defsym=__wrap_$(name)=abort))
NAME_SERVICES := getaddrinfo getprotobynumber getservbyname getservbyname_r getservbyport_r
USER_SERVICES := $(foreach name,getpwnam getpwuid getgrnam getgrgid,$(name) $(name)_r) getgrouplist initgroups

# Writes a line of shell text to the target, but only if it is new, so that nothing is rebuilt without cause.
record = mkdir -p $(@D) && now=$(1) && { [ "$$(cat $@ 2>/dev/null)" = "$$now" ] || echo "$$now" >$@; }
refuse_dynamic = for program in $(1); do headers=$$(readelf -lW $$program) || exit 1; case $$headers in *INTERP*) \
	echo "$$program is linked dynamically; build with STATIC unset" >&2; exit 1;; esac; done

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
MAINS := netns/proxy/main.c runner/aasm.c runner/aasm_run.c runner/aasm_jq.c oci/main.c backends/seccomp/generate.c
LAUNCHER_SOURCES := $(wildcard backends/launch/*.c) $(addprefix base/,codec.c descendants.c error.c fd.c mem.c number.c path.c process.c text.c)
CORE_SOURCES := backends/launch/plan.c $(filter-out $(MAINS),$(wildcard \
	base/*.c policy/*.c cgroup/*.c netns/*.c netns/proxy/*.c backends/*.c backends/ns/*.c backends/native/*.c backends/sandlock/*.c backends/seccomp/*.c runner/*.c runner/receipts/*.c oci/*.c))
CORE := $(BUILD)/obj/core.a
GENERATOR := $(BUILD)/obj/generate
GENERATED := $(addprefix $(BUILD)/gen/,filters.inc syscall_table.inc syscall_allowed.inc profiles.inc revision.inc)
PROGRAMS := bin/aasm bin/aasm-run bin/aasm-oci bin/aa-proxy $(addprefix libexec/aasm/,aasm-launch aasm-netns aa-proxy-tls aasm-systemd aasm-jq libaasm-shim.so)
STATIC_PROGRAMS := bin/aasm bin/aasm-run bin/aasm-oci bin/aa-proxy libexec/aasm/aasm-launch libexec/aasm/aasm-netns
IN_IMAGE := bin/aasm bin/aasm-run bin/aa-proxy libexec/aasm/aasm-launch libexec/aasm/libaasm-shim.so
STATIC_HELPERS := $(addprefix $(BUILD)/static/,aa-proxy-tls aasm-jq aasm-systemd)
LIBRARIES := $(BUILD)/libraries
INSTALLED := $(BUILD)/gen/installed
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
HELPERS := $(patsubst tests/helpers/%.c,$(BUILD)/helpers/%,$(wildcard tests/helpers/*.c))
C_FILES := $(shell find base policy cgroup netns shim backends runner oci tests -name '*.[ch]')
SCRIPTS := .ci/run packaging/completions/aasm.bash oci/ci/aasm-ci tests/guest/init tests/guest/start $(wildcard scripts/*)

.PHONY: always deb dist fuzz stress all deps demo image install uninstall test test-unit test-e2e test-agents test-guest test-kubernetes test-sanitized test-programs capabilities lint format bench clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(addprefix $(BUILD)/,$(PROGRAMS) share/aasm/apparmor/aasm)

$(BUILD)/share/aasm/apparmor/aasm: backends/ns/apparmor.profile
	@mkdir -p $(@D)
	sed 's|/usr/local/|$(abspath $(BUILD))/|' $< >$@

# Under `make -j deps test`, nothing may compile before the packages are in.
FIRST := $(filter deps,$(MAKECMDGOALS))
deps:
	@scripts/install-deps $(or $(filter-out deps,$(MAKECMDGOALS)),test)

$(BUILD)/obj/%.o: %.c Makefile | $(FIRST)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(call objects,policy/load.c policy/values.c backends/seccomp/filters.c): $(filter-out %/revision.inc,$(GENERATED))
$(call objects,base/version.c): $(BUILD)/gen/revision.inc

# It runs during the build. For another architecture, EMULATOR runs it.
$(GENERATOR): $(call objects,backends/seccomp/generate.c base/mem.c base/text.c) $(INSTALLED)
	$(LINK) -o $@ $(filter %.o,$^) -lseccomp

$(BUILD)/gen/filters.inc: $(GENERATOR)
	@mkdir -p $(@D)
	$(EMULATOR) $< filters >$@

$(BUILD)/gen/syscall_%.inc: $(GENERATOR)
	@mkdir -p $(@D)
	$(EMULATOR) $< $* >$@

$(BUILD)/gen/profiles.inc: scripts/embed-profiles $(wildcard policy/profiles/*.yaml)
	@mkdir -p $(@D)
	$^ >$@

$(BUILD)/gen/revision.inc: always
	@$(call record,'"$(REVISION)"')

# A library's update relinks everything, so that the programs hold the versions that the SBOM names. So does a
# change of STATIC.
$(INSTALLED): always | $(FIRST)
	@$(call record,"link: $(STATIC); libraries: $$(dpkg-query -W '*lib*-dev' 2>/dev/null || true)")

$(CORE): $(call objects,$(CORE_SOURCES)) $(INSTALLED)
	@rm -f $@
	$(AR) qcs $@ $(filter %.o,$^)

$(BUILD)/bin/aasm: $(BUILD)/obj/runner/aasm.o $(CORE)
$(BUILD)/bin/aasm-run: $(BUILD)/obj/runner/aasm_run.o $(CORE)
$(BUILD)/bin/aasm-oci: $(BUILD)/obj/oci/main.o $(CORE)
$(BUILD)/bin/aasm $(BUILD)/bin/aasm-run $(BUILD)/bin/aasm-oci:
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/libexec/aasm/aasm-jq: $(BUILD)/obj/runner/aasm_jq.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ljq

$(addprefix $(BUILD)/,$(STATIC_PROGRAMS)): private PIE = $(or $(STATIC),-pie)
$(BUILD)/libexec/aasm/aasm-launch: $(call objects,$(LAUNCHER_SOURCES)) $(INSTALLED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) -lcap-ng $(call unreachable,$(USER_SERVICES))

$(BUILD)/bin/aa-proxy: $(BUILD)/obj/netns/proxy/main.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lyaml $(PROXY_LIBS) $(call unreachable,$(NAME_SERVICES))

# Linked dynamically, so that it gets the system's updates of OpenSSL.
$(BUILD)/libexec/aasm/aa-proxy-tls: $(call objects,$(wildcard netns/proxy/tls/*.c)) $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lyaml $(PROXY_LIBS) -lssl -lcrypto

# For the tarball and the image, which can count on no library.
$(STATIC_HELPERS): private PIE = $(or $(STATIC),$(error the tarball and the image are static; leave STATIC unset))
$(BUILD)/static/aa-proxy-tls: $(call objects,$(wildcard netns/proxy/tls/*.c)) $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lyaml $(PROXY_LIBS) $$(pkg-config --static --libs-only-l openssl) \
		$(call unreachable,$(NAME_SERVICES) gethostbyname dlopen)

# What OLDER_SOURCES let in does not outlast it.
$(LIBRARIES)/installed: always | $(FIRST)
	@$(call record,"$$(dpkg-query -W libonig5 libjq-dev libsystemd-dev) $(OLDER_SOURCES)")

$(LIBRARIES)/jq.o $(LIBRARIES)/systemd.o &: scripts/build-libraries $(LIBRARIES)/installed
	@rm -f $(LIBRARIES)/*.o $(BUILD)/static/aasm-jq $(BUILD)/static/aasm-systemd $(BUILD)/aasm-*.tar.gz
	$< $(LIBRARIES)

# That jq may be newer than the system's headers.
$(LIBRARIES)/aasm_jq.o: runner/aasm_jq.c $(BUILD)/obj/runner/aasm_jq.o $(LIBRARIES)/jq.o
	$(COMPILE) -isystem $(LIBRARIES)/include -c -o $@ $<

$(BUILD)/static/aasm-jq: $(LIBRARIES)/aasm_jq.o $(LIBRARIES)/jq.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lm

$(BUILD)/static/aasm-systemd: $(BUILD)/obj/cgroup/systemd/main.o $(LIBRARIES)/systemd.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lcap -lm $(call unreachable,$(NAME_SERVICES) $(USER_SERVICES) dlopen)

$(BUILD)/libexec/aasm/aasm-systemd: $(BUILD)/obj/cgroup/systemd/main.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lsystemd

# Loaded into every program of the tree, whichever C library that has, so it links to none. Each further segment
# would add to the time of every exec.
$(BUILD)/libexec/aasm/libaasm-shim.so: $(wildcard shim/*.[ch]) base/raw_call.h Makefile | $(FIRST)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -Os -U_FORTIFY_SOURCE -ffreestanding -fno-stack-protector -fvisibility=hidden \
		-fPIC -fno-plt -shared -nostdlib -Wl,-z,noexecstack,-z,noseparate-code,-z,norelro,-z,now -o $@ $(filter %.c,$^) -lgcc

$(BUILD)/libexec/aasm/aasm-netns: $(call objects,$(wildcard netns/setup/*.c)) $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lnl-route-3 -lnl-3 $(call unreachable,getaddrinfo getprotobyname getprotobyname_r getprotobynumber getprotobynumber_r dlopen)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/tests/unit/support.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS) $(PROXY_LIBS) -lcmocka

# With no fuzzer, each target only replays the files that it is given.
$(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,tests/fuzz/common/input.c $(if $(FUZZER),,tests/fuzz/common/replay.c)) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $(FUZZER) -o $@ $^ $(LIBS) $(PROXY_LIBS)

$(BUILD)/helpers/%: $(BUILD)/obj/tests/helpers/%.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

# These run inside the boundary, where a sanitizer's runtime cannot work.
$(addprefix $(BUILD)/helpers/,probe hog): $(BUILD)/helpers/%: tests/helpers/%.c | $(FIRST)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O2 -static -pthread -o $@ $<

install: all
	$(foreach program,$(PROGRAMS),install -D -m 755 $(BUILD)/$(program) "$(DESTDIR)$(PREFIX)/$(program)" &&) true
	install -m 755 oci/ci/aasm-ci "$(DESTDIR)$(PREFIX)/bin"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/aasm/oci" oci/default.yaml oci/ci/gitlab.yml
	install -d "$(DESTDIR)$(PREFIX)/share/aasm/apparmor" "$(DESTDIR)$(PREFIX)/share/aasm/hooks.d"
	for hook in oci/hooks.d/*; do sed 's|/usr/local/|$(PREFIX)/|' $$hook >"$(DESTDIR)$(PREFIX)/share/aasm/$${hook#oci/}"; done
	sed 's|/usr/local/|$(PREFIX)/|' backends/ns/apparmor.profile >"$(DESTDIR)$(PREFIX)/share/aasm/apparmor/aasm"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" packaging/man/*.1
	install -D -m 644 packaging/completions/aasm.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/aasm"
	ln -sf aasm "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/aasm-run"
	install -D -m 644 packaging/completions/aasm.zsh "$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_aasm"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/aasm" README.md SECURITY.md LICENSE
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/aasm/docs" $(wildcard docs/*.md docs/*.svg)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/aasm/docs/schemas" docs/schemas/*.json

uninstall:
	$(foreach program,$(PROGRAMS) bin/aasm-ci,rm -f "$(DESTDIR)$(PREFIX)/$(program)" &&) true
	cd "$(DESTDIR)$(PREFIX)/share" && rm -f $(patsubst packaging/man/%,man/man1/%,$(wildcard packaging/man/*.1)) \
		bash-completion/completions/aasm bash-completion/completions/aasm-run zsh/site-functions/_aasm
	rm -rf "$(DESTDIR)$(PREFIX)/libexec/aasm" "$(DESTDIR)$(PREFIX)/share/aasm" "$(DESTDIR)$(PREFIX)/share/doc/aasm"

CERTIFICATES := /etc/ssl/certs/ca-certificates.crt
image: $(BUILD)/aasm-image.tar
$(BUILD)/aasm-image.tar: scripts/make-image $(wildcard $(CERTIFICATES)) $(BUILD)/static/aa-proxy-tls $(addprefix $(BUILD)/,$(IN_IMAGE))
	@rm -rf $(BUILD)/image $@
	@$(call refuse_dynamic,$(filter-out $< $(CERTIFICATES),$^))
	$(foreach program,$(IN_IMAGE),install -D -s $(BUILD)/$(program) $(BUILD)/image/$(program) &&) true
	install -s $(BUILD)/static/aa-proxy-tls $(BUILD)/image/libexec/aasm
	install -D -m 644 -t $(BUILD)/image/etc/ssl/certs $(CERTIFICATES)
	$< $(BUILD)/image $@ $(IMAGE)

deb: all
	@rm -rf $(BUILD)/deb $(BUILD)/aasm_*.deb
	@$(call refuse_dynamic,$(addprefix $(BUILD)/,$(STATIC_PROGRAMS)))
	$(MAKE) -o all install PREFIX=/usr DESTDIR=$(BUILD)/deb
	scripts/describe-parts $(BUILD) $(VERSION) $(BUILD)/deb/usr/share/doc/aasm
	scripts/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

DIST = aasm-$(VERSION)-$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))$(if $(filter 1,$(OLDER_SOURCES)),-for-tests)
dist: all $(STATIC_HELPERS)
	@rm -rf $(BUILD)/dist $(BUILD)/aasm-*.tar.gz
	$(MAKE) -o all install PREFIX=/usr/local DESTDIR=$(BUILD)/dist
	install $(STATIC_HELPERS) $(BUILD)/dist/usr/local/libexec/aasm
	@$(call refuse_dynamic,$(addprefix $(BUILD)/dist/usr/local/,$(PROGRAMS)))
	strip $(addprefix $(BUILD)/dist/usr/local/,$(PROGRAMS))
	scripts/describe-parts $(BUILD) $(VERSION) $(BUILD)/dist/usr/local/share/doc/aasm $(LIBRARIES)
	tar -C $(BUILD)/dist/usr --sort=name --owner=0 --group=0 --transform='s|^local|$(DIST)|S' -czf $(BUILD)/$(DIST).tar.gz local
	@cat $(LIBRARIES)/warnings >&2

demo: all
	@scripts/demo $(BUILD)/bin/aasm

test-programs: all $(if $(STATIC),image) $(UNIT_TESTS) $(HELPERS) $(addprefix $(BUILD)/fuzz/,$(FUZZ_TARGETS))

# In turn, so that their output does not mix.
test: test-programs
	@$(MAKE) -s test-unit
	@$(MAKE) -s test-e2e

test-unit: $(UNIT_TESTS) $(addprefix $(BUILD)/fuzz/,$(FUZZ_TARGETS))
	@set -e; for test in $(UNIT_TESTS); do $$test; done
	@set -e; for target in $(FUZZ_TARGETS); do $(BUILD)/fuzz/$$target tests/fuzz/corpus/$$target/*; done

test-e2e: all $(HELPERS) $(if $(STATIC),image)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rs -p no:cacheprovider -n $(WORKERS) tests/e2e $(PYTEST_ARGS)

capabilities:
	$(MAKE) test-e2e PYTEST_ARGS="-k conformance --capabilities docs/capabilities.md"

test-agents: all $(HELPERS)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rsP -p no:cacheprovider tests/agents $(PYTEST_ARGS)

test-guest: all image $(HELPERS)
	$(PYTHON) -B tests/guest/boot.py $(BUILD) $(GUESTS)

test-kubernetes: all image $(HELPERS)
	$(PYTHON) -m pytest -q -rs -p no:cacheprovider tests/kubernetes
	$(PYTHON) -B tests/guest/boot.py $(BUILD) kubelet

test-sanitized: | $(FIRST)
	$(MAKE) test BUILD=$(BUILD)/sanitized STATIC= CFLAGS="-O1 -g" PYTEST_ARGS="-m 'not static' $(PYTEST_ARGS)" \
		SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all"

stress: all $(HELPERS)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rs -p no:cacheprovider tests/stress $(PYTEST_ARGS)

fuzz: | $(FIRST)
	$(MAKE) $(addprefix fuzz-,$(FUZZ_TARGETS)) BUILD=$(BUILD)/fuzzing CC=clang STATIC= CFLAGS="-O1 -g" FUZZER=-fsanitize=fuzzer \
		SANITIZE="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"

# What fails is left in the target's corpus, where `make test` replays it.
fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $(BUILD)/found/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -max_len=70000 -print_final_stats=1 -artifact_prefix=tests/fuzz/corpus/$*/ \
		$(BUILD)/found/$* tests/fuzz/corpus/$* 2>$(BUILD)/$*.log || { tail -n 40 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep ^Done $(BUILD)/$*.log)"

lint: $(GENERATED)
	@clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -I{} clang-tidy --quiet {} -- $(SOURCE_FLAGS) -fno-caret-diagnostics
	shellcheck $(SCRIPTS)
	$(PYTHON) -m flake8 tests
	scripts/check-layers

format:
	clang-format -i $(C_FILES)

$(BUILD)/bench/load: $(BUILD)/obj/tests/bench/load.o
	@mkdir -p $(@D)
	$(LINK) -pthread -o $@ $^

$(BUILD)/bench/layer: private PIE = $(or $(STATIC),-pie)
$(BUILD)/bench/layer: $(BUILD)/obj/tests/bench/layer.o $(CORE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

bench: all $(BUILD)/bench/load $(BUILD)/bench/layer
	$(PYTHON) -B tests/bench/bench.py $(BUILD) $(BENCH)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.c,$(BUILD)/obj/%.d,$(filter %.c,$(C_FILES)))
