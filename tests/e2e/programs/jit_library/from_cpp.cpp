// A C++ host of the installed library.
#include <perfloom/jit.h>

int main()
{
    perfloom_jit_options options{};
    options.struct_size = sizeof options;
    options.output = PERFLOOM_JIT_DUMP;
    options.directory = ".";
    perfloom_jit_function function{};
    function.struct_size = sizeof function;
    function.name = "from C++";
    function.code = "\xc3";
    function.code_size = 1;
    perfloom_jit *jit;
    return perfloom_jit_open(&options, &jit, nullptr) || perfloom_jit_load(jit, &function, nullptr);
}
