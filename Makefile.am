AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir) $(patsubst -I%,-isystem %,$(DEPS_CFLAGS))
AM_CFLAGS = -std=gnu11 $(WARNINGS)

bin_PROGRAMS = heapsnap
noinst_LIBRARIES = libheapsnap.a

heapsnap_LDADD = libheapsnap.a $(DEPS_LIBS)
heapsnap_SOURCES = \
	src/cli/census.c \
	src/cli/census_print.c \
	src/cli/command.c \
	src/cli/destination.c \
	src/cli/doctor.c \
	src/cli/family.c \
	src/cli/family_summary.c \
	src/cli/frames.c \
	src/cli/gcore.c \
	src/cli/input.c \
	src/cli/leaks.c \
	src/cli/leaks_print.c \
	src/cli/main.c \
	src/cli/member.c \
	src/cli/message.c \
	src/cli/output.c \
	src/cli/record.c \
	src/cli/record_options.c \
	src/cli/render.c \
	src/cli/report.c \
	src/cli/report_core.c \
	src/cli/signals.c \
	src/cli/strings.c \
	src/cli/strings_print.c \
	src/cli/summary.c \
	src/cli/summary_cpu.c \
	src/cli/threads.c \
	src/cli/top.c

libheapsnap_a_SOURCES = \
	src/base/alloc.c \
	src/base/csv.c \
	src/base/error.c \
	src/base/file.c \
	src/base/gzip.c \
	src/base/infile.c \
	src/base/intern.c \
	src/base/intmap.c \
	src/base/json.c \
	src/base/outfile.c \
	src/base/parallel.c \
	src/base/range.c \
	src/base/sink.c \
	src/base/spool.c \
	src/base/text.c \
	src/base/units.c \
	src/base/unpack.c \
	src/base/vec.c \
	src/format/callgrind.c \
	src/format/csv.c \
	src/format/dot.c \
	src/format/folded.c \
	src/format/folder.c \
	src/format/format.c \
	src/format/html.c \
	src/format/json.c \
	src/format/load.c \
	src/format/pprof.c \
	src/format/read_cpu.c \
	src/format/read_heap_text.c \
	src/format/read_pprof.c \
	src/format/reader.c \
	src/format/report.c \
	src/format/sheet.c \
	src/format/source.c \
	src/format/store.c \
	src/format/text.c \
	src/gate/code.c \
	src/gate/gate.c \
	src/gate/place.c \
	src/gate/region.c \
	src/golang/buckets.c \
	src/golang/coreheap.c \
	src/golang/goroutine.c \
	src/golang/runtime.c \
	src/golang/sampler.c \
	src/heap/census.c \
	src/heap/glibc_arenas.c \
	src/heap/glibc_cached.c \
	src/heap/glibc_runs.c \
	src/heap/glibc_walk.c \
	src/heap/graph.c \
	src/heap/heap.c \
	src/heap/holders.c \
	src/heap/jemalloc.c \
	src/heap/kinds.c \
	src/heap/leaks.c \
	src/heap/reach.c \
	src/heap/regions.c \
	src/heap/roots.c \
	src/heap/statics.c \
	src/image/binary.c \
	src/image/core.c \
	src/image/core_modules.c \
	src/image/core_notes.c \
	src/image/core_write.c \
	src/image/image.c \
	src/image/live.c \
	src/image/loader.c \
	src/image/locate.c \
	src/image/modules.c \
	src/image/reader.c \
	src/image/stub.c \
	src/process/exitwatch.c \
	src/process/find.c \
	src/process/hold.c \
	src/process/inject_x86_64.c \
	src/process/instant.c \
	src/process/launch_x86_64.c \
	src/process/maps.c \
	src/process/pagemap.c \
	src/process/pause.c \
	src/process/process.c \
	src/process/room.c \
	src/process/script_x86_64.c \
	src/process/seccomp.c \
	src/process/sigframe_x86_64.c \
	src/process/twin.c \
	src/profile/amount.c \
	src/profile/filter.c \
	src/profile/merge.c \
	src/profile/profile.c \
	src/profile/series.c \
	src/profile/stack.c \
	src/profile/tally.c \
	src/profile/trend.c \
	src/record/allocator.c \
	src/record/attach.c \
	src/record/calibrate_x86_64.c \
	src/record/capture.c \
	src/record/collector.c \
	src/record/engine_gate.c \
	src/record/engine_kernel.c \
	src/record/engine_probe.c \
	src/record/entrypoints.c \
	src/record/estimate.c \
	src/record/goheap.c \
	src/record/hazards.c \
	src/record/intake.c \
	src/record/ledger.c \
	src/record/notes.c \
	src/record/notes_types.c \
	src/record/overhead.c \
	src/record/pacer.c \
	src/record/perfevent.c \
	src/record/recorder.c \
	src/record/result.c \
	src/record/snapshot.c \
	src/record/spans.c \
	src/record/traces.c \
	src/record/type.c \
	src/record/uprobe.c \
	src/record/verdicts.c \
	src/strings/classify.c \
	src/strings/classify_x86_64.c \
	src/strings/counter.c \
	src/strings/fold.c \
	src/strings/scan.c \
	src/strings/strings.c \
	src/strings/window.c \
	src/symbol/cfi.c \
	src/symbol/debugfile.c \
	src/symbol/demangle.c \
	src/symbol/gorules.c \
	src/symbol/lines.c \
	src/symbol/locations.c \
	src/symbol/namer.c \
	src/symbol/names.c \
	src/symbol/pclntab.c \
	src/symbol/pclntab_layout.c \
	src/symbol/perfmap.c \
	src/symbol/symtab.c \
	src/symbol/unwind.c \
	src/threads/goroutines.c \
	src/threads/threads.c \
	src/x86/decode.c \
	src/x86/flow.c \
	src/x86/patch.c \
	src/x86/syscall.c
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

# Tests. Each file in tests/unit is a program.

unit_programs = $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/tests/unit/*.c))

tests/unit/%: tests/unit/%.c $(wildcard $(srcdir)/tests/unit/*.h) libheapsnap.a generated/gate.bin
	@$(MKDIR_P) $(@D)
	$(AM_V_CCLD)$(COMPILE) $(LDFLAGS) $< -o $@ libheapsnap.a $(DEPS_LIBS) $(LIBS) -lcmocka -pthread

unit-programs: $(unit_programs)

check-local: unit-programs
	$(srcdir)/tests/run .

torture: all
	KILLS=200 SEED=$${SEED:-$$(date +%s)} $(srcdir)/tests/run . $(srcdir)/tests/cli/kills.bats

bench: all
	$(srcdir)/bench/run . $(BENCH)

lint: $(BUILT_SOURCES)
	$(srcdir)/contrib/lint $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) \
		-idirafter /usr/include/$(MULTIARCH)

.PHONY: unit-programs torture bench lint

clean-local:
	rm -rf generated $(unit_programs)

dist_doc_DATA = README.md LICENSE
EXTRA_DIST = .clang-format .clang-tidy bench bpf contrib doc src tests web \
	eslint.config.js package.json package-lock.json tsconfig.json

# A build inside the source tree leaves its objects among the sources.
dist-hook:
	find $(distdir) \( -name '*.o' -o -name .deps -o -name .dirstamp \) -prune -exec rm -rf {} +
	rm -f $(addprefix $(distdir)/,$(unit_programs))
