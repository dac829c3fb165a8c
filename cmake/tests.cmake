# tests/FOLDER/[ROOM/]NAME_test.c is a cmocka program, linked with tests/support/ and the other C
# files of tests/FOLDER. A folder with its own CMakeLists.txt builds its tests itself.
perfloom_find(cmocka cmocka.h libcmocka-dev)

# The cap of docs/limits.md. A sanitizer takes more address space than that.
if(NOT PERFLOOM_SANITIZE)
    set(PERFLOOM_TEST_CAP sh -c "ulimit -v 2097152 && exec \"$0\"")
endif()

file(GLOB support_sources CONFIGURE_DEPENDS "tests/support/*.c")
add_library(test-support STATIC ${support_sources})
target_include_directories(test-support PUBLIC tests)
target_link_libraries(test-support PUBLIC perfloom-core dep::cmocka)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS "tests/*_test.c")
perfloom_keep_for_processor(test_sources)
foreach(source IN LISTS test_sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}/tests")
    string(REGEX MATCH "^[^/]+" folder "${source}")
    set(directory "${PROJECT_SOURCE_DIR}/tests/${folder}")
    if(EXISTS "${directory}/CMakeLists.txt")
        continue()
    endif()
    cmake_path(GET source STEM stem)
    file(GLOB helpers CONFIGURE_DEPENDS "${directory}/*.c")
    list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
    if(helpers AND NOT TARGET ${folder}-test-helpers)
        add_library(${folder}-test-helpers STATIC ${helpers})
        target_include_directories(${folder}-test-helpers PUBLIC "${directory}")
        target_link_libraries(${folder}-test-helpers PUBLIC test-support)
    endif()

    set(name ${folder}-${stem})
    add_executable(${name} "tests/${source}")
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/unit")
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${folder}-test-helpers>
                          test-support)
    add_test(NAME ${name} COMMAND ${PERFLOOM_TEST_CAP} $<TARGET_FILE:${name}>)
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endforeach()
# It reads its own DWARF, whatever the build type.
target_compile_options(code-debug_info_test PRIVATE -g2)
