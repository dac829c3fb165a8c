#include "report/profile/advice.h"

static const struct advice gaps[] = {
    [GAP_NO_SYMBOL] = {"no-symbol", "no symbol covers the address",
                       "install its debug symbols, or do not strip it"},
    [GAP_UNMAPPED] = {"unmapped", "the recording has no mapping for the address",
                      "if records were lost, use a larger -m"},
    [GAP_FILE_MISSING] = {"file-missing", "the file is missing or is no readable ELF file",
                          "say where the machine's files are with --sysroot"},
    [GAP_FILE_CHANGED] = {"file-changed", "the file is now another build",
                          "record again, or put the old build under a --sysroot"},
    [GAP_FILE_UNVERIFIED] = {"file-unverified",
                             "it was recorded on another machine, without a build id",
                             "name that machine's files with --sysroot, or / for this one's"},
    [GAP_KERNEL_HIDDEN] = {"kernel-hidden", "that kernel's symbols are hidden or not here",
                           "record with perfloom as root, or set kernel.kptr_restrict=0"},
    [GAP_GUEST] = {"guest", "the sample is from a guest or the hypervisor",
                   "record inside the guest"},
    [GAP_WAIT_UNSEEN] = {"wait-unseen",
                         "these waits ended before their stacks could be read, or perfloom may not "
                         "trace the process",
                         "record on a less busy machine, or as root"},
    [GAP_JIT_SILENT] = {"jit-silent", "the JIT wrote no jitdump and no perf map",
                        "turn that on, or record an LLVM JIT with --gdb-jit"},
    [GAP_JIT_FILE_MISSING] = {"jit-file-missing", "the JIT's dump is gone or unreadable",
                              "name its folder with --jit-dir, or record with perfloom"},
    [GAP_JIT_UNDESCRIBED] = {"jit-undescribed", "the JIT did not describe this code",
                             "'perfloom doctor -i FILE' looks for the reason"},
    [GAP_JIT_AMBIGUOUS] = {"jit-ambiguous",
                           "several functions had the address, and no times tell them apart",
                           "use a jitdump, and record with perfloom or 'perf record -k 1'"},
    [GAP_JIT_OVERWRITTEN] = {"jit-overwritten",
                             "the process created its jitdump a second time, over the first",
                             "record with perfloom, which keeps both"},
    [GAP_JIT_REPLACED] = {"jit-replaced",
                          "the perf map lists the code of another moment, and this was replaced",
                          "have the JIT describe each function before it runs"},
    [GAP_JIT_OTHER_TIME] = {"jit-other-time", "the JIT's file lists the code of another moment",
                            "have the JIT describe each function before it runs"},
    [GAP_JIT_LAGGING] = {"jit-lagging", "the JIT had not written out the end of its dump",
                         "let it exit normally, or record with perfloom as its parent or as root"},
    [GAP_PRECOMPILED] = {"precompiled", "the runtime did not describe this precompiled code",
                         "have it compile the code itself"},
    [GAP_CALLER_LOST] = {"caller-lost",
                         "code that was entered in the middle of a loop hides its caller",
                         "turn on-stack replacement off"},
    [GAP_INTERPRETED] = {"interpreted", "the interpreter's frame stands for any function",
                         "have the runtime compile it"},
};

static const struct advice stack_ends[STACK_END_COUNT] = {
    [STACK_COPY_TOO_SHORT] = {"copy-short", "are deeper than their copy",
                              "record with a larger --call-graph dwarf,SIZE"},
    [STACK_TOO_DEEP_TO_COPY] = {"too-deep-to-copy", "are deeper than the largest copy, 64 KB",
                                "only frame pointers and --call-graph fp reach further"},
    [STACK_PAGE_ABSENT] = {"page-absent",
                           "were copied only up to a page that was untouched or swapped out",
                           "frame pointers and -g get past it"},
    [STACK_NO_RULE] = {"no-unwind-info", "end in code without usable unwind information",
                       "build it with unwind tables or with frame pointers"},
    [STACK_NO_RULE_IN_JIT] = {"no-unwind-info-in-jit",
                              "end in code without usable unwind information, made by a JIT",
                              "have it write unwind records or keep the frame pointer"},
    [STACK_CUT_AT_DEPTH] = {"cut-at-depth",
                            "were cut at the kernel's greatest depth, so outer callers are missing",
                            "raise it with 'sysctl kernel.perf_event_max_stack=1024'"},
    [STACK_BROKEN_IN_BINARY] = {"broken-in-binary",
                                "end early or in garbage, in a binary that keeps no frame pointer",
                                "record with --call-graph dwarf, or build it with "
                                "-fno-omit-frame-pointer"},
    [STACK_BROKEN_IN_JIT] =
        {"broken-in-jit", "end early or in garbage, at JIT code without a frame pointer",
         "have the JIT keep it, or write unwind records for --call-graph dwarf"},
};

struct error *advice_look_at(struct machine *machine, const struct space *space,
                             struct advised_process *process)
{
    *process = (struct advised_process){.runtime = space->runtime};
    for (; process->runtime && space; space = space->forked_from) {
        const jit_source_vec *sources;
        TRY(jit_sources_of(&machine->jit_sources, space->pid, &sources));
        vec_for_each (source, sources)
            process->files |= (*source)->is_map ? RUNTIME_MAP : RUNTIME_DUMP;
    }
    return NULL;
}

struct advice advice_on_gap(enum name_gap gap, struct advised_process process)
{
    const struct runtime *runtime = process.runtime;
    struct advice advice = gaps[gap];
    bool is_partly_described = gap >= GAP_JIT_UNDESCRIBED && gap != GAP_JIT_OVERWRITTEN;
    if (!runtime)
        return advice;
    if (gap == GAP_JIT_SILENT || (gap == GAP_PRECOMPILED && !process.files))
        advice.remedy = runtime->for_names;
    else if (gap == GAP_CALLER_LOST || gap == GAP_INTERPRETED)
        advice.remedy = runtime->for_callers;
    else if (gap == GAP_PRECOMPILED)
        advice.remedy = runtime->for_precompiled;
    else if (is_partly_described && runtime->for_rest && !(process.files & runtime->rest_is_in))
        advice.remedy = runtime->for_rest;
    return advice;
}

struct advice advice_on_stack(enum stack_end end, const struct runtime *runtime)
{
    struct advice advice = stack_ends[end];
    bool is_in_jit = end == STACK_BROKEN_IN_JIT || end == STACK_NO_RULE_IN_JIT;
    if (!runtime || (!is_in_jit && end != STACK_BROKEN_IN_BINARY))
        return advice;
    if (is_in_jit || runtime->prefers_dwarf || runtime->frames == FRAMES_NONE)
        advice.remedy = runtime->for_stacks;
    else
        advice.remedy = "build it with -fno-omit-frame-pointer";
    return advice;
}

bool advice_is_switched_off(struct advised_process process, bool has_stacks)
{
    return process.runtime && process.runtime->interprets_by_default &&
           (!process.files || (process.runtime->names_are_callers && !has_stacks));
}
