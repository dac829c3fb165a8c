#include "compiler.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 200 };

/* Every value lives in a slot of the stack frame; an expression leaves its result in rax. */
struct variable {
    const char *name;
    uint32_t slot;
    const struct variable *outer;
};

struct compiler {
    struct program *program;
    struct function *function;
    const struct token *next;
    const struct variable *variables;
    uint32_t frame; /* the inlined call that is being compiled, or 0 */
    uint32_t slot_count;
    int depth;
};

static _Noreturn void fail(const struct program *program, const struct token *at, const char *what)
{
    errx(1, "%s:%u:%u: %s", program->path, at->line, at->column, what);
}

/* ---- Tokens ---- */

static bool continues(const char *token, int character)
{
    if (isalnum((unsigned char)token[0]) || token[0] == '_')
        return isalnum(character) || character == '_';
    return strcmp(token, "=") == 0 && character == '=';
}

/* The last token is empty. */
static void read_tokens(struct program *program, FILE *file)
{
    struct token *token = program->tokens;
    uint32_t line = 1, column = 1;
    bool in_comment = false;
    for (int character; (character = getc(file)) != EOF; column++) {
        in_comment = character == '#' || (in_comment && character != '\n');
        if (token->text[0] && (in_comment || !continues(token->text, character)))
            token++;
        size_t length = strlen(token->text);
        if (!length)
            *token = (struct token){.line = line, .column = column};
        if (length + 1 == sizeof token->text || token == &program->tokens[MAX_TOKENS - 2])
            fail(program, token, "the name or the program is too long");
        if (!in_comment && !isspace(character))
            token->text[length] = (char)character;
        if (character == '\n') {
            line++;
            column = 0;
        }
    }
}

static bool is(const struct token *token, const char *text)
{
    return strcmp(token->text, text) == 0;
}

static const struct token *take(struct compiler *compiler)
{
    if (is(compiler->next, ""))
        fail(compiler->program, compiler->next, "the program ends too soon");
    return compiler->next++;
}

static void expect(struct compiler *compiler, const char *text)
{
    char message[32];
    snprintf(message, sizeof message, "expected \"%s\"", text);
    if (!is(take(compiler), text))
        fail(compiler->program, compiler->next - 1, message);
}

/* ---- Machine code, and what describes it ---- */

static void emit(struct compiler *compiler, const void *bytes, size_t size)
{
    struct function *function = compiler->function;
    if (function->code_size + size > MAX_CODE)
        fail(compiler->program, function->start, "the function is too large");
    memcpy(function->code + function->code_size, bytes, size);
    function->code_size += (uint32_t)size;
}
#define EMIT(compiler, bytes) emit(compiler, bytes, sizeof(bytes) - 1)

/* An instruction that ends in 32 bits. Returns the offset after it. */
static uint32_t emit_with(struct compiler *compiler, const char *start, uint32_t operand)
{
    emit(compiler, start, strlen(start));
    emit(compiler, &operand, sizeof operand);
    return compiler->function->code_size;
}

static void patch(struct compiler *compiler, uint32_t after, uint32_t operand)
{
    memcpy(compiler->function->code + after - sizeof operand, &operand, sizeof operand);
}

static void land_jump(struct compiler *compiler, uint32_t after_jump)
{
    patch(compiler, after_jump, compiler->function->code_size - after_jump);
}

static uint32_t store(struct compiler *compiler, const char *instruction)
{
    emit_with(compiler, instruction, 8 * compiler->slot_count);
    return compiler->slot_count++;
}

static uint32_t store_result(struct compiler *compiler)
{
    return store(compiler, "\x48\x89\x84\x24"); /* mov [rsp + slot], rax */
}

static void load_result(struct compiler *compiler, uint32_t slot)
{
    emit_with(compiler, "\x48\x8b\x84\x24", 8 * slot); /* mov rax, [rsp + slot] */
}

/* The code from here on comes from `token`. */
static void mark_line(struct compiler *compiler, const struct token *token)
{
    struct function *function = compiler->function;
    if (function->line_count &&
        function->lines[function->line_count - 1].offset == function->code_size)
        function->line_count--;
    if (function->line_count == MAX_LINES)
        fail(compiler->program, function->start, "the function is too large");
    function->lines[function->line_count++] = (struct perfloom_jit_line){
        .offset = function->code_size,
        .file = compiler->program->path,
        .line = token->line,
        .column = token->column,
        .frame = compiler->frame,
    };
}

/* The instruction just emitted has changed the stack frame. */
static void mark_step(struct compiler *compiler, uint16_t kind, uint16_t reg, int32_t value)
{
    struct function *function = compiler->function;
    function->steps[function->step_count++] =
        (struct perfloom_jit_step){function->code_size, kind, reg, value};
}

/* ---- Expressions ---- */

static void compile_expression(struct compiler *compiler);

static void compile_sum(struct compiler *compiler, const struct token *sum)
{
    expect(compiler, "(");
    struct variable index = {.name = take(compiler)->text, .outer = compiler->variables};
    expect(compiler, ",");
    compile_expression(compiler);
    index.slot = store_result(compiler);
    expect(compiler, ",");
    compile_expression(compiler);
    uint32_t limit = store_result(compiler);
    expect(compiler, ",");
    EMIT(compiler, "\x31\xc0"); /* xor eax, eax */
    uint32_t total = store_result(compiler), top = compiler->function->code_size;

    mark_line(compiler, sum);
    load_result(compiler, index.slot);
    emit_with(compiler, "\x48\x3b\x84\x24", 8 * limit);  /* cmp rax, [rsp + limit] */
    uint32_t leave = emit_with(compiler, "\x0f\x8d", 0); /* jge */
    compiler->variables = &index;
    compile_expression(compiler);
    compiler->variables = index.outer;
    expect(compiler, ")");

    mark_line(compiler, sum);
    emit_with(compiler, "\x48\x01\x84\x24", 8 * total);      /* add [rsp + total], rax */
    emit_with(compiler, "\x48\xff\x84\x24", 8 * index.slot); /* inc qword [rsp + index] */
    emit_with(compiler, "\xe9", top - (compiler->function->code_size + 5)); /* jmp */
    land_jump(compiler, leave);
    load_result(compiler, total);
}

/* Compiles the callee's body again, here, and notes the call that it stands for. */
static void compile_inlined(struct compiler *compiler, const struct token *call,
                            const struct function *callee, const struct variable *arguments)
{
    struct function *function = compiler->function;
    if (function->inline_count == MAX_LINES)
        fail(compiler->program, call, "too many calls are inlined");
    function->inlines[function->inline_count++] = (struct perfloom_jit_inline){
        .name = callee->name,
        .call_file = compiler->program->path,
        .call_line = call->line,
        .call_column = call->column,
        .caller = compiler->frame,
    };
    struct compiler inside = *compiler;
    inside.next = callee->body;
    inside.variables = arguments;
    inside.frame = function->inline_count;
    compile_expression(&inside);
    compiler->slot_count = inside.slot_count;
    mark_line(compiler, call);
}

static void compile_call(struct compiler *compiler, const struct token *call)
{
    /* mov rdi, [rsp + slot], then the same for rsi and rdx */
    static const char *const loads[] = {"\x48\x8b\xbc\x24", "\x48\x8b\xb4\x24", "\x48\x8b\x94\x24"};
    struct function *callee = program_find(compiler->program, call->text);
    if (!callee)
        fail(compiler->program, call, "there is no such function");
    struct variable arguments[MAX_PARAMETERS];
    const struct variable *last = NULL;
    expect(compiler, "(");
    for (int i = 0; i < callee->parameter_count; i++) {
        if (i)
            expect(compiler, ",");
        compile_expression(compiler);
        arguments[i] = (struct variable){callee->parameters[i]->text, store_result(compiler), last};
        last = &arguments[i];
    }
    expect(compiler, ")");
    if (callee->is_inline) {
        compile_inlined(compiler, call, callee, last);
        return;
    }
    mark_line(compiler, call);
    for (int i = 0; i < callee->parameter_count; i++)
        emit_with(compiler, loads[i], 8 * arguments[i].slot);
    uint64_t entry = (uintptr_t)&callee->entry;
    EMIT(compiler, "\x48\xb8"); /* mov rax, entry */
    emit(compiler, &entry, sizeof entry);
    EMIT(compiler, "\xff\x10"); /* call [rax] */
}

static void compile_variable(struct compiler *compiler, const struct token *name)
{
    const struct variable *variable = compiler->variables;
    while (variable && !is(name, variable->name))
        variable = variable->outer;
    if (!variable)
        fail(compiler->program, name, "there is no such variable");
    load_result(compiler, variable->slot);
}

static void compile_operand(struct compiler *compiler)
{
    const struct token *token = take(compiler);
    mark_line(compiler, token);
    if (isdigit((unsigned char)token->text[0])) {
        uint64_t number = strtoull(token->text, NULL, 10);
        EMIT(compiler, "\x48\xb8"); /* mov rax, number */
        emit(compiler, &number, sizeof number);
    } else if (is(token, "(")) {
        compile_expression(compiler);
        expect(compiler, ")");
    } else if (is(token, "sum")) {
        compile_sum(compiler, token);
    } else if (is(compiler->next, "(")) {
        compile_call(compiler, token);
    } else {
        compile_variable(compiler, token);
    }
}

/* Each computes rax from rax and rcx. */
static const struct operation {
    const char *text;
    int precedence;
    const char *code;
} operations[] = {
    {"==", 1, "\x48\x39\xc8\x0f\x94\xc0\x0f\xb6\xc0"}, /* cmp; sete al; movzx eax, al */
    {"<", 1, "\x48\x39\xc8\x0f\x9c\xc0\x0f\xb6\xc0"},  /* cmp; setl al; movzx eax, al */
    {"+", 2, "\x48\x01\xc8"},
    {"-", 2, "\x48\x29\xc8"},
    {"*", 3, "\x48\x0f\xaf\xc1"},
    {"/", 3, "\x48\x99\x48\xf7\xf9"},             /* cqo; idiv rcx */
    {"%", 3, "\x48\x99\x48\xf7\xf9\x48\x89\xd0"}, /* the same; mov rax, rdx */
    {NULL, 0, NULL},
};

static void compile_operations(struct compiler *compiler, int above_precedence)
{
    compile_operand(compiler);
    for (;;) {
        const struct operation *operation = operations;
        while (operation->text && !is(compiler->next, operation->text))
            operation++;
        if (operation->precedence <= above_precedence)
            return;
        const struct token *token = take(compiler);
        uint32_t left = store_result(compiler);
        compile_operations(compiler, operation->precedence);
        mark_line(compiler, token);
        EMIT(compiler, "\x48\x89\xc1"); /* mov rcx, rax */
        load_result(compiler, left);
        emit(compiler, operation->code, strlen(operation->code));
    }
}

static void compile_if(struct compiler *compiler)
{
    expect(compiler, "if");
    compile_expression(compiler);
    uint32_t to_else = emit_with(compiler, "\x48\x85\xc0\x0f\x84", 0); /* test rax, rax; jz */
    expect(compiler, "then");
    compile_expression(compiler);
    uint32_t to_end = emit_with(compiler, "\xe9", 0); /* jmp */
    expect(compiler, "else");
    land_jump(compiler, to_else);
    compile_expression(compiler);
    land_jump(compiler, to_end);
}

static void compile_expression(struct compiler *compiler)
{
    if (++compiler->depth > MAX_DEPTH)
        fail(compiler->program, compiler->next, "this nests too deeply");
    if (is(compiler->next, "if"))
        compile_if(compiler);
    else
        compile_operations(compiler, 0);
    compiler->depth--;
}

/* ---- Functions ---- */

static void compile_body(struct compiler *compiler)
{
    /* mov [rsp + slot], rdi, then the same for rsi and rdx */
    static const char *const saves[] = {"\x48\x89\xbc\x24", "\x48\x89\xb4\x24", "\x48\x89\x94\x24"};
    const struct function *function = compiler->function;
    struct variable parameters[MAX_PARAMETERS];
    for (int i = 0; i < function->parameter_count; i++) {
        parameters[i] = (struct variable){function->parameters[i]->text, store(compiler, saves[i]),
                                          compiler->variables};
        compiler->variables = &parameters[i];
    }
    compile_expression(compiler);
    compiler->variables = NULL;
    if (!is(compiler->next, "fn") && !is(compiler->next, "inline") && !is(compiler->next, ""))
        fail(compiler->program, compiler->next, "expected the next function");
    mark_line(compiler, function->start);
}

static void compile_with_frame_pointer(struct compiler *compiler)
{
    EMIT(compiler, "\x55"); /* push rbp */
    mark_step(compiler, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 16);
    mark_step(compiler, PERFLOOM_JIT_SAVED_AT, PERFLOOM_JIT_X86_64_RBP, -16);
    EMIT(compiler, "\x48\x89\xe5"); /* mov rbp, rsp */
    mark_step(compiler, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RBP, 16);
    uint32_t reserve = emit_with(compiler, "\x48\x81\xec", 0); /* sub rsp, size */
    compile_body(compiler);
    patch(compiler, reserve, (compiler->slot_count + 1) / 2 * 16);
    EMIT(compiler, "\xc9"); /* leave */
    mark_step(compiler, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 8);
    mark_step(compiler, PERFLOOM_JIT_RESTORED, PERFLOOM_JIT_X86_64_RBP, 0);
    EMIT(compiler, "\xc3"); /* ret */
}

static void compile_without_frame_pointer(struct compiler *compiler)
{
    uint32_t reserve = emit_with(compiler, "\x48\x81\xec", 0); /* sub rsp, size */
    mark_step(compiler, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 0);
    compile_body(compiler);
    uint32_t size = (compiler->slot_count | 1) * 8;
    patch(compiler, reserve, size);
    compiler->function->steps[0].value = (int32_t)size + 8;
    emit_with(compiler, "\x48\x81\xc4", size); /* add rsp, size */
    mark_step(compiler, PERFLOOM_JIT_FRAME_AT, PERFLOOM_JIT_X86_64_RSP, 8);
    EMIT(compiler, "\xc3"); /* ret */
}

static void declare_function(struct program *program, const struct token *start)
{
    if (program->function_count == MAX_FUNCTIONS)
        fail(program, start, "there are too many functions");
    struct function *function = &program->functions[program->function_count++];
    struct compiler reader = {.program = program, .next = start + 1};
    function->start = start;
    function->is_inline = is(start, "inline");
    function->name = take(&reader)->text;
    expect(&reader, "(");
    while (!is(reader.next, ")") && function->parameter_count < MAX_PARAMETERS) {
        if (function->parameter_count)
            expect(&reader, ",");
        function->parameters[function->parameter_count++] = take(&reader);
    }
    expect(&reader, ")");
    expect(&reader, "=");
    function->body = reader.next;
}

struct program *program_compile(const char *path, bool keeps_frame_pointer)
{
    struct program *program = calloc(1, sizeof *program);
    FILE *file = fopen(path, "r");
    if (!program || !file || !(program->path = realpath(path, NULL)))
        err(1, "cannot read %s", path);
    read_tokens(program, file);
    fclose(file);
    for (const struct token *token = program->tokens; !is(token, ""); token++)
        if (is(token, "fn") || is(token, "inline"))
            declare_function(program, token);
    for (int i = 0; i < program->function_count; i++) {
        struct function *function = &program->functions[i];
        struct compiler compiler = {
            .program = program, .function = function, .next = function->body};
        if (function->is_inline)
            continue;
        mark_line(&compiler, function->start);
        (keeps_frame_pointer ? compile_with_frame_pointer
                             : compile_without_frame_pointer)(&compiler);
    }
    return program;
}

struct function *program_find(struct program *program, const char *name)
{
    for (int i = 0; i < program->function_count; i++)
        if (strcmp(program->functions[i].name, name) == 0)
            return &program->functions[i];
    return NULL;
}

void program_free(struct program *program)
{
    free(program->path);
    free(program);
}
