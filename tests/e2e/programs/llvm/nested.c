/* Inlining three deep, a static function, an alias, and a function that the linker drops. */
int visible(int count);
int dead(int value);
void elsewhere(int value);

static inline __attribute__((always_inline)) int innermost(int value)
{
    elsewhere(value);
    return value * 7;
}

static inline __attribute__((always_inline)) int middle(int value)
{
    return innermost(value) + innermost(value + 1);
}

static __attribute__((noinline)) int hidden(int value)
{
    return middle(value) ^ value;
}

__attribute__((section(".text.dead"))) int dead(int value)
{
    return middle(value) - 1;
}

int visible(int count)
{
    int total = 0;
    for (int i = 0; i < count; i++)
        total += hidden(i) + middle(total);
    return total;
}

static __attribute__((used, alias("visible"))) int a_local_alias(int count);
