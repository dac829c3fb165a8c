add_executable(writer-bench writer.c)
target_compile_definitions(writer-bench PRIVATE _GNU_SOURCE)
target_link_libraries(writer-bench PRIVATE perfloom::jit Threads::Threads)
