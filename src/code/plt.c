#include "code/plt.h"

#include "base/cursor.h"
#include "base/map.h"

enum { STUB_SIZE = 16, SHORT_STUB_SIZE = 8 };

static const u8 endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

/* Maps the address of each GOT slot to the name of what is stored there. */
static struct error *name_slots(const struct elf_file *file, const struct symbol_table *functions,
                                struct map *slots)
{
    AUTO_VEC elf_symbol_vec imports = {0};
    TRY(elf_file_symbols(file, SHT_DYNSYM, &imports));
    vec_for_each (section, &file->sections) {
        if (section->type != SHT_RELA || !(section->flags & SHF_ALLOC))
            continue;
        for (struct cursor cursor = cursor_over(section->bytes, 0); cursor_left(&cursor);) {
            Elf64_Rela relocation;
            cursor_read(&cursor, &relocation, sizeof relocation);
            u64 import = ELF64_R_SYM(relocation.r_info), type = ELF64_R_TYPE(relocation.r_info);
            const char *name = import && import < imports.count ? imports.items[import].name : NULL;
            if (type == (file->machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE))
                name = symbol_table_find(functions, (u64)relocation.r_addend).name;
            if (name)
                TRY(map_set(slots, relocation.r_offset, 0, (uintptr_t)name));
        }
    }
    return NULL;
}

/* The slot of "[endbr64] [bnd] jmp *slot(%rip)", or 0. */
static u64 x86_slot(struct bytes stub, u64 address)
{
    size_t at = memcmp(stub.data, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    at += stub.data[at] == 0xf2;
    struct cursor cursor = cursor_over(stub, address);
    cursor_take(&cursor, at);
    bool is_jump = cursor_u16(&cursor) == 0x25ff;
    i32 distance = (i32)cursor_u32(&cursor);
    return is_jump && !cursor.failed ? cursor_offset(&cursor) + (u64)distance : 0;
}

/* The slot of "adrp x16, page; ldr x17, [x16, offset]", or 0. */
static u64 aarch64_slot(struct bytes stub, u64 address)
{
    u32 adrp = load_u32(stub.data), load = load_u32(stub.data + sizeof adrp);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    i64 pages = (i32)(adrp >> 5 << 13 | (adrp >> 29 & 3) << 11) >> 11;
    return align_down(address, 4096) + (u64)pages * 4096 + (load >> 10 & 0xfff) * sizeof(u64);
}

static size_t stub_size(const struct elf_file *file, struct bytes code)
{
    /* A short one is a jump and a two-byte nop. */
    bool is_short = file->machine == EM_X86_64 && code.size >= SHORT_STUB_SIZE &&
                    load_u16(code.data + 6) == 0x9066;
    return is_short ? SHORT_STUB_SIZE : STUB_SIZE;
}

static struct error *name_stubs(struct symbol_table *stubs, const struct elf_file *file,
                                const struct elf_section *section, const struct map *slots)
{
    size_t size = stub_size(file, section->bytes);
    for (size_t at = 0; at + size <= section->bytes.size; at += size) {
        struct bytes stub = {section->bytes.data + at, size};
        u64 address = section->address + at;
        u64 slot = (file->machine == EM_X86_64 ? x86_slot : aarch64_slot)(stub, address);
        const char *name = map_find_pointer(slots, slot, 0);
        TRY_ALLOC(name = name ? arena_printf(&stubs->names, "%s@plt", name) : section->name);
        TRY(vec_push(&stubs->symbols, (struct ranked_symbol){.symbol = {name, address, size}}));
    }
    return NULL;
}

struct error *plt_add_symbols(struct symbol_table *stubs, const struct elf_file *file,
                              const struct symbol_table *functions)
{
    if (!file->is_64_bit || file->is_big_endian ||
        (file->machine != EM_X86_64 && file->machine != EM_AARCH64))
        return NULL;
    SCOPED(map_free) struct map slots = {0};
    TRY(name_slots(file, functions, &slots));
    vec_for_each (section, &file->sections)
        if (starts_with(section->name, ".plt") || same_text(section->name, ".iplt"))
            TRY(name_stubs(stubs, file, section, &slots));
    return NULL;
}
