/* One pass finds where the words of the line start, and another converts them. Since no record then
 * waits for the one before it, the processor works on several at once. */
#include "formats/script_branches.h"

#include <immintrin.h>

#include "base/cursor.h"

#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

enum { BLOCK_SIZE = 64, MAX_WORDS = 128 };

WITH_AVX2 static inline u64 mask_of(__m256i low, __m256i high)
{
    return (u32)_mm256_movemask_epi8(low) | (u64)(u32)_mm256_movemask_epi8(high) << 32;
}

WITH_AVX2 static inline __m256i separators_in(__m256i bytes)
{
    return _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, _mm256_set1_epi8(' ')), bytes);
}

/* Returns how many words there are. The entry after theirs is where reading stops. */
WITH_AVX2 static inline u32 find_words(const char *text, u32 starts[MAX_WORDS + BLOCK_SIZE])
{
    u32 count = 0;
    u64 after_separator = 1;
    for (u32 offset = 0; count <= MAX_WORDS; offset += BLOCK_SIZE) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(text + offset));
        __m256i high = _mm256_loadu_si256((const __m256i *)(text + offset + 32));
        __m256i newline = _mm256_set1_epi8('\n');
        u64 newlines = mask_of(_mm256_cmpeq_epi8(low, newline), _mm256_cmpeq_epi8(high, newline));
        u64 separators = mask_of(separators_in(low), separators_in(high));
        u64 words = ~separators & (separators << 1 | after_separator) & _blsmsk_u64(newlines);
        after_separator = separators >> 63;

        /* A block seldom holds more than three, and storing too many is cheaper than a branch. */
        u32 *next = starts + count;
        count += (u32)_mm_popcnt_u64(words);
        do {
#pragma GCC unroll 3
            for (int i = 0; i < 3; i++, words = _blsr_u64(words))
                *next++ = offset + (u32)_tzcnt_u64(words);
        } while (UNLIKELY(words));
        if (newlines) {
            starts[count] = offset + (u32)_tzcnt_u64(newlines);
            return count;
        }
    }
    return MAX_WORDS;
}

/* Reads 0xFROM/0xTO/ with both addresses in one vector. */
WITH_AVX2 static inline bool read_record(const char *text, struct branch_record *branch)
{
    __m128i first = _mm_loadu_si128((const __m128i *)(text + 2));
    u32 slashes = (u32)_mm_movemask_epi8(_mm_cmpeq_epi8(first, _mm_set1_epi8('/')));
    u64 from_length = _tzcnt_u32(slashes | 1U << 16);
    const char *second = text + 2 + from_length + 3;
    __m256i bytes = _mm256_inserti128_si256(_mm256_castsi128_si256(first),
                                            _mm_loadu_si128((const __m128i *)second), 1);

    /* A digit's value is the lower of these two, and that of anything else is above 15. */
    __m256i as_digit = _mm256_sub_epi8(
        _mm256_subs_epu8(_mm256_add_epi8(bytes, _mm256_set1_epi8((char)(0xff - '9'))),
                         _mm256_set1_epi8(6)),
        _mm256_set1_epi8((char)0xf0));
    __m256i as_letter =
        _mm256_adds_epu8(_mm256_sub_epi8(bytes, _mm256_set1_epi8('a')), _mm256_set1_epi8(10));
    __m256i values = _mm256_min_epu8(as_digit, as_letter);
    u32 others = (u32)_mm256_movemask_epi8(_mm256_adds_epu8(values, _mm256_set1_epi8(0x70)));
    u64 to_length = _tzcnt_u32(others >> 16 | 1U << 16);

    __m256i pairs = _mm256_maddubs_epi16(_mm256_and_si256(values, _mm256_set1_epi8(15)),
                                         _mm256_set1_epi16(0x0110));
    __m256i numbers = _mm256_shuffle_epi8(pairs, _mm256_set1_epi64x(0x00020406080a0c0e));
    branch->from = (u64)_mm256_extract_epi64(numbers, 0) >> (-(4 * from_length) & 63);
    branch->to = (u64)_mm256_extract_epi64(numbers, 2) >> (-(4 * to_length) & 63);
    u32 wrong = _bzhi_u32(others, (u32)from_length) | (others & (1 | 1U << 16)) |
                (load_u16(text) ^ load_u16("0x")) | (load_u32(second - 4) >> 8 ^ load_u32("/0x")) |
                ((u8)second[to_length] ^ '/');
    return !wrong;
}

WITH_AVX2 static u32 read_records(const char **text, struct branch_record *branches, u32 capacity)
{
    const char *line = *text;
    u32 starts[MAX_WORDS + BLOCK_SIZE];
    u32 word_count = find_words(line, starts), count = 0;
    word_count = MIN(word_count, capacity);
    while (count < word_count && LIKELY(read_record(line + starts[count], &branches[count])))
        count++;
    *text = line + starts[count];
    return count;
}

u32 script_branches_read(const char **text, struct branch_record *branches, u32 capacity)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        return 0;
    return read_records(text, branches, capacity);
}
