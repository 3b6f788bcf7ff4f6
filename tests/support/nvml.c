/* A stand-in for libnvidia-ml.so.1 with two GPUs, the first busy and the second idle. nvml.rs builds it.
 *
 * A switch is a file in the folder SWITCHES, so it can be thrown while a program runs:
 *
 *   no-VALUE              the call that gives this value is not supported
 *   no-process-sizes      processes are listed without their memory, as on Windows
 *   lost, off-the-bus     the first GPU answers "lost", or "unknown error"
 *   hot                   the first GPU is throttled by heat
 *   forbidden             the second GPU may not be used
 *   odd-name              names have control characters
 *   none                  there is no GPU
 *   not-loaded, mismatch  the library does not start
 *   hang                  calls block until the switch is cleared
 *
 * -DOLD has the symbols of an older driver, and -DBARE only those that list GPUs.
 *
 * In a process that has loaded the stand-in for CUDA (tests/cuda), the GPUs and their memory are that one's.
 */
#include <stdio.h>
#include <unistd.h>

enum { OK = 0, UNSUPPORTED = 3, NO_PERMISSION = 4, TOO_SMALL = 7, NOT_LOADED = 9, LOST = 15, MISMATCH = 18, UNKNOWN = 999 };
enum { IDLE = 0x1, POWER_CAP = 0x4, THERMAL = 0x20 };
enum { MEMORY_CLOCK = 2 };

typedef unsigned long long u64;
/* A handle is the GPU's index plus one. */
typedef long handle;

#define GIB (1ull << 30)
#define EITHER(first, second) (gpu == 1 ? (first) : (second))

struct card { char name[96], uuid[48]; u64 total, used, ours; };
__attribute__((weak)) int stand_in_card(int index, struct card *card);

static int is_cuda_card(handle gpu, struct card *card) { return stand_in_card && stand_in_card(gpu - 1, card); }

static int is_on(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", SWITCHES, name);
    return access(path, F_OK) == 0;
}

static int health(handle gpu) {
    while (is_on("hang")) usleep(5000);
    return gpu != 1 ? OK : is_on("lost") ? LOST : is_on("off-the-bus") ? UNKNOWN : OK;
}

int nvmlInit_v2(void) {
    health(0);
    return is_on("not-loaded") ? NOT_LOADED : is_on("mismatch") ? MISMATCH : OK;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = is_on("none") ? 0 : stand_in_card ? stand_in_card(-1, NULL) : 2;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *gpu) {
    *gpu = index + 1;
    return index == 1 && is_on("forbidden") ? NO_PERMISSION : health(*gpu);
}

#ifndef BARE

static int status(handle gpu, const char *unsupported) {
    int code = health(gpu);
    return code != OK ? code : is_on(unsupported) ? UNSUPPORTED : OK;
}

int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetName(handle gpu, char *name, unsigned size) {
    snprintf(name, size, "Stand-in RTX %s%s", EITHER("4090", "3060"), is_on("odd-name") ? "\033[2J\n" : "");
    struct card card;
    if (is_cuda_card(gpu, &card)) snprintf(name, size, "%s", card.name);
    return status(gpu, "no-name");
}

int nvmlDeviceGetUUID(handle gpu, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%ld", gpu - 1);
    struct card card;
    if (is_cuda_card(gpu, &card)) snprintf(uuid, size, "%s", card.uuid);
    return status(gpu, "no-uuid");
}

struct pci { char legacy_id[16]; unsigned numbers[5]; char id[32]; };

int nvmlDeviceGetPciInfo_v3(handle gpu, struct pci *pci) {
    snprintf(pci->id, sizeof pci->id, "00000000:%02x:00.0", (unsigned)gpu);
    return status(gpu, "no-pci");
}

int nvmlDeviceGetUtilizationRates(handle gpu, unsigned *rates) {
    rates[0] = EITHER(75, 0);
    rates[1] = 33;
    return status(gpu, "no-busy");
}

int nvmlDeviceGetTemperature(handle gpu, int sensor, unsigned *celsius) {
    *celsius = EITHER(is_on("hot") ? 91 : 64, 38);
    return status(gpu, "no-temperature");
}

int nvmlDeviceGetPowerUsage(handle gpu, unsigned *milliwatts) {
    *milliwatts = EITHER(212500, 14000);
    return status(gpu, "no-power");
}

int nvmlDeviceGetPowerManagementLimit(handle gpu, unsigned *milliwatts) {
    *milliwatts = EITHER(450000, 170000);
    return status(gpu, "no-power-limit");
}

int nvmlDeviceGetClockInfo(handle gpu, int clock, unsigned *mhz) {
    *mhz = clock == MEMORY_CLOCK ? EITHER(10501, 405) : EITHER(2520, 210);
    return status(gpu, "no-clocks");
}

int nvmlDeviceGetMaxClockInfo(handle gpu, int clock, unsigned *mhz) {
    *mhz = clock == MEMORY_CLOCK ? EITHER(10501, 7501) : EITHER(3105, 2100);
    return status(gpu, "no-clocks");
}

int nvmlDeviceGetCurrentClocksThrottleReasons(handle gpu, u64 *reasons) {
    *reasons = EITHER(is_on("hot") ? THERMAL : 0, IDLE | POWER_CAP);
    return status(gpu, "no-throttle");
}

struct memory { u64 total, free, used; };

int nvmlDeviceGetMemoryInfo(handle gpu, struct memory *memory) {
    *memory = EITHER(((struct memory){24 * GIB, 18 * GIB, 6 * GIB}), ((struct memory){12 * GIB, 11 * GIB, GIB}));
    struct card card;
    if (is_cuda_card(gpu, &card)) *memory = (struct memory){card.total, card.total - card.used, card.used};
    return status(gpu, "no-memory");
}

struct process { unsigned pid; u64 bytes; unsigned instances[2]; };

/* Another process uses both GPUs, and the caller the first. */
static int list_processes(handle gpu, unsigned *count, struct process *processes) {
    unsigned room = *count;
    int code = status(gpu, "no-processes");
    struct card card;
    int is_cuda = is_cuda_card(gpu, &card);
    *count = is_cuda ? 1 + (card.ours > 0) : EITHER(2, 1);
    if (code != OK || room < *count) return code != OK ? code : TOO_SMALL;
    for (unsigned i = 0; i < *count; i++)
        processes[i] = (struct process){getpid() + 1 - i, is_on("no-process-sizes") ? ~0ull : (i + 1) * GIB, {~0u, ~0u}};
    for (unsigned i = 0; is_cuda && i < *count; i++) processes[i].bytes = i == 1 ? card.ours : card.used - card.ours;
    return OK;
}

#ifdef OLD

int nvmlDeviceGetComputeRunningProcesses_v2(handle gpu, unsigned *count, struct process *processes) {
    return list_processes(gpu, count, processes);
}

#else

int nvmlDeviceGetComputeRunningProcesses_v3(handle gpu, unsigned *count, struct process *processes) {
    return list_processes(gpu, count, processes);
}

struct memory_v2 { unsigned version; u64 total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(handle gpu, struct memory_v2 *memory) {
    struct memory plain;
    int code = nvmlDeviceGetMemoryInfo(gpu, &plain);
    *memory = (struct memory_v2){memory->version, plain.total, 0, plain.free, plain.used};
    return code;
}

int nvmlDeviceGetEnforcedPowerLimit(handle gpu, unsigned *milliwatts) {
    return nvmlDeviceGetPowerManagementLimit(gpu, milliwatts);
}

int nvmlDeviceGetTotalEnergyConsumption(handle gpu, u64 *millijoules) {
    *millijoules = EITHER(5000000, 800000);
    return status(gpu, "no-energy");
}

#endif
#endif
