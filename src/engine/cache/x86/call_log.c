#include "engine/cache/x86/call_log.h"

#include <errno.h>

/* Where things are in the code below. */
struct call_routine_places {
    u32 saved, has_flags, called, noted, logged, popped, back, declined, leaving, size;
    u32 rules, lifeline, leave; /* the ends of distances that have yet to be filled in */
};

extern const u8 call_routine_code[] __attribute__((visibility("hidden")));
extern const struct call_routine_places call_routine_places __attribute__((visibility("hidden")));

#define DEFINE_RULE(name) DEFINE(rule_##name, offsetof(struct logged_call_rule, name))
#define DEFINE_ENTRY(name) DEFINE(entry_##name, offsetof(struct logged_call, name))

static ALWAYS_INLINE void define_names(void)
{
    DEFINE_COMMON_SLOTS();
    DEFINE_SLOT(rsp);
    DEFINE_SLOT(spare);
    DEFINE_SLOT(clock_end);
    DEFINE_SLOT(after_call);
    DEFINE_SLOT(result);
    DEFINE_SLOT(calls_used);
    DEFINE_SLOT(calls_size);
    DEFINE_SLOT(has_called);
    DEFINE_SLOT(replays);
    DEFINE_RULE(commands);
    DEFINE_RULE(buffer);
    DEFINE_RULE(capacity);
    DEFINE_RULE(unused);
    DEFINE_RULE(unused_bits);
    DEFINE_RULE(size);
    DEFINE_RULE(needs);
    DEFINE_RULE(is_forgotten);
    DEFINE_ENTRY(check);
    DEFINE_ENTRY(size);
    DEFINE_ENTRY(result);
    DEFINE_ENTRY(address);
    DEFINE(header, sizeof(struct logged_call));
    DEFINE(entries, SLOT(log) + CALL_LOG_AT);
    DEFINE(descriptors, SLOT(log) + CALL_LOG_DESCRIPTORS_AT);
    DEFINE(flags, SLOT(log) + CALL_LOG_FLAGS_AT);
    DEFINE(log_size, CALL_LOG_SIZE);
    DEFINE(numbers, LOGGED_CALL_NUMBERS);
    DEFINE(descriptor_count, LOGGED_DESCRIPTORS);
    DEFINE(call_question, QUESTION_CALL);
    DEFINE(interrupted, EINTR);
    DEFINE(faulted, EFAULT);
    _Static_assert(sizeof(struct logged_call_rule) == 16, "the routine shifts by 4");
}

/* It comes with the call's address in r10. It is data to perfloom, which copies it. */
__attribute__((used)) static void define_code(void)
{
    define_names();
    __asm__(
        ".pushsection .rodata\n"
        "call_routine_code:\n"
        "   mov %r10, %gs:.Ltarget; mov %r11, %gs:.Lposition\n"
        "   .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, rsp; mov %\\r, %gs:.L\\r; .endr\n"
        ".Lsaved: mov %gs:.Lself, %rsp; lea .Lflags + 8(%rsp), %rsp; pushfq\n"
        ".Lhas_flags: cld; test %r11, %r11; jz .Ldecline\n"
        "   mov %gs:.Lclock_end, %rcx; sub %r11, %rcx; xor %r11d, %r11d; crc32q %rcx, %r11\n"
        "   .irp r, r10, rax, rbx, rdx, rsi, rdi, rbp, r8, r9, r12, r13, r14, r15\n"
        "   crc32q %\\r, %r11\n"
        "   .endr\n"
        "   .irp r, rcx, r10, r11, rsp; crc32q %gs:.L\\r, %r11; .endr\n"
        "   mov %gs:.Lcalls_used, %r10; cmpl $0, %gs:.Lreplays; je .Lrecord\n"

        "   cmp %gs:.Lcalls_size, %r10; jae .Ldecline\n"
        "   mov %gs:.Lself, %rsi; lea .Lentries(%rsi,%r10), %rsi\n"
        "   cmp .Lentry_check(%rsi), %r11d; jne .Ldecline\n"
        "   mov .Lentry_result(%rsi), %rax; mov %rax, %gs:.Lresult\n"
        "   mov .Lentry_address(%rsi), %rdi; mov .Lentry_size(%rsi), %ecx; add $.Lheader, %rsi\n"
        "   jmp .Lcopy\n"

        ".Lrecord: mov %r11d, %gs:.Lentries + .Lentry_check(%r10)\n"
        "   mov 0(%rip), %ecx\n"
        ".Llifeline: shl $2, %ecx; jz .Ldecline\n"
        "   cmp $.Lnumbers, %rax; jae .Ldecline\n"
        "   lea 0(%rip), %r11\n"
        ".Lrules: mov %eax, %ecx; shl $4, %ecx; add %rcx, %r11; mov %r11, %gs:.Lspare\n"
        "   mov .Lrule_commands(%r11), %rcx; bt %rsi, %rcx; jnc .Ldecline\n"
        "   movzbl .Lrule_unused(%r11), %ecx; jrcxz 1f; mov %gs:-8(,%rcx,8), %r10\n"
        "   movzbl .Lrule_unused_bits(%r11), %ecx; jrcxz 2f; shl $8, %ecx; and %ecx, %r10d\n"
        "2: test %r10, %r10; jnz .Ldecline; mov %gs:.Lcalls_used, %r10\n"
        "1: movzbl .Lrule_capacity(%r11), %ecx; jrcxz 1f; mov %gs:-8(,%rcx,8), %rcx; jmp 2f\n"
        "1: movzwl .Lrule_size(%r11), %ecx\n"
        "2: cmp $.Llog_size, %rcx; ja .Ldecline\n"
        "   lea .Lheader(%rcx,%r10), %rcx; cmp $.Llog_size, %rcx; ja .Ldecline\n"
        "   mov %edi, %r10d; movzbl .Lrule_needs(%r11), %ecx; jrcxz 1f\n"
        "   cmp $.Ldescriptor_count, %r10; jae .Ldecline\n"
        "   test %cl, %gs:.Ldescriptors(%r10); jz .Ldecline\n"
        "1: cmpb $0, .Lrule_is_forgotten(%r11); je 1f; cmp $.Ldescriptor_count, %r10; jae 1f\n"
        "   movb $0, %gs:.Ldescriptors(%r10)\n"
        "1: mov %gs:.Lr10, %r10; syscall\n"
        ".Lcalled: mov %rax, %gs:.Lresult; movl $1, %gs:.Lhas_called\n"
        /* After these two, perfloom has to see what was written. */
        ".Lnoted: cmp $-.Linterrupted, %rax; je .Ldecline; cmp $-.Lfaulted, %rax; je .Ldecline\n"
        "   mov %gs:.Lspare, %r11; xor %ecx, %ecx; movzbl .Lrule_buffer(%r11), %esi\n"
        "   test %esi, %esi; jz 1f; mov %gs:-8(,%rsi,8), %rsi\n"
        "   test %rsi, %rsi; jz 1f; test %rax, %rax; js 1f\n"
        "   movzwl .Lrule_size(%r11), %ecx; movzbl .Lrule_capacity(%r11), %edx\n"
        "   test %edx, %edx; jz 1f; mov %gs:-8(,%rdx,8), %rcx\n"
        "   cmp %rax, %rcx; cmova %rax, %rcx\n"
        "1: mov %gs:.Lcalls_used, %r10; mov %gs:.Lself, %rdi; lea .Lentries(%rdi,%r10), %rdi\n"
        "   mov %ecx, .Lentry_size(%rdi); mov %rax, .Lentry_result(%rdi)\n"
        "   mov %rsi, .Lentry_address(%rdi); add $.Lheader, %rdi\n"

        ".Lcopy: lea .Lheader + 7(%r10,%rcx), %r10; and $-8, %r10; jrcxz 1f; rep movsb\n"
        "1: mov %r10, %gs:.Lcalls_used\n"
        ".Llogged: movl $0, %gs:.Lhas_called; mov (%rsp), %rax; mov %rax, %gs:.Lr11; popfq\n"
        ".Lpopped:\n"
        "   .irp r, rdx, rsi, rdi, rsp; mov %gs:.L\\r, %\\r; .endr\n"
        "   mov %gs:.Lresult, %rax; mov %gs:.Ltarget, %rcx; lea 2(%rcx), %rcx\n"
        "   mov %gs:.Lposition, %r11; lea -1(%r11), %r11; jmp *%gs:.Lafter_call\n"

        ".Lback:\n"
        ".Ldecline: movl $.Lcall_question, %gs:.Lquestion; popfq\n"
        ".Ldeclined:\n"
        "   .irp r, rax, rcx, rdx, rsi, rdi, rsp; mov %gs:.L\\r, %\\r; .endr\n"
        "   mov %gs:.Ltarget, %r10; mov %gs:.Lposition, %r11\n"
        ".Lleaving: .byte 0xe9; .long 0\n"
        ".Lleave:\n"
        ".Lsize:\n"
        ".p2align 2\n"
        "call_routine_places:\n"
        "   .irp p, saved, has_flags, called, noted, logged, popped, back, declined, leaving, "
        "size\n"
        "   .long .L\\p - call_routine_code\n"
        "   .endr\n"
        "   .irp p, rules, lifeline, leave; .long .L\\p - call_routine_code; .endr\n"
        ".popsection\n");
}

u8 call_log_argument(unsigned argument)
{
    static const u16 slots[] = {SLOT(rdi), SLOT(rsi), SLOT(rdx), SLOT(r10), SLOT(r8), SLOT(r9)};
    return argument ? (u8)(slots[argument - 1] / sizeof(u64) + 1) : 0;
}

__attribute__((target("sse4.2"))) u32 call_log_check(const struct registers *registers, u64 clock)
{
    const struct registers *r = registers;
    const u64 values[] = {clock, r->rip, r->rax, r->rbx, r->rdx, r->rsi, r->rdi, r->rbp, r->r8,
                          r->r9, r->r12, r->r13, r->r14, r->r15, r->rcx, r->r10, r->r11, r->rsp};
    u64 sum = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        sum = __builtin_ia32_crc32di(sum, values[i]);
    return (u32)sum;
}

static void fill_in(u8 *code, u32 start, u32 end, u32 place)
{
    memcpy(code + start + end - sizeof(u32), &(u32){place - (start + end)}, sizeof(u32));
}

void call_log_write_routine(struct translation *translation)
{
    const struct call_routine_places *at = &call_routine_places;
    const struct site sites[] = {
        {.place = 0, .kind = SITE_LEAVING},
        {.place = at->saved, .kind = SITE_LOGGING, .state = LOST_R11},
        {.place = at->has_flags, .kind = SITE_LOGGING, .state = LOST_R11 | SAVED_FLAGS},
        {.place = at->called, .kind = SITE_LOGGING_RESULT, .state = LOST_R11 | SAVED_FLAGS},
        {.place = at->noted, .kind = SITE_LOGGING, .state = LOST_R11 | SAVED_FLAGS},
        {.place = at->logged, .kind = SITE_LOGGED, .state = LOST_R11 | SAVED_FLAGS},
        {.place = at->popped, .kind = SITE_LOGGED, .state = LOST_R11},
        {.place = at->back, .kind = SITE_LOGGING, .state = LOST_R11 | SAVED_FLAGS},
        {.place = at->declined, .kind = SITE_LOGGING, .state = LOST_R11},
        {.place = at->leaving, .kind = SITE_LEAVING},
    };
    struct assembler *a = &translation->cold.code;
    u32 start = translation->routines.log_call = assembler_place(a);
    memcpy(a->next, call_routine_code, at->size);
    fill_in(a->start, start, at->rules, (u32)FRONT(rules));
    fill_in(a->start, start, at->lifeline, (u32)FRONT(notices.lifeline));
    fill_in(a->start, start, at->leave, translation->routines.leave);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        a->next = a->start + start + sites[i].place;
        lane_mark(&translation->cold, sites[i]);
    }
    a->next = a->start + start + at->size;
}
