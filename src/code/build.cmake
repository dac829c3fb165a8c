# jit_object.c describes code through libperfloom-jit.
target_link_libraries(perfloom-core PUBLIC perfloom::jit-static)
