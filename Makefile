# Builds into $(BUILD), laid out as an install is. docs/internals/building.md lists the targets.
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
# The system's interpreter, which is the one that `make deps` installs pytest for.
PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 600
# How far clang's analyzer follows the paths of one function. This is its own default.
ANALYZER_NODES ?= 225000
IMAGE ?= localhost/aasm:dev
JOBS ?= $(shell nproc)
# Tests spend part of their time waiting.
WORKERS ?= 3
# Static programs start faster. Set this empty to link every program dynamically.
STATIC ?= -static-pie -Wl,-z,pack-relative-relocs
VERSION := $(shell sed -n 's/.*AASM_VERSION "\(.*\)"/\1/p' base/version.h)
REVISION ?= $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null || echo unknown)

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wmissing-prototypes $(if $(WERROR),-Werror)
# clang rejects this flag before version 16. It is tried at each use, because `make deps` may install the compiler.
if_accepted = $(shell $(CC) $(1) -E -x c /dev/null >/dev/null 2>&1 && echo $(1))
ZERO_LOCALS = $(call if_accepted,-ftrivial-auto-var-init=zero)
HARDENING = -U_FORTIFY_SOURCE $(if $(SANITIZE),,-D_FORTIFY_SOURCE=3) -fstack-protector-strong \
	-fstack-clash-protection $(ZERO_LOCALS) -fvisibility=hidden -fPIE
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/gen -isystem /usr/include/libnl3 $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(HARDENING) $(SANITIZE) -ffunction-sections $(CFLAGS)
PIE = -pie
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(PIE) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections $(LDFLAGS)

# Writes a shell word to the target only if it differs, so that what depends on the target is not rebuilt needlessly.
record = mkdir -p $(@D) && now=$(1) && { [ "$$(cat $@ 2>/dev/null)" = "$$now" ] || echo "$$now" >$@; }

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
COMMA := ,
# Programs are relinked when the link settings change, and after any package update, since a static program holds a
# copy of its libraries. The libraries' own times would not do: dpkg gives a file the time at which it was built.
PACKAGE_DATABASE := $(wildcard /var/lib/dpkg/status)
LINK_INPUTS := mk/programs.mk mk/tests.mk $(BUILD)/gen/link-settings $(PACKAGE_DATABASE)
SOURCE_FOLDERS := base policy cgroup netns shim backends runner oci tests
C_FILES := $(shell find $(SOURCE_FOLDERS) -name '*.[ch]')
SCRIPTS := .ci/run backends/microvm/aasm-vm-image packaging/completions/aasm.bash oci/ci/aasm-ci oci/ci/github/install tests/guest/init tests/guest/start \
	$(wildcard tests/images/entrypoints/*) \
	packaging/debian/aasm.postinst packaging/debian/aasm.postrm $(wildcard scripts/*)

.PHONY: always deb dist fuzz stress all deps deps-backends demo image install install-packaged uninstall test test-unit test-e2e test-agents test-backends test-guest test-kubernetes test-images test-sanitized test-programs capabilities lint format bench clean
.DELETE_ON_ERROR:
.SECONDARY:
.DEFAULT_GOAL := all

# Under `make -j deps test`, nothing may compile before the packages are in.
FIRST := $(filter deps,$(MAKECMDGOALS))

include mk/programs.mk mk/tests.mk mk/package.mk

all: $(addprefix $(BUILD)/,$(PROGRAMS) $(INSTALLED_SCRIPTS) share/aasm/apparmor/aasm share/aasm/policy.schema.json)

$(BUILD)/obj/generate-schema: $(call objects,$(call folders,policy/parse/json_schema base base/*) $(POLICY))
	$(LINK) -o $@ $^ $(SUPERVISOR_LIBS)

$(BUILD)/share/aasm/policy.schema.json: $(BUILD)/obj/generate-schema
	@mkdir -p $(@D)
	$(EMULATOR) $< >$@

$(BUILD)/share/aasm/apparmor/aasm: backends/ns/apparmor.profile
	@mkdir -p $(@D)
	sed 's|/usr/local/|$(abspath $(BUILD))/|' $< >$@

deps:
	@scripts/install-deps $(or $(filter-out deps,$(MAKECMDGOALS)),test)

deps-backends:
	@scripts/install-deps backends
	@scripts/install-backends

$(BUILD)/obj/%.o: %.c Makefile | $(FIRST)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/gen/link-settings: always | $(FIRST)
	@$(call record,"$(STATIC): $(STATIC_PROGRAMS)")

demo: all
	@scripts/demo $(BUILD)/bin/aasm

lint: $(GENERATED)
	@clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -I{} clang-tidy --quiet {} -- $(SOURCE_FLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)
	shellcheck $(SCRIPTS)
	$(PYTHON) -m flake8 tests
	scripts/check-layers $(CC) $(SOURCE_FLAGS)

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.c,$(BUILD)/obj/%.d,$(filter %.c,$(C_FILES)))
