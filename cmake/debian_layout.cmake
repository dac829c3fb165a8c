# CPack runs this on the files of the .deb, for what Debian wants otherwise than a plain prefix.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(RENAME "${share}/doc/perfloom/LICENSE" "${share}/doc/perfloom/copyright")
execute_process(COMMAND gzip -9 --no-name --recursive "${share}/man" COMMAND_ERROR_IS_FATAL ANY)
# Whatever the builder's umask.
execute_process(COMMAND chmod -R u=rwX,go=rX "${CPACK_TEMPORARY_DIRECTORY}"
                COMMAND_ERROR_IS_FATAL ANY)
