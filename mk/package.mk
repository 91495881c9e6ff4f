# Installing, and the packages.
IN_IMAGE := bin/aasm bin/aasm-run bin/aa-proxy libexec/aasm/aasm-launch libexec/aasm/libaasm-shim.so
STATIC_HELPERS := $(addprefix $(BUILD)/static/,aa-proxy-tls aasm-jq aasm-systemd)
LIBRARIES := $(BUILD)/libraries

refuse_dynamic = for program in $(1); do headers=$$(readelf -lW $$program) || exit 1; case $$headers in *INTERP*) \
	echo "$$program is linked dynamically; build with STATIC unset" >&2; exit 1;; esac; done

# For the tarball and the image, which can count on no library.
$(STATIC_HELPERS): private PIE = $(or $(STATIC),$(error the tarball and the image are static; leave STATIC unset))
$(BUILD)/static/aa-proxy-tls: $(call objects,$(PROXY_TLS) $(PROXY))
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(PROXY_LIBS) $$(pkg-config --static --libs-only-l openssl) \
		$(call unreachable,$(NAME_SERVICES) gethostbyname dlopen)

# What OLDER_SOURCES let in does not outlast it.
$(LIBRARIES)/installed: always | $(FIRST)
	@$(call record,"$$(dpkg-query -W libonig5 libjq-dev libsystemd-dev) $(OLDER_SOURCES)")

$(LIBRARIES)/jq.o $(LIBRARIES)/systemd.o &: scripts/build-libraries $(LIBRARIES)/installed
	@rm -f $(LIBRARIES)/*.o $(BUILD)/static/aasm-jq $(BUILD)/static/aasm-systemd $(BUILD)/aasm-*.tar.gz
	$< $(LIBRARIES)

# That jq may be newer than the system's headers.
$(LIBRARIES)/aasm_jq.o: runner/cli/aasm_jq.c $(BUILD)/obj/runner/cli/aasm_jq.o $(LIBRARIES)/jq.o
	$(COMPILE) -isystem $(LIBRARIES)/include -c -o $@ $<

$(BUILD)/static/aasm-jq: $(LIBRARIES)/aasm_jq.o $(LIBRARIES)/jq.o $(call objects,$(JQ))
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lm

$(BUILD)/static/aasm-systemd: $(call objects,$(SYSTEMD)) $(LIBRARIES)/systemd.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -lcap -lm $(call unreachable,$(NAME_SERVICES) $(USER_SERVICES) dlopen)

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
