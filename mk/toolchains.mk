# The built-in toolchain entries, encoded at build time. For another architecture, EMULATOR runs the generator.
GENERATED += $(BUILD)/gen/toolchains.inc
$(call objects,policy/setup/setup.c): $(BUILD)/gen/toolchains.inc
$(BUILD)/obj/generate-toolchains: $(call objects,policy/setup/generate/main.c policy/setup/entry.c policy/parse/yaml_tree.c policy/diagnostics.c base/format/codec.c $(BASE))
	$(LINK) -o $@ $^ -lyaml
$(BUILD)/gen/toolchains.inc: $(BUILD)/obj/generate-toolchains $(sort $(wildcard policy/toolchains/*.yaml))
	$(EMULATOR) $^ >$@
SUPERVISOR_LIBS += -lexpat
