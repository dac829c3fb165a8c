/* Runs a script in Duktape: duktape ROUNDS FILE */
#include <stdio.h>
#include <stdlib.h>

#include <duktape.h>

int main(int argc, char **argv)
{
    static char script[1 << 16];
    FILE *file = argc == 3 ? fopen(argv[2], "r") : NULL;
    if (!file || !fread(script, 1, sizeof script - 1, file))
        return 2;
    fclose(file);
    for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
        duk_context *context = duk_create_heap_default();
        int failure = duk_peval_string(context, script);
        puts(duk_safe_to_string(context, -1));
        duk_destroy_heap(context);
        if (failure)
            return 1;
    }
    return 0;
}
