/* The drivers that STRICT_MODEL can name. Where a driver's behaviour is not established, its model copies. */
#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COARSE CL_DEVICE_SVM_COARSE_GRAIN_BUFFER
#define FINE (COARSE | CL_DEVICE_SVM_FINE_GRAIN_BUFFER)
#define ANY_SVM (FINE | CL_DEVICE_SVM_FINE_GRAIN_SYSTEM | CL_DEVICE_SVM_ATOMICS)

#define NV_BUFFER " cl_nv_create_buffer"
#define NVIDIA NV_BUFFER " cl_khr_external_memory"
#define ARM_IMPORT " cl_arm_import_memory cl_arm_import_memory_host cl_arm_import_memory_dma_buf"
#define INTEL " cl_intel_mem_force_host_memory cl_khr_external_memory cl_khr_external_memory_dma_buf"

#define MALI (UNIFIED | SHARES_ALLOC | MOVES_SHARED_MAPS)
#define NEO (KEEPS_SHADOW | REFUSES_ADJACENT_MAPS | REFUSES_OWN_MEMORY | HIDES_CHILDREN)

/* clang-format off */
static const struct vendor
    none    = {"Strict",                              "Strict",                       "Strict",                       0},
    nvidia  = {"NVIDIA CUDA",                         "NVIDIA Corporation",           "NVIDIA Corporation",           0x10DE},
    arm     = {"ARM Platform",                        "ARM",                          "ARM",                          0x13B5},
    intel   = {"Intel(R) OpenCL Graphics",            "Intel(R) Corporation",         "Intel(R) Corporation",         0x8086},
    amd     = {"AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc.", "Advanced Micro Devices, Inc.", 0x1002},
    /* On a Radeon, so that a default which goes by the device's vendor takes it for AMD's runtime. */
    mesa    = {"rusticl",                             "Mesa/X.org",                   "AMD",                          0x1002};

static const struct model models[] = {
    /* name             device                     OpenCL SVM     UHP  extensions  vendor   traits */
    {"discrete",        "Discrete GPU",            "3.0", ANY_SVM,  0, NV_BUFFER,  &none,   BUS},
    {"nvidia",          "NVIDIA",                  "3.0", COARSE,   0, NVIDIA,     &nvidia, BUS | READS_SOURCES_EARLY | PINS_AT_CREATION | HIDES_CHILDREN},
    {"nvidia-moving",   "NVIDIA with Moving Maps", "3.0", COARSE,   0, NV_BUFFER,  &nvidia, BUS | MOVES_SHARED_MAPS},
    {"nvidia-copying",  "NVIDIA with Copied Maps", "3.0", COARSE,   0, NV_BUFFER,  &nvidia, BUS | KEEPS_SHADOW},
    {"bare",            "Bare GPU",                "1.2", 0,        0, "",         &none,   BUS | DAMAGES_LENT_MEMORY},
    {"mali",            "Mali",                    "3.0", 0,        0, ARM_IMPORT, &arm,    MALI},
    {"mali-old",        "Mali with Import 1.0",    "2.1", FINE,     0, ARM_IMPORT, &arm,    MALI | IMPORTS_FOR_KERNELS_ONLY},
    {"mali-incoherent", "Mali without Coherence",  "1.2", 0,        0, ARM_IMPORT, &arm,    MALI | IMPORTS_FOR_KERNELS_ONLY},
    {"mali-plain",      "Mali without Import",     "1.2", 0,        0, "",         &arm,    MALI},
    {"intel-old",       "Intel Tiger Lake",        "3.0", COARSE,  64, INTEL,      &intel,  NEO | UNIFIED | SHARES_PLAIN | SHARES_ALLOC},
    {"intel-new",       "Intel Meteor Lake",       "3.0", COARSE,  64, INTEL,      &intel,  NEO | UNIFIED},
    {"intel-arc",       "Intel Arc",               "3.0", COARSE,   0, INTEL,      &intel,  NEO | BUS | LACKS_HOST_ATOMICS},
    {"amd-apu",         "AMD APU",                 "2.0", FINE,     1, "",         &amd,    UNIFIED | SHARES_ALLOC | COMBINES_WRITES},
    {"amd-discrete",    "AMD Radeon",              "2.0", FINE,     1, "",         &amd,    BUS | SHARES_ALLOC | COMBINES_WRITES | LACKS_HOST_ATOMICS},
    {"rusticl-gpu",     "Radeon under Mesa",       "3.0", 0,     4096, "",         &mesa,   BUS | PINS_NOTHING | LACKS_HOST_ATOMICS},
    {"old-apu",         "Old APU",                 "1.2", 0,        0, "",         &none,   UNIFIED},
    {"board-1.1",       "OpenCL 1.1 Board",        "1.1", 0,        0, "",         &none,   MALI},
    {"discrete-1.1",    "OpenCL 1.1 GPU",          "1.1", 0,        0, "",         &none,   BUS},
    {"shadow",          "Unified GPU that Copies", "3.0", 0,        0, "",         &none,   UNIFIED | KEEPS_SHADOW},
};
/* clang-format on */

const struct model *model = models;

void choose_model(void) {
    const char *wanted = getenv("STRICT_MODEL");
    while (wanted && *wanted && strcmp(wanted, model->name) != 0)
        if (++model == models + sizeof models / sizeof *models) {
            fprintf(stderr, "strict driver: there is no model \"%s\"\n", wanted);
            abort();
        }
}

bool has_extension(const char *name) {
    return strstr(model->extensions, name) != NULL;
}
