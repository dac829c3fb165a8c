/* Hexadecimal digits, whatever the locale. */
#pragma once

/* -1 for anything else. */
static inline int hex_value(int character)
{
    if (character >= '0' && character <= '9')
        return character - '0';
    character |= 'a' - 'A';
    return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}
