/* What to show of a history, and in which form. */
#pragma once

#include "base/text_style.h"
#include "code/instruction.h"
#include "history/print/window.h"

enum history_format { HISTORY_TEXT, HISTORY_JSON, HISTORY_ADDRESSES, HISTORY_CHROME };

struct history_view {
    bool shows_calls; /* HISTORY_CHROME always does, and HISTORY_ADDRESSES never */
    enum history_format format;
    enum instruction_syntax syntax;
    struct history_window window;
    struct text_style style; /* of HISTORY_TEXT */
};
