# Tests, fuzzing and benchmarks.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
HELPERS := $(patsubst tests/helpers/%.c,$(BUILD)/helpers/%,$(wildcard tests/helpers/*.c))

# Test programs take what they need from an archive of everything but the entry points.
TESTED := $(BUILD)/obj/tested.a
TESTED_LIBS := $(SUPERVISOR_LIBS) $(PROXY_LIBS) $(INTERCEPT_LIBS) -lcap-ng -lutf8proc
$(TESTED): $(call objects,$(sort $(SUPERVISOR) $(COMMANDS) $(OCI) $(PROXY) $(INTERCEPT) $(LAUNCHER) $(RELAY) $(call folders,tests/support))) $(LINK_INPUTS)
	@rm -f $@
	$(AR) qcs $@ $(filter %.o,$^)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/tests/unit/support.o $(TESTED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(TESTED_LIBS) -lcmocka

# With no fuzzer, each target only replays the files that it is given.
$(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,tests/fuzz/common/input.c $(if $(FUZZER),,tests/fuzz/common/replay.c)) $(TESTED)
	@mkdir -p $(@D)
	$(LINK) $(FUZZER) -o $@ $^ $(TESTED_LIBS)

$(BUILD)/helpers/%: $(BUILD)/obj/tests/helpers/%.o $(TESTED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(TESTED_LIBS)

# These run inside the sandbox, where a sanitizer's runtime cannot work.
$(addprefix $(BUILD)/helpers/,probe hog steps random_calls race_calls): $(BUILD)/helpers/%: tests/helpers/%.c | $(FIRST)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) -O2 -static -pthread -o $@ $<

test-programs: all $(UNIT_TESTS) $(HELPERS) $(addprefix $(BUILD)/fuzz/,$(FUZZ_TARGETS))

# One after the other, so that their output does not mix.
test: test-programs
	@$(MAKE) -s test-unit
	@$(MAKE) -s test-e2e

test-unit: $(UNIT_TESTS) $(addprefix $(BUILD)/fuzz/,$(FUZZ_TARGETS))
	@set -e; for test in $(UNIT_TESTS); do $$test; done
	@set -e; for target in $(FUZZ_TARGETS); do $(BUILD)/fuzz/$$target tests/fuzz/corpus/$$target/*; done

test-e2e: all $(HELPERS)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider -n $(WORKERS) tests/e2e $(PYTEST_ARGS)

capabilities:
	$(MAKE) test-e2e PYTEST_ARGS="-k conformance --all-guests --capabilities docs/capabilities.md"

test-backends:
	$(MAKE) test-e2e PYTEST_ARGS="-k 'gvisor or microvm' --all-guests $(PYTEST_ARGS)"

test-agents: all $(HELPERS)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rsP -p no:cacheprovider tests/agents $(PYTEST_ARGS)

test-guest: all $(HELPERS)
	$(PYTHON) -B tests/guest/boot.py $(BUILD) $(GUESTS)

test-kubernetes: all image $(HELPERS)
	$(PYTHON) -m pytest -q -p no:cacheprovider tests/kubernetes
	$(PYTHON) -B tests/guest/boot.py $(BUILD) kubelet

# Podman runs here. Docker runs in a guest, and the tests of users and IPC on both older kernels.
test-images: all $(HELPERS)
	@set -e; AASM_IMAGES_CACHE=$$($(PYTHON) -B tests/images/debian_root.py); export AASM_IMAGES_CACHE; \
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider tests/images/test_podman_images.py $(PYTEST_ARGS); \
	GUEST_JOB="AASM_IMAGES_CACHE='$$AASM_IMAGES_CACHE' /usr/bin/python3 -m pytest -q --tb=short -p no:cacheprovider \
		tests/images/test_docker_images.py tests/e2e/oci/test_oci_images.py" $(PYTHON) -B tests/guest/boot.py $(BUILD) 6.12
	GUEST_JOB="/usr/bin/python3 -m pytest -q --tb=short -p no:cacheprovider tests/e2e/oci/test_oci_images.py" \
		$(PYTHON) -B tests/guest/boot.py $(BUILD) 6.1

# microvm is left out, because its init has to be static.
test-sanitized: | $(FIRST)
	$(MAKE) test BUILD=$(BUILD)/sanitized STATIC= CFLAGS="-O1 -g" PYTEST_ARGS="-m 'not static' --without=microvm $(PYTEST_ARGS)" \
		SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all"

stress: all $(HELPERS)
	AASM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -p no:cacheprovider tests/stress $(PYTEST_ARGS)

fuzz: | $(FIRST)
	$(MAKE) $(addprefix fuzz-,$(FUZZ_TARGETS)) BUILD=$(BUILD)/fuzzing CC=clang STATIC= CFLAGS="-O1 -g" FUZZER=-fsanitize=fuzzer \
		SANITIZE="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"

# A failing input is left in the target's corpus, where `make test` replays it.
fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $(BUILD)/found/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -max_len=70000 -print_final_stats=1 -artifact_prefix=tests/fuzz/corpus/$*/ \
		$(BUILD)/found/$* tests/fuzz/corpus/$* 2>$(BUILD)/$*.log || { tail -n 40 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep ^Done $(BUILD)/$*.log)"

$(BUILD)/bench/load: $(BUILD)/obj/tests/bench/load.o
	@mkdir -p $(@D)
	$(LINK) -pthread -o $@ $^

bench: all $(BUILD)/bench/load
	$(PYTHON) -B tests/bench/bench.py $(BUILD) $(BENCH)
