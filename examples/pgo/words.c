/* Counts the words, numbers and lines of a made-up text, with a handler for each kind of character.
 * The source does not say which handler runs most; a profile does, and clang then inlines it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TEXT_SIZE = 4096, ROUNDS = 50000 };

struct counts {
    unsigned long letters, words, digits, lines, hash;
};

typedef void handler(struct counts *counts, unsigned char character);

static void on_letter(struct counts *counts, unsigned char character)
{
    counts->letters++;
    counts->hash ^= character;
}

static void on_digit(struct counts *counts, unsigned char character)
{
    counts->digits += character - '0';
}

static void on_blank(struct counts *counts, unsigned char character)
{
    counts->words++;
    counts->lines += character == '\n';
}

static handler *handlers[256];
static unsigned char text[TEXT_SIZE];

static void prepare(void)
{
    for (int character = 0; character < 256; character++)
        handlers[character] = character >= '0' && character <= '9' ? on_digit : on_letter;
    handlers[' '] = handlers['\n'] = on_blank;
    for (int i = 0; i < TEXT_SIZE; i++)
        text[i] = i % 16 == 15 ? " 7 \n"[i / 16 % 4] : 'a' + i % 26;
}

static __attribute__((noinline)) void scan(struct counts *counts)
{
    for (int i = 0; i < TEXT_SIZE; i++)
        handlers[text[i]](counts, text[i]);
}

int main(void)
{
    prepare();
    struct counts counts = {0};
    for (int round = 0; round < ROUNDS; round++)
        scan(&counts);
    printf("%lu words on %lu lines in %.3f seconds\n", counts.words, counts.lines,
           (double)clock() / CLOCKS_PER_SEC);
    return counts.letters + counts.digits + counts.hash ? EXIT_SUCCESS : EXIT_FAILURE;
}
