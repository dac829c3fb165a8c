/* Seeded random programs that always end: a function calls only those written before it, and every
 * loop counts down on the stack. */
#include "specimen.h"
#include "support/check.h"

enum { FUNCTIONS = 6, DEPTH_MAX = 2, RSP = 4, POINTER_SLOT = SPECIMEN_DATA + 512 };

struct generator {
    u64 seed;
    u8_vec *code;
    size_t functions[FUNCTIONS], function_count;
};

#define PUT(g, ...) put(g, (const u8[]){__VA_ARGS__}, sizeof((const u8[]){__VA_ARGS__}))

static void put(struct generator *g, const void *bytes, size_t size)
{
    assert_ok(vec_append(g->code, (const u8 *)bytes, size));
}

static u8 pick(struct generator *g, u64 limit)
{
    return (u8)random_below(&g->seed, limit);
}

static u8 pick_register(struct generator *g)
{
    u8 reg = pick(g, 15);
    return reg >= RSP ? reg + 1 : reg;
}

/* Returns the end of the distance, for aim_here(). */
static size_t put_distance(struct generator *g, size_t target)
{
    put(g, &(u32){(u32)(target - (g->code->count + 4))}, 4);
    return g->code->count;
}

static void aim_here(struct generator *g, size_t distance_end)
{
    memcpy(g->code->items + distance_end - 4, &(u32){(u32)(g->code->count - distance_end)}, 4);
}

static size_t put_rip_relative(struct generator *g, u8 opcode, u8 reg, size_t target)
{
    PUT(g, 0x48 | (reg >> 3) << 2, opcode, (reg & 7) << 3 | 5);
    return put_distance(g, target);
}

static void put_arithmetic(struct generator *g)
{
    u8 a = pick_register(g), b = pick_register(g), operation = pick(g, 8) << 3;
    u8 rex = 0x40 | pick(g, 2) << 3 | (a >> 3) << 2 | b >> 3;
    switch (pick(g, 6)) {
    case 0:
        PUT(g, rex, 0x69, 0xc0 | (a & 7) << 3 | (b & 7), pick(g, 256) | 1, pick(g, 256), 7, 1);
        break;
    case 1:
        put_rip_relative(g, operation | (pick(g, 2) ? 1 : 3), a, SPECIMEN_DATA + pick(g, 256));
        break;
    case 2: /* in the red zone */
        PUT(g, rex & ~1, operation | (pick(g, 2) ? 1 : 3), 0x44 | (a & 7) << 3, 0x24,
            (u8)(-8 - pick(g, 120)));
        break;
    case 3: /* cmov */
        PUT(g, rex, 0x0f, 0x40 | pick(g, 16), 0xc0 | (a & 7) << 3 | (b & 7));
        break;
    default:
        PUT(g, rex, operation | 1, 0xc0 | (a & 7) << 3 | (b & 7));
    }
}

static void put_block(struct generator *g, int depth);

/* `extension` is 2 for a call and 4 for a jump. Returns the distance to the target. */
static size_t put_indirect(struct generator *g, u8 extension, size_t target)
{
    u8 reg = pick_register(g);
    size_t distance = put_rip_relative(g, 0x8d, reg, target);
    if (pick(g, 2)) {
        PUT(g, 0x40 | reg >> 3, 0xff, 0xc0 | extension << 3 | (reg & 7));
    } else {
        put_rip_relative(g, 0x89, reg, POINTER_SLOT);
        put_rip_relative(g, 0xff, extension, POINTER_SLOT);
    }
    return distance;
}

static void put_call(struct generator *g)
{
    size_t function = g->functions[pick(g, g->function_count)];
    if (pick(g, 2)) {
        put_indirect(g, 2, function);
    } else {
        PUT(g, 0xe8);
        put_distance(g, function);
    }
}

static void put_choice(struct generator *g, int depth)
{
    PUT(g, 0x0f, 0x80 | pick(g, 16));
    size_t otherwise = put_distance(g, 0), end;
    put_block(g, depth + 1);
    if (pick(g, 2)) {
        end = put_indirect(g, 4, 0);
    } else {
        if (pick(g, 2)) /* a watchpoint that this hits must stop before the jump */
            put_rip_relative(g, 0x89, pick_register(g), SPECIMEN_WATCHED);
        PUT(g, 0xe9);
        end = put_distance(g, 0);
    }
    for (int garbage = pick(g, 4); garbage > 0; garbage--)
        PUT(g, pick(g, 256));
    aim_here(g, otherwise);
    put_block(g, depth + 1);
    aim_here(g, end);
}

static void put_loop(struct generator *g, int depth)
{
    PUT(g, 0x6a, 1 + pick(g, 3)); /* push */
    size_t top = g->code->count;
    put_block(g, depth + 1);
    PUT(g, 0xff, 0x0c, 0x24, 0x0f, 0x85); /* dec dword [rsp]; jnz */
    put_distance(g, top);
    PUT(g, 0x48, 0x8d, 0x64, 0x24, 0x08); /* lea rsp, [rsp + 8] */
}

static void put_statement(struct generator *g, int depth)
{
    u8 choice = pick(g, 20);
    if (choice < 3 && depth < DEPTH_MAX)
        put_choice(g, depth);
    else if (choice == 3 && depth < DEPTH_MAX)
        put_loop(g, depth);
    else if (choice < 6 && choice > 3 && g->function_count)
        put_call(g);
    else if (choice < 9) /* over a cmc */
        PUT(g, pick(g, 8) ? 0x70 | pick(g, 16) : 0xe0 | pick(g, 4), 1, 0xf5);
    else if (choice == 9 && !pick(g, 8)) /* getppid */
        PUT(g, 0xb8, 110, 0, 0, 0, 0x0f, 0x05);
    else
        put_arithmetic(g);
}

static void put_block(struct generator *g, int depth)
{
    for (int count = 1 + pick(g, depth ? 5 : 16); count > 0; count--)
        put_statement(g, depth);
}

void specimen_generate(u64 seed, u8_vec *code)
{
    struct generator generator = {.seed = seed, .code = code}, *g = &generator;
    code->count = 0;
    PUT(g, 0xe9);
    size_t start = put_distance(g, 0);
    while (g->function_count < FUNCTIONS) {
        size_t function = code->count;
        put_block(g, 0);
        PUT(g, 0xc3);
        g->functions[g->function_count++] = function;
    }
    aim_here(g, start);
    for (int i = 0; i < 4; i++) {
        put_loop(g, 0);
        put_call(g);
    }
    PUT(g, 0xcc);
}
