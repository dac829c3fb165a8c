#include "unwind.h"

#include "eh_frame.h"

enum {
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_DEF_CFA = 0x0c,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_ADVANCE_LOC = 0x40, /* these three hold a small operand in their low bits */
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    SMALL_OPERANDS = 0x40,
    DATA_FACTOR = -4,
};

/* The factors are 1 and DATA_FACTOR; then comes the register of the return address. */
#if defined(__x86_64__)
#define HAVE_STEPS true
static const unsigned char step_factors[] = {1, 0x7c, 16};
static const unsigned char after_call[] = {CFA_DEF_CFA, 7, 8, CFA_OFFSET | 16, 2};
#elif defined(__aarch64__)
#define HAVE_STEPS true
static const unsigned char step_factors[] = {1, 0x7c, 30};
static const unsigned char after_call[] = {CFA_DEF_CFA, 31, 0};
#else
#define HAVE_STEPS false
static const unsigned char step_factors[] = {0}, after_call[] = {0};
#endif

struct unwind_builder {
    struct sink *sink;
    const struct perfloom_jit_function *function;
    uint64_t start, cie; /* positions in the sink */
    uint64_t fde_count;
};

static void put_uleb(struct sink *sink, uint32_t value)
{
    for (; value >= 0x80; value >>= 7)
        sink_u8(sink, (uint8_t)(value | 0x80));
    sink_u8(sink, (uint8_t)value);
}

static void put_sleb(struct sink *sink, int32_t value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        sink_u8(sink, (uint8_t)(value | 0x80));
    sink_u8(sink, (uint8_t)(value & 0x7f));
}

/* Zeros are DW_CFA_nop. */
static void end_entry(struct sink *sink, uint64_t entry)
{
    sink_pad(sink, entry, 4);
    sink_patch_u32(sink, entry, (uint32_t)(sink->size - entry - 4));
}

static void put_cie(struct unwind_builder *builder, const struct cie *cie)
{
    struct sink *sink = builder->sink;
    builder->cie = sink->size;
    sink_u64(sink, 0); /* the length and the id */
    sink_u8(sink, cie->version);
    sink_text(sink, cie->is_signal_frame ? "zRS" : "zR");
    sink_bytes(sink, cie->factors.next, source_left(&cie->factors));
    sink_u8(sink, 1);
    sink_u8(sink, EH_PCREL | EH_SDATA4);
    sink_bytes(sink, cie->instructions.next, source_left(&cie->instructions));
    end_entry(sink, builder->cie);
}

/* `offset` is counted from the function's start. Returns the entry's position. */
static uint64_t begin_fde(struct unwind_builder *builder, uint64_t offset, uint64_t size)
{
    struct sink *sink = builder->sink;
    uint64_t entry = sink->size;
    sink_u32(sink, 0);
    sink_u32(sink, (uint32_t)(sink->size - builder->cie));
    uint64_t here = round_up(builder->function->code_size, 8) + (sink->size - builder->start);
    sink_u32(sink, (uint32_t)(offset - here));
    sink_u32(sink, (uint32_t)size);
    sink_u8(sink, 0); /* no augmentation data */
    builder->fde_count++;
    return entry;
}

/* ---- From steps ---- */

static void put_advance(struct sink *sink, uint32_t distance)
{
    if (distance >= SMALL_OPERANDS) {
        sink_u8(sink, CFA_ADVANCE_LOC4);
        sink_u32(sink, distance);
    } else if (distance) {
        sink_u8(sink, (uint8_t)(CFA_ADVANCE_LOC | distance));
    }
}

static const char *put_step(struct sink *sink, const struct perfloom_jit_step *step)
{
    bool is_small = step->reg < SMALL_OPERANDS;
    switch (step->kind) {
    case PERFLOOM_JIT_FRAME_AT:
        sink_u8(sink, CFA_DEF_CFA);
        put_uleb(sink, step->reg);
        put_uleb(sink, (uint32_t)step->value);
        return step->value < 0 ? "a step puts the frame address below its register" : NULL;
    case PERFLOOM_JIT_SAVED_AT:
        if (is_small && step->value <= 0) {
            sink_u8(sink, (uint8_t)(CFA_OFFSET | step->reg));
            put_uleb(sink, (uint32_t)(step->value / DATA_FACTOR));
        } else {
            sink_u8(sink, CFA_OFFSET_EXTENDED_SF);
            put_uleb(sink, step->reg);
            put_sleb(sink, step->value / DATA_FACTOR);
        }
        return step->value % DATA_FACTOR ? "a step saves a register at no multiple of 4" : NULL;
    case PERFLOOM_JIT_RESTORED:
        sink_u8(sink, is_small ? (uint8_t)(CFA_RESTORE | step->reg) : CFA_RESTORE_EXTENDED);
        if (!is_small)
            put_uleb(sink, step->reg);
        return NULL;
    default:
        return "a step is of an unknown kind";
    }
}

static const char *build_from_steps(struct unwind_builder *builder)
{
    const struct perfloom_jit_function *function = builder->function;
    if (!HAVE_STEPS)
        return "steps work only on x86-64 and AArch64; give an .eh_frame";
    put_cie(builder, &(struct cie){.version = 1,
                                   .factors = source_over(step_factors, sizeof step_factors),
                                   .instructions = source_over(after_call, sizeof after_call)});
    uint64_t entry = begin_fde(builder, 0, function->code_size);
    uint32_t offset = 0;
    for (size_t i = 0; i < function->step_count; i++) {
        const struct perfloom_jit_step *step = &function->steps[i];
        if (step->offset < offset || step->offset > function->code_size)
            return "its steps are not in ascending order of offset, or one lies past the code";
        put_advance(builder->sink, step->offset - offset);
        offset = step->offset;
        const char *fault = put_step(builder->sink, step);
        if (fault)
            return fault;
    }
    end_entry(builder->sink, entry);
    return NULL;
}

/* ---- From the host's .eh_frame ---- */

static bool covers(const struct fde *fde, const struct perfloom_jit_function *function)
{
    return fde->size && fde->size < INT32_MAX / 4 &&
           (fde->address - function->address < function->code_size ||
            function->address - fde->address < fde->size);
}

static const char *build_from_eh_frame(struct unwind_builder *builder)
{
    const struct perfloom_jit_function *function = builder->function;
    struct eh_frame_reader reader =
        plj_eh_frame_start(function->eh_frame, function->eh_frame_size, function->eh_frame_address);
    const unsigned char *copied_cie = NULL;
    struct fde fde;
    while (plj_eh_frame_next(&reader, &fde)) {
        if (!covers(&fde, function))
            continue;
        if (reader.cie.start != copied_cie)
            put_cie(builder, &reader.cie);
        copied_cie = reader.cie.start;
        uint64_t entry = begin_fde(builder, fde.address - function->address, fde.size);
        sink_bytes(builder->sink, fde.instructions.next, source_left(&fde.instructions));
        end_entry(builder->sink, entry);
    }
    if (reader.rest.failed)
        return "its .eh_frame is malformed, or has pointers that are not absolute or pc-relative";
    return copied_cie ? NULL : "no entry of its .eh_frame covers its code; check eh_frame_address";
}

/* ---- Both ---- */

static const char *build(struct unwind_builder *builder)
{
    const char *fault =
        builder->function->step_count ? build_from_steps(builder) : build_from_eh_frame(builder);
    sink_u32(builder->sink, 0);
    return fault;
}

const char *plj_unwind_measure(const struct perfloom_jit_function *function,
                               struct unwind_size *size)
{
    *size = (struct unwind_size){0};
    if (!function->step_count && !function->eh_frame_size)
        return NULL;
    if (function->step_count && function->eh_frame_size)
        return "it has both steps and an .eh_frame";
    struct sink sink = {0};
    struct unwind_builder builder = {.sink = &sink, .function = function};
    const char *fault = build(&builder);
    if (fault)
        return fault;
    uint64_t padding = round_up(function->code_size, 8) - function->code_size;
    *size = (struct unwind_size){sink.size, builder.fde_count,
                                 padding + sink.size + unwind_header_size(builder.fde_count)};
    return NULL;
}

void plj_unwind_put_eh_frame(struct sink *sink, const struct perfloom_jit_function *function)
{
    build(&(struct unwind_builder){.sink = sink, .function = function, .start = sink->size});
}

static int compare_rows(const void *a, const void *b)
{
    int32_t left, right;
    memcpy(&left, a, sizeof left);
    memcpy(&right, b, sizeof right);
    return (left > right) - (left < right);
}

void plj_unwind_put_header(struct sink *sink, uint32_t size, uint32_t fde_count)
{
    const unsigned char encodings[] = {1, EH_PCREL | EH_SDATA4, EH_UDATA4, EH_DATAREL | EH_SDATA4};
    const unsigned char *eh_frame = sink->memory + sink->size - size;
    sink_bytes(sink, encodings, sizeof encodings);
    sink_u32(sink, 0 - (size + 4));
    sink_u32(sink, fde_count);
    unsigned char *table = sink->memory + sink->size;
    for (uint32_t entry = 0, length; entry < size; entry += 4 + length) {
        struct source source = source_over(eh_frame + entry, size - entry);
        length = source_u32(&source);
        if (!length || !source_u32(&source))
            continue;
        /* Both are counted from the header. */
        sink_u32(sink, source_u32(&source) + entry + 8 - size);
        sink_u32(sink, entry - size);
    }
    if (fde_count > 1)
        qsort(table, fde_count, 8, compare_rows);
}
