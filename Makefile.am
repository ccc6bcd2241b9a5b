AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir) $(patsubst -I%,-isystem %,$(DEPS_CFLAGS))
AM_CFLAGS = -std=gnu11 $(WARNINGS)

bin_PROGRAMS = heapsnap
noinst_LIBRARIES = libheapsnap.a

heapsnap_LDADD = libheapsnap.a $(DEPS_LIBS)
include src/sources.am
include src/serve/serve.am
nodist_libheapsnap_a_SOURCES = generated/pprof.pb-c.c

if HAVE_CAIRO
libheapsnap_a_SOURCES += src/format/picture.c src/format/picture_flame.c src/format/picture_trend.c
endif
if HAVE_XLSXWRITER
libheapsnap_a_SOURCES += src/format/xlsx.c
endif
if HAVE_NCURSES
heapsnap_SOURCES += src/cli/top_screen.c src/cli/top_table.c
endif

# What is generated, and embedded in the program.

BUILT_SOURCES = generated/pprof.pb-c.c generated/record.bpf.o generated/gate.bin

generated/pprof.pb-c.c: src/format/pprof.proto
	@$(MKDIR_P) generated
	$(AM_V_GEN)$(PROTOC) --proto_path=$(<D) --c_out=generated $<

bpf_includes = $(wildcard $(srcdir)/bpf/*.h)
bpf_flags = -target bpf -mcpu=v2 -O2 -g -std=gnu11 -Wall -Wextra $(filter -Werror,$(WARNINGS)) \
	-idirafter /usr/include/$(MULTIARCH) $(filter -I%,$(DEPS_CFLAGS))

generated/record.bpf.o: bpf/record.bpf.c $(bpf_includes)
	@$(MKDIR_P) generated
	$(AM_V_GEN)$(CLANG) $(bpf_flags) -c $< -o $@

# The gate runs inside other programs, so CFLAGS do not apply: it must need no library, no
# relocation and no vector register.
gate_inputs = \
	src/gate/target/stubs_x86_64.S \
	src/gate/target/runtime_x86_64.c \
	src/gate/target/table.c
gate_flags = -O2 -std=gnu11 $(WARNINGS) -I$(srcdir)/src -I$(srcdir) -fpie -ffreestanding \
	-mgeneral-regs-only -fno-omit-frame-pointer -fno-stack-protector -fno-jump-tables \
	-fno-asynchronous-unwind-tables -fcf-protection=none -nostdlib -static -Wl,--build-id=none

generated/gate.bin: src/gate/target/gate.lds $(gate_inputs) src/gate/target/table.h \
		src/gate/layout.h $(bpf_includes)
	@$(MKDIR_P) generated
	$(AM_V_GEN)$(CC) $(gate_flags) -Wl,-T,$< $(filter %.S %.c,$^) -o generated/gate.elf
	$(AM_V_at)$(OBJCOPY) -O binary -j .text generated/gate.elf $@

# The page's modules are joined into one script, so their imports and exports go.
page_scripts = $(addprefix $(srcdir)/web/,$(addsuffix .js,dom amounts data state sums flame \
	functions stacks chart main))

generated/page.html: web/page.html web/page.css $(page_scripts)
	@$(MKDIR_P) generated
	$(AM_V_GEN)sed -e '/^import /d' -e 's/^export //' $(page_scripts) >generated/page.js
	$(AM_V_at)sed -e '/^<style>$$/r $(srcdir)/web/page.css' \
		-e '/^<script type="module">$$/r generated/page.js' $< >$@

src/format/html.$(OBJEXT): generated/page.html
src/gate/code.$(OBJEXT): generated/gate.bin
src/record/collector.$(OBJEXT): generated/record.bpf.o

include tests/tests.am
include tests/fuzz/fuzz.am

bench: all
	$(srcdir)/bench/run . $(BENCH)

lint: $(BUILT_SOURCES)
	$(srcdir)/contrib/lint $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) \
		-idirafter /usr/include/$(MULTIARCH)

.PHONY: bench lint

clean-local:
	rm -rf generated $(unit_programs)

dist_doc_DATA = README.md LICENSE
EXTRA_DIST = .clang-format .clang-tidy bench bpf contrib doc src tests web \
	eslint.config.js package.json package-lock.json tsconfig.json

# A build inside the source tree leaves its objects among the sources.
dist-hook:
	find $(distdir) \( -name '*.o' -o -name .deps -o -name .dirstamp \) -prune -exec rm -rf {} +
	rm -f $(addprefix $(distdir)/,$(unit_programs))
