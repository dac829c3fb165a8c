/* Hands each packet of a connection to its request handler. */
#pragma once

#include "remote/requests/session.h"

/* Answers requests until the program is gone or released, or the connection closes. */
void session_serve(struct debuggee *debuggee, struct connection *connection);
