# Started as perfloom-profgen, the program is `perfloom profgen`, so that a build system which runs
# llvm-profgen only changes a path.
file(CREATE_LINK perfloom "${PROJECT_BINARY_DIR}/perfloom-profgen" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/perfloom-profgen" TYPE BIN)
