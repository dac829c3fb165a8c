#include "engine/cache/x86/translation.h"

#include "base/cursor.h"

/* What one fragment can grow to, with all that goes with it. */
enum { MOST_HOT_CODE = 6144, MOST_COLD_CODE = 1024, MOST_SITES = 512, MOST_EDGES = 16 };
enum { CHUNK_SIZE = 64 << 10 };

struct error *translation_start(struct translation *translation, const struct cache_memory *memory)
{
    u8 *code = memory->front->code;
    translation->used = 0;
    translation->hot.code = translation->cold.code =
        (struct assembler){code, code, code, cache_memory_address(memory, code)};
    TRY(vec_extend_to(&translation->fragments, 1));
    TRY(vec_extend_to(&translation->links, 1));
    return vec_push(&translation->edges, (struct edge){.kind = BRANCH_NONE});
}

void translation_free(struct translation *translation)
{
    vec_free(&translation->fragments);
    vec_free(&translation->edges);
    vec_free(&translation->links);
    vec_free(&translation->addresses);
    vec_free(&translation->hot.sites);
    vec_free(&translation->cold.sites);
}

static struct error *extend(struct translation *translation, struct cache_memory *memory,
                            struct lane *lane, size_t size, bool *has_room)
{
    struct assembler *a = &lane->code;
    u32 chunk = MIN(CHUNK_SIZE, memory->code_size / 4) / (lane == &translation->cold ? 4 : 1);
    if ((size_t)(a->end - a->next) < size) {
        if (chunk > memory->code_size - translation->used) {
            *has_room = false;
            return NULL;
        }
        TRY(cache_memory_populate(memory, translation->used, chunk));
        if (a->end != a->start + translation->used)
            a->next = a->start + translation->used;
        translation->used += chunk;
        a->end = a->start + translation->used;
    }
    return vec_reserve(&lane->sites, MOST_SITES);
}

struct error *translation_make_room(struct translation *translation, struct cache_memory *memory,
                                    bool *has_room)
{
    *has_room = !translation->counts || translation->edges.count + MOST_EDGES < COUNTERS_MAX;
    TRY(extend(translation, memory, &translation->cold, MOST_COLD_CODE, has_room));
    TRY(extend(translation, memory, &translation->hot, MOST_HOT_CODE, has_room));
    TRY(vec_reserve(&translation->fragments, 1));
    TRY(vec_reserve(&translation->addresses, MOST_SITES));
    TRY(vec_reserve(&translation->links, MOST_EDGES));
    return vec_reserve(&translation->edges, MOST_EDGES);
}

u32 translation_add_way_out(struct translation *translation, u64 address)
{
    struct assembler *a = &translation->cold.code;
    u32 place = assembler_place(a);
    lane_mark(&translation->cold, (struct site){.kind = SITE_WAY_OUT});
    EMIT(a, REX_W | REX_B, 0xb8 | (R10 & 7));
    emit_u64(a, address);
    emit_jump(a, translation->routines.end_edge);
    return place;
}

static void emit_landing_test(const struct translation *translation, struct assembler *a, u64 key,
                              u32 otherwise)
{
    emit_on_scratch(translation, a, OPCODE_LOAD, R10, SCRATCH_KEY);
    u8 *hit = emit_skip_if_target(a, key);
    emit_jump(a, otherwise);
    assembler_land(a, hit);
}

u32 translation_add_landing(struct translation *translation, u64 address, u32 from, u32 otherwise)
{
    struct assembler *a = &translation->hot.code;
    u32 place = assembler_place(a);
    lane_mark(&translation->hot, (struct site){.kind = SITE_TARGET_SCRATCH, .state = SAVED_RCX});
    emit_landing_test(translation, a, address + landing_salt(from), otherwise);
    if (from) {
        emit_count(a, (u32)translation->edges.count);
        translation->edges.items[translation->edges.count++] =
            (struct edge){.start = address, .kind = BRANCH_TARGET, .distance = (i32)from};
        lane_mark(&translation->hot,
                  (struct site){.kind = SITE_TARGET_SCRATCH, .state = SAVED_RCX | HAS_COUNTED});
        emit_edge_number(a, 0); /* or perfloom would count it at the next question */
    }
    emit_on_scratch(translation, a, OPCODE_LOAD, RCX, SCRATCH_RCX);
    translation_link(translation, emit_jump_link(a), address);
    return place;
}

void translation_move_fragment(struct translation *translation, struct fragment *fragment,
                               u64 distance, u32 version)
{
    fragment->start += distance;
    for (size_t i = 0; i < fragment->edge_count; i++) {
        translation->edges.items[fragment->first_edge + i].start = fragment->start;
        translation->edges.items[fragment->first_edge + i].version = version;
    }
    for (size_t i = 0; distance && i < fragment->address_count; i++) {
        u8 *at =
            translation->hot.code.start + translation->addresses.items[fragment->first_address + i];
        u64 value = load_u64(at);
        value += (i64)value < 0 ? -distance : distance;
        memcpy(at, &value, sizeof value);
    }
}

void translation_move_way_out(const struct translation *translation, u32 place, u64 address)
{
    memcpy(translation->cold.code.start + place + WAY_OUT_ADDRESS_AT, &address, sizeof address);
}

void translation_move_landing(const struct translation *translation, u32 place, u64 key,
                              u32 otherwise)
{
    struct assembler a = translation->hot.code;
    a.next = a.start + place;
    emit_landing_test(translation, &a, key, otherwise);
}

const struct site *translation_find_site(const struct translation *translation, u64 place)
{
    const struct site *hot = vec_floor(&translation->hot.sites, place, place);
    const struct site *cold = vec_floor(&translation->cold.sites, place, place);
    if (place >= translation->used)
        return NULL;
    return hot && hot->place > cold->place ? hot : cold;
}
