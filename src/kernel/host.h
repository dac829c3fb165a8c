/* The kernel and the vdso that this program runs on. */
#pragma once

#include "base/build_id.h"

/* Size 0 when the kernel does not tell. */
struct build_id host_kernel_build_id(void);
/* Where the kernel's code starts; 0 when kptr_restrict hides it. */
u64 host_kernel_text_address(void);
/* The image that every 64-bit process on this kernel has; empty when there is none. */
struct bytes host_vdso(void);
