/* What the system allows this process, for a backend that starts threads. */
#ifndef FUSEWRIGHT_C_MACHINE_H
#define FUSEWRIGHT_C_MACHINE_H

#include <fusewright/c/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The processor time that a container's quota allows, in cores, such as 1.5; 0 if there is none. */
FW_API double fw_cpu_quota(void);

#ifdef __cplusplus
}
#endif

#endif
