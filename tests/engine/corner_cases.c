/* Every form of branch and operand that the cache treats specially, as one specimen. */
#include "specimen.h"

extern const u8 corner_cases[], corner_cases_end[];

__asm__(
    ".pushsection .rodata\n"
    ".p2align 12\n"
    ".globl corner_cases, corner_cases_end\n"
    "corner_cases:\n"
    ".Lstart:\n"
    ".set .Ldata, .Lstart + 0x10000\n"

    /* Each condition, short and near, forwards and backwards, taken and not. */
    "   .irp value, 0, 1, -1, 0x7fffffff\n"
    "   .irp cc, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g\n"
    "   mov $\\value, %eax; add $1, %eax\n"
    "   j\\cc 1f; adc %rax, %rbx\n"
    "1: {disp32} j\\cc 3f; jmp 3f\n"
    "2: lea 1(%rbx), %rbx; jmp 4f\n"
    "3: j\\cc 2b\n"
    "4:\n"
    "   .endr\n"
    "   .endr\n"

    /* The counting branches, with either size of counter. */
    "   mov $3, %ecx\n"
    "1: inc %rbx; loop 1b\n"
    "   jrcxz 1f; ud2\n"
    "1: movabs $0x100000000, %rcx; jrcxz 9f; jecxz 1f\n"
    "9: ud2\n"
    "1: movabs $0x500000002, %rcx\n"
    "1: addr32 loop 1b\n"
    "   mov $4, %ecx\n"
    "1: cmp $2, %ecx; loopne 1b\n"
    "   mov $4, %ecx\n"
    "1: cmp %ecx, %ecx; loope 1b\n"

    /* Calls and jumps through every kind of operand, and with the prefixes that occur. */
    "   call .Lleaf; .byte 0x67; call .Lleaf; .byte 0xf2; call .Lleaf\n"
    "   .byte 0x66, 0x66, 0x48; call .Lleaf\n"
    "   call 1f\n"
    "1: pop %rdx\n"
    "   .irp r, rax, rcx, rdx, rbx, rbp, rsi, r8, r11, r12, r13, r15\n"
    "   lea .Lleaf(%rip), %\\r; mov %\\r, .Ldata(%rip); call *%\\r\n"
    "   lea .Ldata(%rip), %\\r; call *(%\\r)\n"
    "   lea .Ldata-0x1000(%rip), %\\r; mov $2, %r9d; call *0xff0(%\\r,%r9,8)\n"
    "   lea 1f(%rip), %\\r; notrack jmp *%\\r; ud2\n"
    "1:\n"
    "   .endr\n"
    "   call *.Ldata(%rip)\n"
    "   push .Ldata(%rip); call *(%rsp); pop .Ldata+8(%rip)\n"
    "   mov .Ldata(%rip), %rax; mov %rax, -8(%rsp); call *-8(%rsp)\n"
    "   lea .Ldata(%rip), %rax; sub %fs:0, %rax; call *%fs:(%rax)\n"
    "   lea 1f(%rip), %rax; mov %rax, .Ldata+8(%rip); .byte 0xf2; jmp *.Ldata+8(%rip); ud2\n"
    "1: ds jne 1f\n"
    "1: cs je 1f\n"
    "1: push %rax; push %rbx; call .Lpops; call .Lrepeated\n"
    "   lea 1f(%rip), %rax; push %rax; ret; ud2\n"

    /* One indirect jump with two targets, each met again. */
    "1: mov $6, %ecx\n"
    "2: lea 3f(%rip), %rax; lea 4f(%rip), %rdx; test $1, %cl; cmovz %rdx, %rax; jmp *%rax\n"
    "3: inc %r8\n"
    "4: dec %ecx; jnz 2b\n"

    /* The red zone outlives every kind of edge. */
    "   .irp at, 8, 16, 64, 128\n"
    "   movq $\\at, -\\at(%rsp)\n"
    "   .endr\n"
    "   lea 1f(%rip), %rax; jmp *%rax\n"
    "1: jmp 1f\n"
    "1: stc; jc 1f\n"
    "1: mov -8(%rsp), %r8; mov -16(%rsp), %r9; mov -64(%rsp), %r10; mov -128(%rsp), %r11\n"

    /* RIP-relative operands beside every register that could be borrowed. */
    "   .irp r, rax, rcx, rbx, rbp, rsi, rdi, r8, r11, r14, r15\n"
    "   add %\\r, .Ldata+16(%rip); xchg %\\r, .Ldata+24(%rip); imul $77, .Ldata+16(%rip), %\\r\n"
    "   .endr\n"
    "   lea .Ldata(%rip), %eax; lea .Ldata(%rip), %si; mov %bh, .Ldata+3(%rip)\n"
    "   movl $0x11223344, .Ldata+32(%rip); movw $0x55, .Ldata+36(%rip)\n"
    "   cmpb $0x44, .Ldata+32(%rip); sete %dl; lock incq .Ldata+40(%rip)\n"
    "   .byte 0x49, 0x8b, 0x35; .long .Ldata+32 - 1f\n" /* with a REX.B that means nothing */
    "1: mov .Ldata+48(%rip), %rax; mov .Ldata+56(%rip), %rdx; lock cmpxchg16b .Ldata+48(%rip)\n"
    "   mulq .Ldata+32(%rip); mov $5, %cl; shld %cl, %rsi, .Ldata+32(%rip)\n"
    "   movdqa .Ldata+32(%rip), %xmm6; pshufd $27, .Ldata+16(%rip), %xmm7; paddd %xmm6, %xmm7\n"
    "   pextrq $1, %xmm7, .Ldata+64(%rip); crc32q .Ldata+64(%rip), %rdi\n"
    "   fildl .Ldata+32(%rip); fistpl .Ldata+72(%rip); prefetcht0 .Ldata(%rip)\n"
    "   mov %rsp, .Ldata+80(%rip); mov .Ldata+80(%rip), %rsp\n"

    /* The same in the vector encodings, where the processor has them. */
    "   mov $7, %eax; xor %ecx, %ecx; cpuid; mov %ebx, %r12d; xor %edx, %edx\n"
    "   and $0x128, %ebx; cmp $0x128, %ebx; jne 1f\n"
    "   andn .Ldata+32(%rip), %rsi, %rdi; andn .Ldata+16(%rip), %rdi, %rsi\n"
    "   mulx .Ldata+32(%rip), %r14, %r15; blsr .Ldata+32(%rip), %rsi\n"
    "   vmovdqu .Ldata+16(%rip), %ymm6; vpaddd .Ldata+32(%rip), %ymm6, %ymm7\n"
    "   vpblendvb %ymm7, .Ldata+24(%rip), %ymm6, %ymm9; vmovdqu %ymm9, .Ldata+96(%rip)\n"
    "   bt $16, %r12d; jnc 1f\n"
    "   vpbroadcastd .Ldata+32(%rip), %zmm22; vpaddd .Ldata+36(%rip){1to16}, %zmm22, %zmm7\n"
    "   vmovdqu32 %zmm7, .Ldata+128(%rip)\n"

    /* Repeats, the direction flag, a system call, and more than a fragment can hold. */
    "1: lea .Ldata(%rip), %rsi; lea .Ldata+256(%rip), %rdi; mov $9, %ecx; rep movsb\n"
    "   std; jmp 1f\n"
    "1: lodsb; cld; mov $110, %eax; syscall\n"
    "   .rept 150\n inc %r10\n .endr\n"
    "   .rept 40\n movabs $0x1122334455667788, %r9\n .endr\n"
    "   .rept 20\n jc 9f\n .endr\n"
    "9: jmp 1f\n"

    /* An instruction across two pages, and a jump into the middle of one. */
    "   .p2align 12\n"
    "   .skip 4096 - 7\n"
    "1: nop; movabs $0x0102030405060708, %r13\n"
    "   jmp 1f + 1\n"
    "1: lock incq .Ldata+40(%rip)\n"
    "   int3\n"

    ".Lleaf: lea 3(%r10), %r10; ret\n"
    ".Lpops: ret $16\n"
    ".Lrepeated: rep ret\n"
    "corner_cases_end:\n"
    ".popsection\n");

struct bytes specimen_corner_cases(void)
{
    return (struct bytes){corner_cases, (size_t)((u64)corner_cases_end - (u64)corner_cases)};
}
