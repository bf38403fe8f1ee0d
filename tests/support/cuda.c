/* A stand-in for libcuda.so.1 with two devices. Their UUIDs are sixteen bytes of 0xa0 and of 0xa1,
 * or of 0xb0 and 0xb1 for their MIG instances. OLD leaves out what came with R470. */
#include <string.h>

enum { NOT_INITIALISED = 3 };
static int started, active[2];

int cuInit(unsigned flags) { started = 1; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { active[device] = 1; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return started ? 0 : NOT_INITIALISED; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *out) { *out = active[device]; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 0xa0 + device, 16); return 0; }

#if defined MIG
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, 0xb0 + device, 16); return 0; }
#elif !defined OLD
int cuDeviceGetUuid_v2(char *uuid, int device) { return cuDeviceGetUuid(uuid, device); }
#endif
