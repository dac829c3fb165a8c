cmake_minimum_required(VERSION 3.21)
project(perfloom VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Connects Linux perf to JITs, compilers and debuggers")

# A project that fetches perfloom gets libperfloom-jit alone, which needs only libc.
option(PERFLOOM_PROGRAM "Build the program and libperfloom-object" ${PROJECT_IS_TOP_LEVEL})
option(PERFLOOM_TESTS "Build the tests and benchmarks" OFF)
option(PERFLOOM_LIBIPT "Decode Intel PT with libipt, if it is installed" ON)
option(PERFLOOM_WERROR "Treat warnings as errors" OFF)
set(PERFLOOM_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/compiler.cmake)

# Adds the folder if it has a CMakeLists.txt, and each one below it.
function(perfloom_add_tree folder)
    file(GLOB_RECURSE lists CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    foreach(list IN LISTS lists)
        cmake_path(GET list PARENT_PATH directory)
        add_subdirectory("${directory}")
    endforeach()
endfunction()

perfloom_add_tree(src/jit)
if(PERFLOOM_PROGRAM)
    include(cmake/dependencies.cmake)
    include(cmake/program.cmake)
    perfloom_add_tree(src/object)
    perfloom_add_tree(examples)
    perfloom_add_tree(manual)
    include(cmake/package.cmake)
endif()
if(PERFLOOM_TESTS)
    enable_testing()
    include(cmake/tests.cmake)
    perfloom_add_tree(tests)
    perfloom_add_tree(bench)
endif()
