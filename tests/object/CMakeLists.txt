# tests/e2e/object/test_object_library.py runs these.
foreach(kind object object-static)
    add_executable(describe-${kind} describe.c)
    target_link_libraries(describe-${kind} PRIVATE perfloom::${kind} perfloom-core)
endforeach()
