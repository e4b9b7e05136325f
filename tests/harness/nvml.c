/* A stand-in for NVIDIA's libnvidia-ml.so.1, which the real nvidia-ml-py loads.

   The file that FAKE_NVML names has a line for each device:
       UUID NAME_WITH_UNDERSCORES TOTAL_MIB USED_MIB PERCENT_BUSY STATE XID PID
   STATE is ok, lost, unknown or mig. An XID other than 0 is reported once. PID, if not 0, uses half of what is in use. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, TIMEOUT = 10, LOST = 15, UNKNOWN = 999 };
typedef unsigned long long u64;
typedef struct { char uuid[64], name[64], state[8]; u64 total, used, xid; unsigned busy, pid; } Device;

static Device devices[16];
static u64 told[16];
static unsigned count;

/* A device keeps its handle. One whose line has gone since is lost. */
static void load(void) {
    FILE *file = fopen(getenv("FAKE_NVML"), "r");
    Device d;
    for (unsigned i = 0; i < count; i++) strcpy(devices[i].state, "lost");
    while (fscanf(file, "%63s %63s %llu %llu %u %7s %llu %u", d.uuid, d.name, &d.total, &d.used, &d.busy, d.state,
                  &d.xid, &d.pid) == 8) {
        unsigned i = 0;
        while (i < count && strcmp(devices[i].uuid, d.uuid)) i++;
        devices[i] = d, count += i == count;
    }
    fclose(file);
}

static int status(Device *d) { return !strcmp(d->state, "lost") ? LOST : !strcmp(d->state, "unknown") ? UNKNOWN : OK; }

int nvmlInitWithFlags(unsigned flags) { load(); return OK; }
const char *nvmlErrorString(int code) { return "an error of the stand-in"; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) { return status(*out = devices + index); }
int nvmlDeviceGetUUID(Device *d, char *out, unsigned size) { strcpy(out, d->uuid); return status(d); }
int nvmlEventSetCreate(void **out) { *out = told; return OK; }
int nvmlDeviceRegisterEvents(Device *d, u64 types, void *set) { return OK; }

int nvmlDeviceGetName(Device *d, char *out, unsigned size) {
    for (strcpy(out, d->name); (out = strchr(out, '_'));) *out = ' ';
    return OK;
}

int nvmlDeviceGetMemoryInfo(Device *d, u64 *out) {
    out[0] = d->total << 20, out[1] = (d->total - d->used) << 20, out[2] = d->used << 20;
    return status(d);
}

int nvmlDeviceGetUtilizationRates(Device *d, unsigned *out) { load(), out[0] = d->busy, out[1] = 0; return status(d); }

int nvmlDeviceGetMigMode(Device *d, unsigned *now, unsigned *next) {
    *now = *next = 1;
    return strcmp(d->state, "mig") ? NOT_SUPPORTED : OK;
}

int nvmlEventSetWait_v2(void *set, struct { Device *device; u64 type, data; } *out, unsigned timeout_ms) {
    for (unsigned i = 0; i < count; i++)
        if (devices[i].xid != told[i] && (told[i] = devices[i].xid)) {
            out->device = devices + i, out->type = 8, out->data = told[i];
            return OK;
        }
    return TIMEOUT;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, unsigned *size, struct { unsigned pid; u64 used; } *out) {
    if (!(*size = d->pid != 0)) return OK;
    if (!out) return INSUFFICIENT_SIZE;
    out->pid = d->pid, out->used = d->used << 19;
    return OK;
}

int nvmlDeviceGetProcessUtilization(Device *d, struct { unsigned pid; u64 at; unsigned sm; } *out, unsigned *size, u64 since) {
    *size = 1;
    if (!out) return INSUFFICIENT_SIZE;
    out->pid = d->pid, out->sm = d->busy / 2;
    return OK;
}
