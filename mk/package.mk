# Installing, and the packages.
DOCS := $(wildcard docs/*.md docs/*/*.md docs/*.svg docs/schemas/*.json)

# Fails unless each of the programs $(2) under the directory $(1) is linked statically.
require_static = for program in $(addprefix $(1)/,$(2)); do headers=$$(readelf -lW $$program) || exit 1; \
	case $$headers in *INTERP*) echo "$$program is linked dynamically; build with STATIC unset" >&2; exit 1;; esac; done

install: all
	$(foreach program,$(PROGRAMS) $(INSTALLED_SCRIPTS),install -D -m 755 $(BUILD)/$(program) "$(DESTDIR)$(PREFIX)/$(program)" &&) true
	install -m 755 oci/ci/aasm-ci "$(DESTDIR)$(PREFIX)/bin"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/aasm/oci" oci/default.yaml oci/ci/gitlab.yml
	install -m 644 $(BUILD)/share/aasm/policy.schema.json "$(DESTDIR)$(PREFIX)/share/aasm"
	install -d "$(DESTDIR)$(PREFIX)/share/aasm/apparmor" "$(DESTDIR)$(PREFIX)/share/aasm/hooks.d"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/aasm/oci/examples" oci/examples/*.yaml
	for hook in oci/hooks.d/*; do sed 's|/usr/local/|$(PREFIX)/|' $$hook >"$(DESTDIR)$(PREFIX)/share/aasm/$${hook#oci/}"; done
	sed 's|/usr/local/|$(PREFIX)/|' backends/ns/apparmor.profile >"$(DESTDIR)$(PREFIX)/share/aasm/apparmor/aasm"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" packaging/man/*.1
	install -D -m 644 packaging/completions/aasm.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/aasm"
	for name in aasm-run aasm-oci aa-proxy; do ln -sf aasm "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/$$name"; done
	install -D -m 644 packaging/completions/aasm.zsh "$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_aasm"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/aasm" README.md CHANGELOG.md SECURITY.md LICENSE
	$(foreach page,$(DOCS),install -D -m 644 $(page) "$(DESTDIR)$(PREFIX)/share/doc/aasm/$(page)" &&) true

uninstall:
	$(foreach program,$(PROGRAMS) bin/aasm-ci,rm -f "$(DESTDIR)$(PREFIX)/$(program)" &&) true
	cd "$(DESTDIR)$(PREFIX)/share" && rm -f $(patsubst packaging/man/%,man/man1/%,$(wildcard packaging/man/*.1)) \
		$(addprefix bash-completion/completions/,aasm aasm-run aasm-oci aa-proxy) zsh/site-functions/_aasm
	rm -rf "$(DESTDIR)$(PREFIX)/libexec/aasm" "$(DESTDIR)$(PREFIX)/share/aasm" "$(DESTDIR)$(PREFIX)/share/doc/aasm"

# The image has no base. It holds what the init container copies, the sidecar, and the sidecar's shared libraries.
# /node is what the DaemonSet copies. A container's run needs neither git nor systemd.
IMAGE_PROGRAMS := $(VOLUME_PROGRAMS) $(addprefix libexec/aasm/,aa-proxy-tls aasm-jq aasm-sign)
NODE_PROGRAMS := $(filter-out bin/aasm-run %/aasm-git %/aasm-systemd %-sandlock %/aasm-relay %/aasm-guest,$(PROGRAMS))
NODE_LOADER := $(BUILD)/obj/load
$(NODE_LOADER): private PIE = $(STATIC)
$(NODE_LOADER): $(call objects,oci/kubernetes/load/main.c base/os/install.c $(BASE)) $(LINK_INPUTS)
	$(LINK) -o $@ $(filter %.o,$^)
CERTIFICATES := /etc/ssl/certs/ca-certificates.crt
image: $(BUILD)/aasm-image.tar
$(BUILD)/aasm-image.tar: $(addprefix scripts/,make-image copy-libraries make-node-tree link-duplicates) $(NODE_LOADER) \
		$(wildcard $(CERTIFICATES)) $(addprefix $(BUILD)/,$(IMAGE_PROGRAMS) $(NODE_PROGRAMS))
	@rm -rf $(BUILD)/image $@
	@$(call require_static,$(BUILD),$(filter-out $(DYNAMIC_PROGRAMS) %.so,$(IMAGE_PROGRAMS) $(NODE_PROGRAMS)))
	$(foreach program,$(IMAGE_PROGRAMS),install -D -s $(BUILD)/$(program) $(BUILD)/image/$(program) &&) true
	scripts/copy-libraries $(BUILD)/image $(addprefix $(BUILD)/,$(filter $(DYNAMIC_PROGRAMS),$(IMAGE_PROGRAMS)))
	scripts/make-node-tree $(BUILD) $(BUILD)/image/node $(NODE_LOADER) $(NODE_PROGRAMS)
	scripts/link-duplicates $(BUILD)/image
	install -D -m 644 -t $(BUILD)/image/etc/ssl/certs $(CERTIFICATES)
	scripts/make-image $(BUILD)/image $@ $(IMAGE)

# An install as both packages hold it, with the SBOM and the notices.
install-packaged: all
	@$(call require_static,$(BUILD),$(WANTED_STATIC))
	$(MAKE) -o all install
	scripts/describe-parts $(BUILD) $(VERSION) "$(DESTDIR)$(PREFIX)/share/doc/aasm" $(EXECUTABLES)

deb: all
	REVISION=$(REVISION) scripts/make-deb $(BUILD) $(VERSION) Makefile LICENSE $(wildcard *.md) $(SOURCE_FOLDERS) docs mk packaging scripts

DIST = aasm-$(VERSION)-$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
dist: all
	@rm -rf $(BUILD)/dist $(BUILD)/aasm-*.tar.gz
	$(MAKE) -o all install-packaged PREFIX=/usr/local DESTDIR=$(BUILD)/dist
	strip $(addprefix $(BUILD)/dist/usr/local/,$(PROGRAMS))
	tar -C $(BUILD)/dist/usr --sort=name --owner=0 --group=0 --transform='s|^local|$(DIST)|S' -czf $(BUILD)/$(DIST).tar.gz local
